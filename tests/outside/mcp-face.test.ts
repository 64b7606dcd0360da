// `outlast mcp` against the protocol's official clients.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { Client, type CallToolResult } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { BINARY, World, eventually, isAlive } from "./harness.ts";

const PYTHON = process.env.OUTLAST_PYTHON ?? assert.fail("run these tests with tests/outside/run");
const REVISIONS = ["2025-11-25", "2026-07-28"];
/** It ends once the file `gate` exists. Its output, 42, is not in its text. */
const GATED = {
  command: "until [ -e gate ]; do sleep 0.02; done; echo out$((6 * 7)); exit 7",
  background: true,
};

const text = ({ content }: CallToolResult) =>
  content.map((block) => (block.type === "text" ? block.text : "")).join("\n");
const endings = (said: string) => said.split("out42").length - 1;

/** A world whose clients are closed before it is. */
function host(t: TestContext) {
  const clients: Client[] = [];
  t.after(() => Promise.all(clients.map((client) => client.close())));
  const world = new World(t);

  async function connect(revision: string, ...extensions: TasksClientExtension[]) {
    const mode = revision === "2025-11-25" ? "legacy" : { pin: revision };
    const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode }, extensions });
    const env = world.env as Record<string, string>;
    const transport = new StdioClientTransport({ command: BINARY, args: ["mcp"], cwd: world.root, env });
    clients.push(client);
    await client.connect(transport);
    assert.equal(client.getNegotiatedProtocolVersion(), revision);
    const say = async (name: string, input: Record<string, unknown>, _meta = {}) =>
      text(await client.callTool({ name, arguments: input, _meta }));
    return { client, say, pid: transport.pid! };
  }

  async function finish(id: string) {
    fs.writeFileSync(world.path("gate"), "");
    await eventually("the job ends", async () => (await world.json("show", id)).state === "failed");
  }
  return { world, connect, finish };
}

function jobIn(said: string): string {
  return /job_\w{12}/.exec(said)?.[0] ?? assert.fail(`no job is named in: ${said}`);
}

async function kill(pid: number): Promise<void> {
  process.kill(pid, "SIGKILL");
  await eventually("it is gone", () => !isAlive(pid));
}

for (const revision of REVISIONS) {
  test(`${revision}: a foreground call gives its output, and bad input names its cause`, async (t) => {
    const { client, say } = await host(t).connect(revision);
    const { tools } = await client.listTools();
    assert.deepEqual(tools.map(({ name }) => name).toSorted(), ["execute", "jobs", "shell"]);
    assert.equal(endings(await say("shell", { command: "echo out$((6 * 7))" })), 1);
    const refused = await client.callTool({ name: "shell", arguments: {} });
    assert.ok(refused.isError);
    assert.match(text(refused), /command/);
  });

  test(`${revision}: a background call's notice rides on the next result, once`, async (t) => {
    const { connect, finish } = host(t);
    const { say } = await connect(revision);
    await finish(jobIn(await say("shell", GATED)));
    const next = await say("shell", { command: "true" });
    assert.equal(endings(next), 1, next);
    assert.match(next, /code 7/);
    assert.equal(endings(await say("shell", { command: "true" })), 0);
  });

  test(`${revision}: a wait blocks, and gives the result in place of the notice`, async (t) => {
    const { connect, finish } = host(t);
    const { say } = await connect(revision);
    const id = jobIn(await say("shell", GATED));
    assert.equal(endings(await say("jobs", { action: "wait", id, timeout: "50ms" })), 0);
    const [waited] = await Promise.all([say("jobs", { action: "wait", id }), finish(id)]);
    assert.equal(endings(waited), 1, waited);
    assert.equal(endings(await say("shell", { command: "true" })), 0);
  });

  for (const key of ["ai.opencode/sessionID", "threadId"]) {
    test(`${revision}: conversations named by ${key} are kept apart`, async (t) => {
      const { connect, finish } = host(t);
      const { say } = await connect(revision);
      const id = jobIn(await say("shell", GATED, { [key]: "one" }));
      assert.ok((await say("jobs", { action: "list" }, { [key]: "one" })).includes(id));
      await finish(id);
      for (const other of [{ [key]: "two" }, {}]) {
        const listed = await say("jobs", { action: "list" }, other);
        assert.ok(!listed.includes(id) && endings(listed) === 0, listed);
      }
      assert.equal(endings(await say("shell", { command: "true" }, { [key]: "one" })), 1);
    });
  }

  test(`${revision}: the Python client`, async (t) => {
    await new World(t).spawn(PYTHON, join(import.meta.dirname, "mcp_face.py"), BINARY, revision).exits(0);
  });
}

test("a task is valid after the server and then the daemon are killed", async (t) => {
  const { world, connect } = host(t);
  const [before, after] = [new TasksClientExtension(), new TasksClientExtension()];
  const { pid } = await connect("2026-07-28", before);
  const outcome = await before.callTool({ name: "shell", arguments: GATED });
  assert.ok(outcome.kind === "task");
  const { taskId } = outcome.task;
  await eventually("it runs", async () => (await world.json("show", taskId)).state === "running");

  await kill(pid);
  const { say } = await connect("2026-07-28", after);
  assert.equal((await after.get(taskId)).status, "working");
  await kill((await world.json<{ pid: number }>("status")).pid);
  assert.equal((await after.get(taskId)).status, "working");

  fs.writeFileSync(world.path("gate"), "");
  const task = await after.waitFor(taskId, { pollIntervalMs: 20 });
  assert.ok(task.status === "completed");
  const said = text(task.result as CallToolResult);
  assert.equal(endings(said), 1, said);
  assert.match(said, /code 7/);
  assert.equal(endings(await say("shell", { command: "true" })), 0);
});

for (const revision of REVISIONS) {
  test(`${revision}: a server's odd tools and blocks are all accepted`, async (t) => {
    const { world, connect } = host(t);
    const schemas = [
      {},
      null,
      { type: ["object", "null"] },
      { properties: { a: true, b: [] }, required: ["a", 1] },
      { properties: null, required: null, $schema: 7 },
      { $schema: "http://json-schema.org/draft-04/schema#", properties: { a: { pattern: "(" } } },
      {
        $schema: "http://json-schema.org/draft-07/schema#",
        $ref: "#/definitions/a",
        definitions: { a: {} },
        required: 1,
      },
      { properties: { a: { $ref: "http://127.0.0.1:1/a" } } },
    ];
    const files = {
      hello: {
        protocolVersion: "2025-11-25",
        capabilities: { tools: {} },
        serverInfo: { name: "odd", version: "1" },
        instructions: "Read before you write.",
      },
      tools: { tools: schemas.map((inputSchema, at) => ({ name: `t.${at}`, inputSchema, annotations: [] })) },
      result: {
        content: [
          { type: "text", text: "one\r\ntwo\rthree" },
          { type: "image", mimeType: "image/png", data: "!" },
          { type: "resource_link", uri: "file:///a", name: "a", size: "large" },
        ],
      },
    };
    for (const [name, value] of Object.entries(files)) {
      fs.writeFileSync(world.path(`odd.${name}`), JSON.stringify(value));
    }
    const args = [join(import.meta.dirname, "../cli/mcp_face/replay.sh"), world.path("odd")];
    fs.writeFileSync(
      world.path("state/config.toml"),
      `[mcp.odd]\ncommand = "sh"\nargs = ${JSON.stringify(args)}`,
    );

    const { client, say } = await connect(revision);
    const odd = (await client.listTools()).tools.filter(({ name }) => name.startsWith("odd_"));
    assert.equal(odd.length, schemas.length);
    assert.match(
      `${client.getInstructions()}${odd.map((tool) => tool.description)}`,
      /Read before you write/,
    );
    for (const { name } of odd) {
      assert.match(name, /^[\w-]{1,64}$/);
      assert.match(await say(name, {}), /^one\r\ntwo\rthree\n/);
    }
  });
}

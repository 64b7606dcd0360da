// The mcp plugin against the protocol's reference server.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { World, eventually, installed, isAlive, type Activation, type Notice } from "./harness.ts";

const SERVER = installed("@modelcontextprotocol/server-everything/dist/index.js");
const LONG = "all_trigger-long-running-operation";
const ELICIT = "all_trigger-elicitation-request";

/** The server over stdio. It leaves its pid in `pid`, and all that it is sent in `wire`. */
function table(world: World, revision: string): string {
  const script = 'echo $$ > pid; exec "$NODE" "$SERVER" stdio < <(tee -a wire)';
  return `[mcp.all]
    command = "bash"
    args = ["-c", ${JSON.stringify(script)}]
    cwd = ${JSON.stringify(world.root)}
    [mcp.all.env]
    NODE = ${JSON.stringify(process.execPath)}
    SERVER = ${JSON.stringify(SERVER)}
    REVISION = "${revision}"`;
}

async function connected(t: TestContext): Promise<World> {
  const world = new World(t);
  world.configure(table(world, "first"));
  await assertEchoes(world);
  return world;
}

async function assertEchoes(world: World): Promise<void> {
  assert.equal(await world.outlast("call", "all_echo", '{"message": "hi"}').exits(0), "Echo: hi\n");
}

/** Starts a call that goes on until its question is answered. */
async function asking(world: World) {
  const call = world.outlast("call", ELICIT);
  const told = await eventually("it asks", () => /outlast answer (\S+) JSON/.exec(call.stderr));
  return { call, question: told[1]! };
}

test("progress holds off the idle timeout, but not the timeout", async (t) => {
  const world = await connected(t);
  const call = ["call", LONG, '{"duration": 3, "steps": 30}', "--idle-timeout=1s"];
  assert.match(await world.outlast(...call).exits(0), /operation completed/);
  assert.match(await world.outlast(...call, "--timeout=2s").exits(124), /timed out/);
  await world.outlast("call", LONG, '{"duration": 3, "steps": 1}', "--idle-timeout=1s").exits(124);
});

test("a cancelled call tells the server, ends once, and leaves the server usable", async (t) => {
  const world = await connected(t);
  const pid = world.read("pid");
  const input = '{"duration": 3, "steps": 30}';
  const { id } = await world.json("call", LONG, input, "--background");
  await eventually("it reports", async () => (await world.json("show", id)).progress?.total === 30);
  await world.outlast("--session=other", "cancel", id).exits(0);
  await eventually("the server is told", () => world.read("wire").includes("notifications/cancelled"));

  // This takes as long and began later, so the cancelled work is over when it returns.
  await world.outlast("call", LONG, input).exits(0);
  const notices = await world.json<Notice[]>("inbox");
  assert.deepEqual(
    notices.map(({ job, state }) => [job, state]),
    [[id, "cancelled"]],
  );
  assert.equal((await world.json("show", id)).state, "cancelled");
  assert.equal(world.read("pid"), pid);
});

for (const change of ["rebuilt", "removed"]) {
  test(`a call finishes though its plugin is ${change}, and then the old server exits`, async (t) => {
    const world = await connected(t);
    const old = Number(world.read("pid"));
    const { call, question } = await asking(world);

    world.configure(change === "rebuilt" ? table(world, "second") : "");
    const { stopped, started } = await world.json<Activation>("reload");
    assert.deepEqual([stopped, started], [["mcp.all"], change === "rebuilt" ? ["mcp.all"] : []]);
    if (change === "rebuilt") {
      assert.match(await world.outlast("call", "all_get-env").exits(0), /"REVISION": "second"/);
    } else {
      await world.outlast("call", "all_get-env").exits(125);
    }
    assert.ok(isAlive(old));

    await world.outlast("answer", question, '{"name": "outlast"}').exits(0);
    assert.match(await call.exits(0), /Name: outlast/);
    await eventually("the old server exits", () => !isAlive(old));
  });
}

test("an image comes back as a file", async (t) => {
  const world = await connected(t);
  const { files } = (await world.json("call", "all_get-tiny-image")).result;
  assert.deepEqual(
    files.map((file) => file.mime_type),
    ["image/png"],
  );
  assert.equal(Buffer.from(files[0]?.data ?? "", "base64").toString("latin1", 1, 4), "PNG");
});

test("an elicitation is a question with its schema, and a denial declines it", async (t) => {
  const world = await connected(t);
  const { call, question } = await asking(world);
  const {
    id,
    state,
    questions: [asked],
  } = await world.json("show");
  assert.deepEqual([state, asked?.id, asked?.kind], ["waiting", question, "elicitation"]);
  assert.ok(asked?.schema.properties.name);
  await world.outlast("answer", id, "deny").exits(0);
  assert.match(await call.exits(0), /declined/);
});

test("the config's permission and clocks apply to a server's tools", async (t) => {
  const world = new World(t);
  world.configure(`${table(world, "first")}
    [tool.all_echo]
    permission = "deny"
    [tool.${LONG}]
    timeout = "100ms"`);
  await world.outlast("call", LONG).exits(124);
  const denied = world.outlast("call", "all_echo", '{"message": "secret"}');
  await denied.exits(125);
  assert.match(denied.stderr, /permission denied/);
  assert.doesNotMatch(world.read("wire"), /secret/);
});

test("a server that failed is tried again by the next reload", async (t) => {
  const world = new World(t);
  world.configure(`plugins = ["mcp.all"]
    [mcp.all]
    command = ${JSON.stringify(world.path("node"))}
    args = [${JSON.stringify(SERVER)}, "stdio"]`);
  await world.outlast("reload").exits(125);
  await world.spawn("ln", "-s", process.execPath, "node").exits(0);
  // The plugin stayed active all along, and only its server is tried again.
  const { kept, failed } = await world.json<Activation>("reload");
  assert.deepEqual({ kept, failed }, { kept: ["mcp.all"], failed: [] });
  await assertEchoes(world);
});

test("a server is called over streamable HTTP", async (t) => {
  const world = new World(t);
  const loopback = join(import.meta.dirname, "loopback.ts");
  const server = world.spawn(process.execPath, "--import", loopback, SERVER, "streamableHttp");
  const [, port] = await eventually("it listens", () => /port (\d+)\./.exec(server.stdout));
  world.configure(`[mcp.all]\nurl = "http://127.0.0.1:${port}/mcp"`);
  await assertEchoes(world);
});

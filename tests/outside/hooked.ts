// What the tests of Claude Code and Codex share: a scripted model, a job, and a line-based host.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";

import { eventually, Running, World, type Notice } from "./harness.ts";

/** The input of a shell call that exits with 7 once the file `go` is there. */
export const CALL = {
  command: 'until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.01; done; echo built$((6 * 7)); exit 7',
  background: true,
};

export type Event = { type: string } & Record<string, unknown>;

/** A model on loopback, which answers each request to `path` with the events of `script`. */
export async function model(test: TestContext, path: string, script: (body: string) => Event[]) {
  const requests: string[] = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    if (request.url?.split("?")[0] !== path) return void response.writeHead(404).end();
    requests.push(body);
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(script(body).map((it) => `event: ${it.type}\ndata: ${JSON.stringify(it)}\n\n`).join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

/** A host that takes and prints one JSON value a line. It is stopped before its world is removed. */
export function host(test: TestContext) {
  let stop = async () => {};
  test.after(() => stop());
  const world = new World(test);
  function start(program: string, args: string[], env: Record<string, string>) {
    const child = spawn(program, args, { cwd: world.root, env: { ...world.env, ...env } });
    const running = new Running(child);
    stop = async () => {
      child.kill("SIGTERM");
      await running.ended();
    };
    return {
      send: (message: object) => child.stdin.write(`${JSON.stringify(message)}\n`),
      printed: () => running.stdout.split("\n").slice(0, -1).map((line) => JSON.parse(line)),
    };
  }
  return { world, start };
}

/** Ends the job of an idle session, and checks that one notice of it reaches the model. */
export async function assertWoken(world: World, session: string, requests: string[], turns: () => number) {
  const hasWaiter = () => fs.readdirSync(world.env.OUTLAST_DIR).some((name) => name.startsWith("waiter-"));
  const before = await eventually("the turn ends", turns);
  await eventually("the hook waits", hasWaiter);
  fs.writeFileSync(world.path("go"), "");
  await eventually("another turn ends", () => turns() > before);
  await eventually("the waiter leaves", () => !hasWaiter());
  const last = requests.at(-1) ?? "";
  assert.equal(last.split("built42").length - 1, 1, last);
  assert.match(last, /failed with exit code 7/);
  assert.deepEqual(await world.json<Notice[]>("inbox", "--session", session), []);
}

// A state directory with its daemon, for one test.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "../dist/index.js";

/** After this long, something that must happen counts as a hang. */
const HANG_MS = 60_000;

export async function until(probe) {
  for (const began = Date.now(); Date.now() - began < HANG_MS; await sleep(10)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`waited in vain for ${probe}`);
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export function scenario(name, body) {
  test(name, { timeout: 2 * HANG_MS }, async () => {
    const root = mkdtempSync("/tmp/outlast-");
    const dir = join(root, "state");
    mkdirSync(dir, { mode: 0o700 });
    const { PATH, OUTLAST_BIN } = process.env;
    const env = { PATH, OUTLAST_BIN, OUTLAST_DIR: dir, HOME: root, DO_NOT_TRACK: "1" };
    const errors = [];
    const children = [];
    const client = connect({ directory: dir, onError: (error) => errors.push(error) });
    const session = client.session("ses_1");
    const cli = (...words) => execFileSync(OUTLAST_BIN, words, { env, encoding: "utf8", stdio: "pipe" });
    const world = {
      root,
      dir,
      env,
      errors,
      client,
      session,
      cli,
      configure: (text) => writeFileSync(join(dir, "config.toml"), text),
      /** Waits for a job of the session that `matches`. */
      job: (matches = () => true) => until(async () => (await session.jobs({ all: true })).find(matches)),
      /** The notices that are pending or can still come. It acknowledges them. */
      async notices() {
        const all = [];
        for await (const batch of session.notices({ wanted: "any", stay: false })) {
          all.push(...batch.notices);
          await batch.ack();
        }
        return all;
      },
      /** Starts a program, and collects its stdout. */
      start([program, ...words], more = {}) {
        const stdio = ["ignore", "pipe", "inherit"];
        const child = spawn(program, words, { cwd: root, env: { ...env, ...more }, stdio });
        const started = { child, output: "", exit: once(child, "close") };
        child.stdout.on("data", (piece) => (started.output += piece));
        children.push(child);
        return started;
      },
    };
    try {
      await body(world);
    } finally {
      for (const child of children) child.kill("SIGKILL");
      client.close();
      cli("stop");
      rmSync(root, { recursive: true });
    }
  });
}

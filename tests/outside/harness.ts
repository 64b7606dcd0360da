// A private state directory and HOME, and short ways to run `outlast` in them.

import assert from "node:assert/strict";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const BINARY = process.env.OUTLAST_BIN ?? assert.fail("run these tests with tests/outside/run");
/** How long a test waits for something that must happen, before it fails. */
const PATIENCE_MS = 30_000;

export interface Job {
  id: string;
  session: string;
  title: string;
  state: string;
  progress: { done: number | null; total: number | null } | null;
  questions: { id: string; kind: string; schema: { properties: Record<string, unknown> } }[];
  result: {
    text: string;
    structured: unknown;
    files: { mime_type: string | null; data: string | null }[];
  };
}

export interface Notice {
  id: string;
  job: string;
  kind: string;
  state: string;
  text: string;
}

export interface Activation {
  kept: string[];
  stopped: string[];
  started: string[];
  failed: string[];
}

/** Waits until `probe` gives a truthy value. */
export async function eventually<T>(what: string | (() => string), probe: () => T | Promise<T>) {
  for (const began = Date.now(); Date.now() - began < PATIENCE_MS; await sleep(10)) {
    const value = await probe();
    if (value) return value;
  }
  return assert.fail(`gave up waiting until ${typeof what === "string" ? what : what()}`);
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A file of an installed package. */
export function installed(path: string): string {
  return fs.realpathSync(join(import.meta.dirname, "node_modules", path));
}

export class Running {
  stdout = "";
  stderr = "";
  readonly #child: ChildProcess;
  readonly #closed: Promise<unknown>;

  constructor(child: ChildProcess) {
    child.stdout?.setEncoding("utf8").on("data", (text: string) => (this.stdout += text));
    child.stderr?.setEncoding("utf8").on("data", (text: string) => (this.stderr += text));
    this.#child = child;
    this.#closed = once(child, "close");
  }

  /** Waits for the exit, checks its code, and gives stdout. */
  async exits(code: number): Promise<string> {
    await this.#closed;
    assert.equal(this.#child.exitCode, code, `${this.#child.spawnargs}\n${this.stdout}\n${this.stderr}`);
    return this.stdout;
  }

  /** Waits for the exit, whatever its code. */
  async ended(): Promise<void> {
    await this.#closed;
  }

  async kill(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#closed;
  }
}

/** When its test ends, its jobs are cancelled, its processes stopped and its files removed. */
export class World {
  readonly root = fs.mkdtempSync(join(tmpdir(), "outlast-"));
  readonly env = {
    PATH: process.env.PATH,
    HOME: this.path("home"),
    OUTLAST_DIR: this.path("state"),
    OUTLAST_SESSION: "test",
  };
  readonly #started: Running[] = [];

  constructor(test: Pick<TestContext, "after">) {
    for (const directory of [this.env.HOME, this.env.OUTLAST_DIR]) {
      fs.mkdirSync(directory, { mode: 0o700 });
    }
    test.after(async () => {
      // Clients first, since one that is attached would start another daemon.
      await Promise.all(this.#started.map((running) => running.kill()));
      this.configure("");
      await this.outlast("status").exits(0);
      await this.outlast("stop", "--cancel-jobs").exits(0);
      // The hooks of a host that was killed can still be making files here.
      await fs.promises.rm(this.root, { recursive: true, force: true, maxRetries: 10 });
    });
  }

  path(name: string): string {
    return join(this.root, name);
  }

  read(name: string): string {
    return fs.existsSync(this.path(name)) ? fs.readFileSync(this.path(name), "utf8") : "";
  }

  configure(config: string): void {
    fs.writeFileSync(this.path("state/config.toml"), config);
  }

  spawn(program: string, ...args: string[]): Running {
    const child = spawn(program, args, { cwd: this.root, env: this.env, stdio: ["ignore", "pipe", "pipe"] });
    const running = new Running(child);
    this.#started.push(running);
    return running;
  }

  outlast(...args: string[]): Running {
    return this.spawn(BINARY, ...args);
  }

  /** The JSON of a verb that must succeed. */
  async json<T = Job>(...args: string[]): Promise<T> {
    return JSON.parse(await this.outlast("--json", ...args).exits(0));
  }
}

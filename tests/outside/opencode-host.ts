// The real opencode on loopback, with a scripted model that makes the shell call its prompt spells out.

import assert from "node:assert/strict";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { eventually, installed, World, type Running } from "./harness.ts";

const PASSWORD = "test";
const PROGRAM = installed(`@opencode/cli-${process.platform}-${process.arch}/bin/opencode`);

export interface ShellInput {
  command: string;
  background?: boolean;
  timeout?: number;
}

interface Message {
  role: string;
  content: string | { text?: string }[] | null;
}

function textOf({ content }: Message): string {
  return typeof content === "string" ? content : (content ?? []).map((part) => part.text).join("\n");
}

export class Opencode {
  readonly world: World;
  /** The messages of each request that offered the model its tools. */
  readonly requests: Message[][] = [];
  session = "";
  #server?: Running;
  #url = "";
  #config: object = {};

  private constructor(test: TestContext) {
    this.world = new World(test);
  }

  static async start(test: TestContext, { plugin = true, config = {} } = {}): Promise<Opencode> {
    const host = new Opencode(test);
    const { world } = host;
    Object.assign(world.env, {
      SHELL: "/bin/bash",
      OPENCODE_PASSWORD: PASSWORD,
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_FREE_MODELS: "1",
    });
    const provider = {
      package: "@opencode/ai/providers/openai-compatible",
      settings: { baseURL: await host.#serveModel(test), apiKey: "none" },
      models: { script: {} },
    };
    fs.mkdirSync(world.path("project"));
    const offline = { update: "disable", share: "disabled", lsp: false };
    host.configure({ ...offline, model: "test/script", providers: { test: provider }, ...config });
    if (plugin) await world.outlast("setup", "opencode").exits(0);
    await host.#launch();
    const location = { directory: world.path("project") };
    host.session = (await host.api<{ id: string }>("POST", "session", { title: "test", location })).id;
    return host;
  }

  async #serveModel(test: TestContext): Promise<string> {
    const server = createServer(async (request, response) => {
      const { messages, tools } = (await json(request)) as { messages: Message[]; tools?: unknown[] };
      if (tools?.length) this.requests.push(messages);
      const input = /^call (.*)$/m.exec(textOf(messages.at(-1)!))?.[1];
      const call = { index: 0, id: `call_${this.requests.length}`, type: "function", function: { name: "shell", arguments: input } };
      const choices = input
        ? [{ delta: { role: "assistant", tool_calls: [call] } }, { delta: {}, finish_reason: "tool_calls" }]
        : [{ delta: { role: "assistant", content: "ok" } }, { delta: {}, finish_reason: "stop" }];
      const events = choices.map((choice) => JSON.stringify({ choices: [{ index: 0, ...choice }] }));
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.end([...events, "[DONE]"].map((event) => `data: ${event}\n\n`).join(""));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  }

  async #launch(): Promise<void> {
    const server = this.world.spawn(PROGRAM, "serve", "--hostname", "127.0.0.1", "--port", "0");
    this.#server = server;
    this.#url = await eventually("opencode listens", () => /http:\/\/127\.0\.0\.1:\d+(?=\s)/.exec(server.stdout + server.stderr)?.[0]);
  }

  configure(change: object): void {
    this.#config = { ...this.#config, ...change };
    fs.writeFileSync(this.world.path("project/opencode.json"), JSON.stringify(this.#config));
  }

  async api<T>(method: string, path: string, body?: object): Promise<T> {
    const headers = {
      authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}`,
      "content-type": "application/json",
      "x-opencode-directory": this.world.path("project"),
    };
    const response = await fetch(`${this.#url}/api/${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text).data;
  }

  /** Posts to one of the session's routes. */
  post(route: string, body?: object): Promise<unknown> {
    return this.api("POST", `session/${this.session}/${route}`, body);
  }

  /** Opens the project, as a client does, and gives the ids of its plugins. */
  async plugins(): Promise<string[]> {
    return (await this.api<{ id: string }[]>("GET", "plugin")).map(({ id }) => id);
  }

  /** Removes a plugin that comes before the shell's, so that all after it are stopped and started. */
  async rebuildPlugins(): Promise<void> {
    assert.ok((await this.plugins()).includes("opencode.tool.glob"));
    this.configure({ plugins: ["-opencode.tool.glob"] });
    await eventually("the plugins are rebuilt", async () => {
      const ids = await this.plugins();
      return ids.includes("opencode.tool.shell") && !ids.includes("opencode.tool.glob");
    });
  }

  async reload(): Promise<void> {
    await this.api("POST", "location/reload");
  }

  async kill(): Promise<void> {
    await this.#server?.kill();
  }

  async restart(): Promise<void> {
    await this.#launch();
    await this.plugins();
  }

  /** Has the model call the shell tool. */
  async call(input: ShellInput): Promise<void> {
    await this.post("prompt", { text: `call ${JSON.stringify(input)}` });
  }

  /** Has the model call the shell tool, and gives what it is told. */
  async result(input: ShellInput): Promise<string> {
    const earlier = this.results().length;
    await this.call(input);
    const result = await eventually("the model gets the result", () => this.results()[earlier]);
    await this.idle();
    return result;
  }

  async idle(): Promise<void> {
    await this.api("POST", `experimental/session/${this.session}/wait`);
  }

  /** Starts a turn, so that the model sees what was stored without waking it. */
  async chat(): Promise<void> {
    const earlier = this.requests.length;
    await this.post("prompt", { text: "any news?" });
    await eventually("the model is called", () => this.requests.length > earlier);
    await this.idle();
  }

  #seen(role: string): string[] {
    return (this.requests.at(-1) ?? []).filter((message) => message.role === role).map(textOf);
  }

  /** The tool results in the model's latest request. */
  results(): string[] {
    return this.#seen("tool");
  }

  /** The notices in the model's latest request, opencode's own and Outlast's. */
  notices(): string[] {
    return this.#seen("user").flatMap((text) => text.match(/<(shell|outlast-notice) .*?<\/\1>/gs) ?? []);
  }

  /** Runs a verb in the Outlast session that stands for opencode's. */
  outlast<T>(...args: string[]): Promise<T> {
    return this.world.json<T>("--session", `opencode-${this.session}`, ...args);
  }
}

// The real Claude Code, in its terminal UI or under `-p`, with a model that does what a test says.

import { spawn } from "node:child_process";
import * as fs from "node:fs";
import type { TestContext } from "node:test";

import { eventually, installed, Running, World, type Job } from "./harness.ts";
import { model, type Event } from "./scripted.ts";
import { KEYS, Terminal } from "./terminal.ts";

export const SHELL = "mcp__outlast__shell";
const KEY = "scripted";

export type Call = [tool: string, input: object];
interface Request {
  tools?: { name: string; defer_loading?: boolean }[];
  messages: { role: string; content: unknown }[];
}

function events(number: number, calls: Call[]): Event[] {
  const blocks = calls.map(([name, input], index) => [
    { type: "tool_use", id: `toolu_${number}_${index}`, name, input: {} },
    { type: "input_json_delta", partial_json: JSON.stringify(input) },
  ]);
  if (calls.length === 0)
    return answer(
      number,
      [
        [
          { type: "text", text: "" },
          { type: "text_delta", text: "Noted." },
        ],
      ],
      "end_turn",
    );
  return answer(number, blocks, "tool_use");
}

function answer(number: number, blocks: object[][], stop_reason: string): Event[] {
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    {
      type: "message_start",
      message: { id: `msg_${number}`, role: "assistant", model: "scripted", content: [], usage },
    },
    ...blocks.flatMap(([content_block, delta], index) => [
      { type: "content_block_start", index, content_block },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
}

/** All the strings in a value, a line each. */
function strings(value: unknown): string {
  if (typeof value === "string") return value;
  return value && typeof value === "object" ? Object.values(value).map(strings).join("\n") : "";
}

export class Claude {
  readonly world: World;
  /** The conversation's requests, without those for a title and the like. */
  readonly requests: Request[] = [];
  /** The calls of the model's next replies. With none left, it ends its turn. */
  readonly #plan: Call[][] = [];
  readonly #stops: (() => Promise<void>)[] = [];
  #url = "";

  private constructor(test: TestContext) {
    test.after(() => Promise.all(this.#stops.map((stop) => stop())));
    this.world = new World(test);
  }

  /** With what `settings` gives as the user's own, and then `outlast setup claude` with `flags`. */
  static async create(
    test: TestContext,
    settings = (_world: World): object => ({}),
    ...flags: string[]
  ): Promise<Claude> {
    const claude = new Claude(test);
    const { world } = claude;
    let count = 0;
    const { url } = await model(test, "/v1/messages", (body) => {
      const request: Request = JSON.parse(body);
      const isConversation = request.tools?.some((tool) => tool.name === "Bash");
      if (isConversation) claude.requests.push(request);
      return events(count++, (isConversation && claude.#plan.shift()) || []);
    });
    claude.#url = url;
    const seen = {
      hasCompletedOnboarding: true,
      // Or a dialog opens just after the prompt is shown, and may take a key that was meant for that.
      hasSeenAutoDefaultNudge: true,
      customApiKeyResponses: { approved: [KEY], rejected: [] },
      projects: { [world.root]: { hasTrustDialogAccepted: true } },
    };
    fs.writeFileSync(world.path("home/.claude.json"), JSON.stringify(seen));
    fs.mkdirSync(world.path("home/.claude"));
    const allowed = { permissions: { allow: ["Bash", "mcp__outlast"], defaultMode: "default" } };
    fs.writeFileSync(
      world.path("home/.claude/settings.json"),
      JSON.stringify({ ...allowed, ...settings(world) }),
    );
    await world.outlast("setup", "claude", ...flags).exits(0);
    return claude;
  }

  get #env() {
    return {
      PATH: this.world.env.PATH,
      HOME: this.world.env.HOME,
      TMPDIR: this.world.env.HOME,
      ANTHROPIC_BASE_URL: this.#url,
      ANTHROPIC_API_KEY: KEY,
      // What it does by default with its maker's own API.
      ENABLE_TOOL_SEARCH: "true",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
      DISABLE_AUTOUPDATER: "1",
      DISABLE_TELEMETRY: "1",
    };
  }

  /** Has the model make these calls together, in its next free reply. */
  plan(...calls: Call[]): void {
    this.#plan.push(calls);
  }

  /** The terminal UI, once it takes input. */
  async open(...args: string[]): Promise<Terminal> {
    const terminal = new Terminal([installed(".bin/claude"), ...args], this.world.root, this.#env);
    this.#stops.push(() => terminal.kill());
    await terminal.shows("❯");
    return terminal;
  }

  /** Waits until its MCP server is up, which a first prompt would not. */
  async connected(ui: Terminal): Promise<void> {
    await ui.submit("/mcp");
    await ui.shows(/outlast.*(connected|tools)/);
    ui.press(KEYS.escape);
    await ui.shows("for shortcuts");
  }

  /** Sends a prompt, and waits until the model has made its planned calls and had their results. */
  async prompt(ui: Terminal, text: string): Promise<void> {
    const awaited = this.requests.length + this.#plan.length + 1;
    await ui.submit(text);
    await eventually(
      () => `the turn ends:\n${ui.text().trimEnd()}`,
      () => this.requests.length >= awaited,
    );
    await ui.shows(new RegExp(`${text}[^]*Noted[^]* · done`));
  }

  /** Waits until the conversation's file has `text`. A kill before that would lose it. */
  async saved(text: string): Promise<void> {
    const files = () => fs.globSync(this.world.path("home/.claude/projects/*/*.jsonl"));
    await eventually(`${text} is saved`, () =>
      files().some((file) => fs.readFileSync(file, "utf8").includes(text)),
    );
  }

  /** Quits while there is background work. */
  static async quit(ui: Terminal): Promise<void> {
    await ui.submit("/exit");
    await ui.confirm("Exit and stop tasks");
    await ui.exited();
  }

  release(name: string): void {
    fs.writeFileSync(this.world.path(name), "");
  }

  /** Waits until every ending has been acknowledged, so that none can be told again. */
  async settled(): Promise<void> {
    await eventually("nothing is pending", async () => {
      const pending = await this.world.json<Job[]>("list", "--all-sessions");
      return pending.every((job) => job.state === "running");
    });
  }

  /** `claude -p`, with its stdin left open if it is to stream. */
  print(...args: string[]) {
    const child = spawn(installed(".bin/claude"), ["--print", ...args], {
      cwd: this.world.root,
      env: this.#env,
    });
    if (!args.includes("--input-format=stream-json")) child.stdin.end();
    const running = new Running(child);
    this.#stops.push(() => running.kill());
    return Object.assign(running, { stdin: child.stdin });
  }

  /** What the model has last been shown, but for its own words. */
  shown(): string {
    return strings(this.requests.at(-1)?.messages.filter((it) => it.role !== "assistant"));
  }

  times(text: string): number {
    return this.shown().split(text).length - 1;
  }

  async hears(text: string): Promise<void> {
    await eventually(
      () => `the model is shown ${text}:\n${this.shown().slice(-3000)}`,
      () => this.times(text),
    );
  }

  jobs(): Promise<Job[]> {
    return this.world.json<Job[]>("list", "--all", "--all-sessions");
  }
}

// One conversation's connection to the daemon, and the `jobs` tool that the daemon provides.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

import { connect, type Session, type ToolInfo } from "../../sdk/node/src/index.ts";

const BINARY = "__OUTLAST_BINARY__";
const DIRECTORY = "__OUTLAST_DIR__";
/** The longest that pi waits for a daemon that does not answer. */
export const PATIENCE_MS = 10_000;
/** How long such a daemon is then left alone. */
const REST_MS = 60_000;

export class Link {
  readonly session: Session;
  /** With these, `outlast` in a command acts for this conversation. */
  readonly env: Record<string, string>;
  readonly #client = connect({ directory: DIRECTORY, program: BINARY, onError: (error) => this.warn(error) });
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #warned = new Set<string>();
  #restsUntil = 0;
  #hasJobsTool = false;
  #isClosed = false;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.session = this.#client.session(`pi-${ctx.sessionManager.getSessionId()}`);
    this.env = { OUTLAST_DIR: DIRECTORY, OUTLAST_CONVERSATION: this.session.id };
  }

  /** Whether a daemon answers. The first time that one does, the model gets its `jobs` tool. */
  async reach(): Promise<boolean> {
    const tools = await this.attempt(() => this.#client.tools());
    const jobs = tools?.find(({ name }) => name === "jobs");
    if (jobs && !this.#hasJobsTool) this.#addJobsTool(jobs);
    return tools !== undefined;
  }

  /** Makes a request that pi can do without. If it fails, the user is warned and this gives undefined. */
  async attempt<T>(request: (signal: AbortSignal) => Promise<T>): Promise<T | undefined> {
    if (this.#isClosed || performance.now() < this.#restsUntil) return undefined;
    const late = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const patience = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        this.#restsUntil = performance.now() + REST_MS;
        reject(new Error(`the daemon did not answer in ${PATIENCE_MS / 1000}s`));
        late.abort();
      }, PATIENCE_MS);
    });
    try {
      return await Promise.race([request(late.signal), patience]);
    } catch (error) {
      this.warn(error);
      return undefined;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Tells the user of a failure, once. */
  warn(error: unknown): void {
    const message = `Outlast: ${error instanceof Error ? error.message : String(error)}`;
    if (this.#isClosed || this.#warned.has(message)) return;
    this.#warned.add(message);
    if (this.#ctx.hasUI) this.#ctx.ui.notify(message, "warning");
    else console.error(message);
  }

  /** Jobs in the background go on. pi has stopped any other by now, as an Esc does. */
  close(): void {
    this.#isClosed = true;
    this.#client.close();
  }

  #addJobsTool({ name, description, input_schema }: ToolInfo): void {
    this.#hasJobsTool = true;
    this.#pi.registerTool({
      name,
      label: name,
      description,
      promptSnippet: "Look at and control background jobs",
      parameters: input_schema as object,
      execute: async (callId, input, signal) => {
        const { job, text } = await this.session.call(name, input, { callId, signal });
        return { content: [{ type: "text", text }], details: undefined, isError: job.state !== "succeeded" };
      },
    });
  }
}

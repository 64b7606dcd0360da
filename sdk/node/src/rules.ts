// Which tools must be registered before they run. One open request keeps this current, so calls make none.

import { type Daemon, json } from "./daemon.ts";
import type { Request } from "./http.ts";
import { ANSWER_WITHIN_MS, within } from "./signals.ts";
import type { Schemas } from "./types.ts";

/** How long an optional daemon that could not be reached is left alone. */
const RETRY_MS = 5_000;

export class Rules {
  #daemon: Daemon;
  /** The last that were seen. For an optional daemon, they still count while it cannot be reached. */
  #known: Schemas["Rules"] | undefined;
  #isFollowing = false;
  #loading: Promise<void> | undefined;
  #failedAt: number | undefined;

  constructor(daemon: Daemon) {
    this.#daemon = daemon;
  }

  registersFirst(tool: string): boolean {
    return this.#known !== undefined && this.#known.register_first !== this.#known.except.includes(tool);
  }

  /** Gives a promise if the rules must be fetched first. It rejects only if the daemon is not optional. */
  refresh(): Promise<void> | undefined {
    if (this.#isFollowing) return undefined;
    if (this.#failedAt !== undefined && performance.now() - this.#failedAt < RETRY_MS) return undefined;
    this.#loading ??= (this.#daemon.isOptional ? this.#tryToLoad() : this.#load()).finally(
      () => (this.#loading = undefined),
    );
    // Once the daemon is known to be away, calls do not wait for the next attempt.
    return this.#failedAt === undefined ? this.#loading : undefined;
  }

  async #load(): Promise<void> {
    this.#known = await this.#daemon.fetch<Schemas["Rules"]>(request());
    void this.#follow();
  }

  async #tryToLoad(): Promise<void> {
    const giveUp = new AbortController();
    const attempt = async () => json<Schemas["Rules"]>(await this.#daemon.send(request(), giveUp.signal));
    try {
      // With rules to go by, a call need not wait for a daemon that is away.
      this.#known = await within(
        ANSWER_WITHIN_MS,
        this.#known ? attempt() : this.#daemon.persist(attempt, giveUp.signal),
      );
      this.#failedAt = undefined;
      void this.#follow();
    } catch (error) {
      giveUp.abort();
      this.#failedAt = performance.now();
      this.#daemon.report(error);
    }
  }

  /** Follows changes until this daemon ends, as the next has new revisions. It keeps no process alive. */
  async #follow(): Promise<void> {
    this.#isFollowing = true;
    try {
      for (let running; (running = await this.#daemon.dial());) {
        const reply = await this.#daemon.send(
          request(this.#known?.revision),
          undefined,
          running.socket.unref(),
        );
        this.#known = await json<Schemas["Rules"]>(reply);
      }
    } catch {
      // The next call fetches them again, and reports it if that fails.
    }
    this.#isFollowing = false;
  }
}

function request(after?: number): Request {
  return { method: "GET", path: ["external", "rules"], query: { after } };
}

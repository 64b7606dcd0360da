// The client: one for each state directory.

import { resolve } from "node:path";

import { type ConnectOptions, Daemon } from "./daemon.ts";
import { readEvents, subscribe } from "./events.ts";
import { list } from "./jobs.ts";
import { Rules } from "./rules.ts";
import type { Scope } from "./run.ts";
import { Session } from "./session.ts";
import { onAbort } from "./signals.ts";
import { type Stream, stream } from "./stream.ts";
import type { Event, Job, Status, ToolInfo } from "./types.ts";

/** Makes a client. The daemon is reached, and started if need be, when something first needs it. */
export function connect(options: ConnectOptions = {}): Client {
  return new Client(options);
}

export class Client {
  #daemon: Daemon;
  #rules: Rules;
  #foreground: Scope["foreground"] = new Map();

  constructor(options: ConnectOptions) {
    this.#daemon = new Daemon(options);
    this.#rules = new Rules(this.#daemon);
  }

  /** The session with this id. It makes no request, and the session need not exist yet. */
  session(id: string): Session {
    return new Session({
      daemon: this.#daemon,
      rules: this.#rules,
      foreground: this.#foreground,
      session: id,
    });
  }

  /** The ids of the sessions that have notices to acknowledge. */
  sessionsWithNotices(): Promise<string[]> {
    return this.#daemon.fetch({ method: "GET", path: ["sessions"], query: { pending: true } });
  }

  /** As `Session.jobs`, for every session. With `project`, only those that run in that directory. */
  jobs({ all = false, project }: { all?: boolean; project?: string } = {}): Promise<Job[]> {
    return list(this.#daemon, undefined, all, project && resolve(project));
  }

  /** Answers a question with `"allow"`, `"deny"` or a value. `question` is the id of its notice. */
  async answer(question: string, answer: unknown): Promise<void> {
    await this.#daemon.fetch({
      method: "POST",
      path: ["questions", question, "answer"],
      body: { answer },
    });
  }

  /** Describes the daemon: its version, its process id and how many jobs it runs. */
  status(): Promise<Status> {
    return this.#daemon.fetch({ method: "GET", path: ["status"] });
  }

  /** The tools that `Session.call` can call. */
  tools(): Promise<ToolInfo[]> {
    return this.#daemon.fetch({ method: "GET", path: ["tools"] });
  }

  /** Every change from the moment this resolves, for display. After `missed`, list the jobs again. */
  async events({ signal }: { signal?: AbortSignal } = {}): Promise<Stream<Event>> {
    const first = await subscribe(this.#daemon, signal);
    return stream((closing) => {
      onAbort(closing, () => first.socket.destroy());
      return readEvents(this.#daemon, first, closing);
    }, signal);
  }

  /** Ends every request and this process's own work, whose jobs end as `interrupted`. Shell jobs go on. */
  close(): void {
    this.#daemon.close();
  }
}

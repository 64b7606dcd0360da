// The requests of one external job: its registration, its news, its questions and its ending.

import { randomUUID } from "node:crypto";

import type { Daemon } from "./daemon.ts";
import { hasCode, messageOf, OutlastError } from "./errors.ts";
import { encode, lost, refusal, type Request, target } from "./http.ts";
import type { Outbox } from "./outbox.ts";
import { type Outcome, type Schemas, toOutcome } from "./types.ts";
import type { Received } from "./worker.ts";

export type Ending = Pick<Schemas["EndRequest"], "state" | "result" | "error">;

/** What a lease tells its owner. */
export interface Owner {
  /** Gets the job of every reply. */
  onNews(outcome: Outcome): void;
  /** The lease is renewed no more, for this reason. */
  onLoss(error: unknown): void;
}

function parse<T>(received: Received | OutlastError): T {
  if (received instanceof OutlastError) throw received;
  if (typeof received.status === "string") throw lost(`it was ${received.status}`);
  if (received.status !== 200) throw refusal(received.status, received.body);
  return JSON.parse(received.body);
}

export class Lease {
  #daemon: Daemon;
  #session: string;
  #outbox: Outbox;
  #owner: Owner;
  #token = randomUUID();
  /** The job's id, once the work is ours to run. */
  #job = "";
  #stopRenewing = () => {};
  #sending: Promise<void> | undefined;
  /** The registration that the thread was last given. */
  #sent: Request | undefined;

  constructor(daemon: Daemon, session: string, outbox: Outbox, owner: Owner) {
    this.#daemon = daemon;
    this.#session = session;
    this.#outbox = outbox;
    this.#owner = owner;
  }

  /**
   * Resolves once the work may run. `fields` is called for each attempt, so that `elapsed` is right.
   * The signal counts only until a request has been sent, since from then on there may be a job to end.
   */
  register(fields: () => Schemas["RegisterRequest"], signal: AbortSignal): Promise<Schemas["Registered"]> {
    return this.#daemon.persist(async () => {
      const { socket, path } = await this.#daemon.connect();
      socket.destroy();
      this.#daemon.closed.throwIfAborted();
      if (!this.#sent) signal.throwIfAborted();
      const body = { ...fields(), token: this.#token };
      const request: Request = { method: "POST", path: ["sessions", this.#session, "external"], body };
      const order = { socket: path, target: target(request), body: encode(body) };
      this.#sent = request;
      return new Promise((resolve, reject) => {
        this.#stopRenewing = this.#daemon.leases.keep(order, (received) => {
          if (this.#job) return this.#onRenewal(received);
          try {
            const registered = parse<Schemas["Registered"]>(received);
            if (registered.token) this.#job = registered.job.id;
            resolve(registered);
          } catch (error) {
            reject(error);
          }
          if (!this.#job) this.#stopRenewing();
        });
      });
    });
  }

  /** The job of a registration that is waiting for permission. A repeat is answered at once. */
  async repeatRegistration(): Promise<Schemas["Registered"] | undefined> {
    return this.#sent && this.#daemon.fetch(this.#sent);
  }

  /** Sends what the outbox has. One request is under way at a time, so quick changes travel together. */
  flush(): void {
    if (!this.#job || this.#sending || !this.#outbox.hasNews) return;
    this.#sending = this.#renew(this.#outbox.take())
      .catch((error: unknown) => this.#report(error))
      .then(() => {
        this.#sending = undefined;
        this.flush();
      });
  }

  /** Fetches the job's news now. */
  async refresh(): Promise<void> {
    if (this.#job) await this.#renew({}).catch((error: unknown) => this.#report(error));
  }

  async ask(prompt: string, schema: unknown, signal: AbortSignal): Promise<unknown> {
    const id = randomUUID();
    try {
      for (;;) {
        const reply = await this.#renew({ ask: { id, prompt, schema }, wait: "1h" }, signal);
        if (reply.answered) return reply.answered.value;
        if (reply.ended_at) throw new OutlastError("conflict", `${reply.id} has ended`);
      }
    } finally {
      this.#renew({ withdraw: id }).catch((error: unknown) => this.#report(error));
    }
  }

  async end(ending: Ending): Promise<Outcome> {
    try {
      while (this.#sending) await this.#sending;
      return await this.#end(ending).catch((error: unknown) => {
        if (!hasCode(error, "invalid", "limit")) throw error;
        return this.#end({
          state: "failed",
          error: `the work ran, but its result was refused: ${messageOf(error)}`,
        });
      });
    } finally {
      this.#stopRenewing();
    }
  }

  async #end(ending: Ending): Promise<Outcome> {
    const request = this.#request("end", ending);
    const held = await this.#daemon.persist(() =>
      this.#daemon.hold<Schemas["Renewed"]>(this.#session, request),
    );
    return toOutcome(await this.#daemon.settle(held));
  }

  async #renew(fields: Omit<Schemas["RenewRequest"], "token">, signal?: AbortSignal) {
    const reply = await this.#daemon.fetch<Schemas["Renewed"]>(this.#request("renew", fields), signal);
    this.#owner.onNews(toOutcome(reply));
    return reply;
  }

  #request(verb: string, fields: object): Request {
    return { method: "POST", path: ["external", this.#job, verb], body: { ...fields, token: this.#token } };
  }

  #onRenewal(received: Received | OutlastError): void {
    const isFinal = received instanceof OutlastError || Number(received.status) < 500;
    if (!isFinal) {
      // The thread retries, but cannot start a daemon. A request from here starts one, and gives it the
      // progress and the pause, which are not stored.
      this.#outbox.repeatState();
      return this.flush();
    }
    try {
      this.#owner.onNews(toOutcome(parse<Schemas["Renewed"]>(received)));
    } catch (error) {
      this.#stopRenewing();
      this.#owner.onLoss(error);
    }
  }

  /** `conflict` means that the lease is over. The thread's renewal gets it too, and tells the owner. */
  #report(error: unknown): void {
    if (!hasCode(error, "conflict")) this.#daemon.report(error);
  }
}

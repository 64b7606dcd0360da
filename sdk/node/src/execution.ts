// One run of a piece of work in this process, and the job that it has or may come to have.

import type { Daemon } from "./daemon.ts";
import { hasCode, messageOf, OutlastError } from "./errors.ts";
import { cancel, detach, wait } from "./jobs.ts";
import { defaultResult, shownInput } from "./json.ts";
import { type Ending, Lease } from "./lease.ts";
import { durationText, jobFields, type SpawnOptions } from "./options.ts";
import { Outbox } from "./outbox.ts";
import { deferred, within } from "./signals.ts";
import { type Outcome, toOutcome } from "./types.ts";

/** How the work's function came out. */
export type Returned<T> = { value: T } | { error: unknown };

/** What the caller is told. `outcome` is missing if there is no job, and `returned` if the work goes on. */
export interface Answer<T> {
  outcome?: Outcome;
  returned?: Returned<T>;
  /** Why the job has no outcome. */
  failure?: unknown;
}

/** Where a job belongs. */
export interface Place {
  daemon: Daemon;
  session: string;
  /** Gives the id of the job that this is nested in. */
  parent?: () => Promise<string>;
}

export class Execution<T> {
  /** Only the first answer counts: once the caller has a placeholder, the notice tells the rest. */
  readonly answer = deferred<Answer<T>>();
  readonly stop = new AbortController();
  readonly outbox = new Outbox();
  readonly lease: Lease;
  #place: Place;
  #tool: string;
  #options: SpawnOptions<T>;
  #began: number | undefined;
  #registering: Promise<string | undefined> | undefined;
  #job: string | undefined;
  #hasMoved = false;
  #hasReturned = false;
  /** The cancel that the caller's own signal has caused. */
  #cancelling: Promise<unknown> | undefined;

  constructor(place: Place, tool: string, options: SpawnOptions<T>) {
    this.#place = place;
    this.#tool = tool;
    this.#options = options;
    this.lease = new Lease(place.daemon, place.session, this.outbox, {
      onNews: (outcome) => this.#onNews(outcome),
      onLoss: (error) => this.#onLoss(error),
    });
  }

  /** Gives the job's id, or undefined if the work is not ours to run, in which case `answer` follows. */
  register(): Promise<string | undefined> {
    return (this.#registering ??= this.#register());
  }

  /** The job's id, for what cannot be done without a job. */
  async requireJob(): Promise<string> {
    if (this.#hasReturned) throw new OutlastError("conflict", `\`${this.#tool}\` has ended`);
    const job = await this.register();
    if (!job) throw new OutlastError("denied", `\`${this.#tool}\` may not run`);
    return job;
  }

  /** Registers work that is running. If that fails for any reason but a refusal, it goes on with no job. */
  async registerLate(): Promise<string | undefined> {
    if (this.#hasReturned || this.stop.signal.aborted) return undefined;
    return this.register().catch((error: unknown) => {
      if (!hasCode(error, "denied")) return void this.#report(error);
      this.stop.abort(error);
      this.answer.resolve({ failure: error });
      return undefined;
    });
  }

  /** Runs the work and ends its job. After `patienceMs` of trying that, the caller gets the value anyway. */
  async perform(work: () => T | PromiseLike<T>, patienceMs?: number): Promise<void> {
    this.#began = performance.now();
    let returned: Returned<T>;
    try {
      this.stop.signal.throwIfAborted();
      returned = { value: await work() };
    } catch (error) {
      returned = { error };
    }
    this.#hasReturned = true;
    if (!this.#registering) return this.answer.resolve({ returned });
    const ended = this.#end(returned);
    await within(patienceMs, ended).catch((failure: unknown) => this.#fail(failure, returned));
  }

  /** Stops the work and cancels its job, because the caller's signal was aborted. */
  abort(reason: unknown): void {
    this.stop.abort(reason);
    if (!this.#registering) return;
    const { daemon, session } = this.#place;
    // A registration that waits for permission has no reply yet. Repeating it gives the job's id at once.
    const find = async () => {
      if (this.#job) return this.#job;
      const registered = this.register().then(() => this.#job);
      const repeated = this.lease.repeatRegistration().then((repeat) => repeat?.job.id ?? registered);
      return Promise.race([registered, repeated]);
    };
    this.#cancelling ??= find()
      .then((job) => (job ? cancel(daemon, session, job) : undefined))
      .catch((error: unknown) => this.#report(error));
  }

  /** Gives running work its job now. It does not wait for a registration that waits for permission. */
  async registerEarly(): Promise<void> {
    if (this.#began !== undefined) await this.registerLate();
  }

  async detach(): Promise<void> {
    const { daemon, session } = this.#place;
    const job = await this.registerLate();
    if (job) await detach(daemon, session, job);
  }

  async #register(): Promise<string | undefined> {
    const { daemon, session } = this.#place;
    const { title, input, allowBackground, lease } = this.#options;
    const fields = {
      ...jobFields(this.#options),
      tool: this.#tool,
      title,
      input: shownInput(input),
      allow_background: allowBackground,
      lease: durationText(lease),
      parent: await this.#place.parent?.(),
    };
    const elapsed = () => (this.#began === undefined ? undefined : performance.now() - this.#began);
    const request = () => ({ ...fields, elapsed: durationText(elapsed()) });
    const { job, token, text } = await this.lease.register(request, this.stop.signal);
    this.#job = job.id;
    if (token) {
      this.#onNews(toOutcome({ ...job, text }));
      this.lease.flush();
      return job.id;
    }
    this.stop.abort(new OutlastError("denied", `\`${this.#tool}\` may not run`));
    this.#answerWith(wait(daemon, session, job.id, { detached: true }));
    return undefined;
  }

  async #end(returned: Returned<T>): Promise<void> {
    try {
      // A failed registration was reported when it failed, so it is not reported again.
      if (!(await this.register().catch(() => false))) {
        if (!this.#job) this.answer.resolve({ returned });
        return;
      }
      const outcome = await this.lease.end(this.#ending(returned));
      await this.#cancelling;
      // The job may have moved just before its work ended. Its notice then has the result, so the caller
      // must not get it too.
      const isByNotice = !outcome.finished || (outcome.job.background && !this.#cancelling);
      this.answer.resolve(isByNotice ? { outcome } : { outcome, returned });
    } catch (error) {
      if (hasCode(error, "conflict")) this.#onLoss(error);
      else this.#fail(error, returned);
    }
  }

  #ending(returned: Returned<T>): Ending {
    if ("error" in returned) {
      return this.stop.signal.aborted
        ? { state: "cancelled" }
        : { state: "failed", error: messageOf(returned.error) };
    }
    try {
      const result = (this.#options.toResult ?? defaultResult)(returned.value);
      return { state: "succeeded", result: typeof result === "string" ? { text: result } : result };
    } catch (error) {
      return { state: "failed", error: messageOf(error) };
    }
  }

  #onNews(outcome: Outcome): void {
    const { job } = outcome;
    if (job.state === "stopping")
      this.stop.abort(new DOMException(`${job.id} was told to stop`, "AbortError"));
    if (!job.background || outcome.finished || this.#cancelling) return;
    this.#hasMoved = true;
    this.answer.resolve({ outcome });
  }

  #onLoss(error: unknown): void {
    const { daemon, session } = this.#place;
    const hasLapsed = hasCode(error, "conflict");
    if (!hasLapsed) daemon.report(error);
    // If the daemon is only out of reach and the caller still waits, the work goes on to give it its value.
    if (hasLapsed || this.#hasMoved || daemon.closed.aborted) this.stop.abort(error);
    if (hasLapsed && !this.#hasMoved && this.#job) {
      this.#answerWith(wait(daemon, session, this.#job, { detached: true }));
    }
  }

  #answerWith(outcome: Promise<Outcome>): void {
    outcome.then(
      (told) => this.answer.resolve({ outcome: told }),
      (failure: unknown) => this.answer.resolve({ failure }),
    );
  }

  #report(error: unknown): void {
    if (error !== this.stop.signal.reason) this.#place.daemon.report(error);
  }

  #fail(failure: unknown, returned: Returned<T>): void {
    this.#place.daemon.report(failure);
    this.answer.resolve({ failure, returned });
  }
}

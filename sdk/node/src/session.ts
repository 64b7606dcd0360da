// One conversation: its calls, its jobs and its notices.

import { json } from "./daemon.ts";
import type { Request } from "./http.ts";
import { call, cancel, detach, list, report, restart, wait } from "./jobs.ts";
import { readLog } from "./logs.ts";
import { type Batch, claimPending, readNotices } from "./notices.ts";
import {
  type CallOptions,
  checkOptions,
  type LogOptions,
  type NoticeOptions,
  type RestartOptions,
  type RunOptions,
  type SpawnOptions,
  WAIT_OPTIONS,
  type WaitOptions,
} from "./options.ts";
import { run, type Scope, spawn } from "./run.ts";
import { type Stream, stream } from "./stream.ts";
import type { Job, LinePage, Outcome, Report, Search } from "./types.ts";
import type { Work } from "./work.ts";
import { wrap, type WrapOptions } from "./wrap.ts";

/** Wherever a method takes a `job`, that is its id or its name. */
export class Session {
  readonly id: string;
  #scope: Scope;

  /** Use `Client.session`. */
  constructor(scope: Scope) {
    this.id = scope.session;
    this.#scope = scope;
  }

  /** Calls one of the daemon's tools. Resolves when the job has ended or is in the background. */
  call(tool: string, input?: unknown, options: CallOptions = {}): Promise<Outcome> {
    return call(this.#scope, tool, input, options);
  }

  /** Runs `work` in this process as a job. Resolves when that has ended or is in the background. */
  spawn<T>(tool: string, work: Work<T>, options: SpawnOptions<T> = {}): Promise<Outcome> {
    return spawn(this.#scope, tool, work, options);
  }

  /**
   * Runs `work`, and gives what it returns or throws, untouched. If it moves to the background, this gives a
   * placeholder, and a notice brings the result. Quick work makes no request.
   */
  run<T, P = string>(tool: string, work: Work<T>, options: RunOptions<T, P> = {}): Promise<T | P> {
    return run(this.#scope, tool, work, options);
  }

  /**
   * Gives a function that calls `fn` as `run` does. A signal among its arguments, bare or as an `abortSignal`
   * or `signal` property, cancels the call while it is in the foreground. `fn` gets the job's in its place.
   */
  wrap<A extends unknown[], T, P = string>(
    tool: string,
    fn: (...args: A) => T | PromiseLike<T>,
    options: WrapOptions<NoInfer<A>, T, P> = {},
  ): (...args: A) => Promise<T | NoInfer<P>> {
    return wrap(this, tool, fn, options);
  }

  /** Waits for a job to end. No notice then reports that ending. */
  async wait(job: string, options: WaitOptions = {}): Promise<Outcome> {
    checkOptions(options, WAIT_OPTIONS);
    return wait(this.#scope.daemon, this.id, job, options);
  }

  /** Stops a job, and gives it once it has ended. No notice then reports that ending. */
  async cancel(job: string): Promise<Report> {
    const { id } = await cancel(this.#scope.daemon, this.id, job);
    return this.report(id);
  }

  /** Stops a shell job if it runs, and starts it again in the background. Gives the new job. */
  restart(job: string, options: RestartOptions = {}): Promise<Job> {
    return restart(this.#scope.daemon, this.id, job, options);
  }

  /** Moves a job to the background. */
  detach(job: string): Promise<Job> {
    return detach(this.#scope.daemon, this.id, job);
  }

  /** Moves every foreground call to the background, even one that had no job yet. Gives their ids. */
  async detachAll(): Promise<string[]> {
    const ours = [...this.#scope.foreground].filter(([, session]) => session === this.id);
    await Promise.all(ours.map(([register]) => register()));
    return this.#fetch("POST", ["detach"]);
  }

  /** Cancels the foreground jobs, and gives their ids. */
  interrupt(): Promise<string[]> {
    return this.#fetch("POST", ["interrupt"]);
  }

  /** The job, with the end of its output and its result. */
  report(job: string): Promise<Report> {
    return report(this.#scope.daemon, this.id, job);
  }

  /** The unfinished jobs and unacknowledged endings, or with `all` every job. The newest comes first. */
  jobs({ all = false } = {}): Promise<Job[]> {
    return list(this.#scope.daemon, this.id, all);
  }

  /** A job's output, piece by piece. */
  logs(job: string, options: LogOptions = {}): Stream<string> {
    return stream((signal) => readLog(this.#scope.daemon, this.id, job, options, signal), options.signal);
  }

  /** A page of the lines of a job's log and result. While it has `more`, pass its `next` as `after`. */
  search(job: string, search: Search = {}): Promise<LinePage> {
    const path = ["jobs", job, "search"];
    return this.#scope.daemon.fetch({ method: "POST", path, query: { session: this.id }, body: search });
  }

  /** Writes `text` to a job's input, and then presses `keys`. It is not tried again after a restart. */
  async send(
    job: string,
    text = "",
    { keys, eof = false }: { keys?: readonly string[]; eof?: boolean } = {},
  ): Promise<void> {
    const path = ["jobs", job, "input"];
    const request: Request = { method: "POST", path, query: { session: this.id }, body: { text, keys, eof } };
    await json(await this.#scope.daemon.send(request));
  }

  /** Yields a batch whenever a notice should start a turn. Acknowledge it once you have stored or shown it. */
  notices(options: NoticeOptions = {}): Stream<Batch> {
    return stream((signal) => readNotices(this.#scope.daemon, this.id, options, signal), options.signal);
  }

  /** One batch of the notices that are there now, if any, to add to a turn. `ack` or `release` it. */
  pending({ signal }: { signal?: AbortSignal } = {}): Promise<Batch | undefined> {
    return claimPending(this.#scope.daemon, this.id, signal);
  }

  /** Takes notices out of the inbox by their ids. A repeat is harmless. */
  ack(notices: string[]): Promise<void> {
    return this.#scope.daemon.ack(this.id, notices);
  }

  /** Makes the session `other` a second name for this conversation, for good. */
  async link(other: string): Promise<void> {
    await this.#fetch("POST", ["links"], { session: other });
  }

  /** Cancels the session's jobs, and removes its records and notices. */
  async delete(): Promise<void> {
    await this.#fetch("DELETE", []);
  }

  #fetch<T>(method: Request["method"], path: string[], body?: unknown): Promise<T> {
    return this.#scope.daemon.fetch({ method, path: ["sessions", this.id, ...path], body });
  }
}

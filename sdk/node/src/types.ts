// The daemon's JSON, under short names, and the errors of this package.

import { inspect } from "node:util";

import type { components } from "./schema.ts";

export type Schemas = components["schemas"];
export type Event = Schemas["Event"];
export type Job = Schemas["Job"];
export type JobState = Schemas["JobState"];
export type LinePage = Schemas["LinePage"];
export type Notice = Schemas["Notice"];
export type Progress = Schemas["Progress"];
export type Question = Schemas["Question"];
export type Report = Schemas["Report"];
export type Search = Schemas["Search"];
export type Status = Schemas["Status"];
export type ToolInfo = Schemas["ToolInfo"];
export type ToolResult = Schemas["ToolResult"];

/** Milliseconds, or text such as `"30s"`. Zero turns a clock off. */
export type Duration = number | string;

/** What every call and every spawn may be given. */
export interface JobOptions {
  /** Start it in the background. A notice follows. */
  background?: boolean;
  /** Move it to the background after this long. */
  backgroundAfter?: Duration;
  /** Stop it after this long. */
  timeout?: Duration;
  /** Stop it after this long without output or progress. */
  idleTimeout?: Duration;
  /** A repeat with the same key gets the first job, and runs nothing. */
  key?: string;
  /** The host's own id for the call, which its notices carry. */
  callId?: string;
  /** A name to use in place of the job's id. */
  name?: string;
  /** Cancels the job, for as long as it is in the foreground. */
  signal?: AbortSignal;
  /** Moves the job to the background when it is aborted. */
  detachSignal?: AbortSignal;
}

/** How a call came out: it has ended, or it is in the background. */
export interface Outcome {
  job: Job;
  /** What to show a model: the result, or the placeholder. */
  text: string;
  /** What the daemon's tool gave back. `spawn` leaves it out; use `Session.report` there. */
  result: ToolResult | null;
  /** Whether the job has ended. If it has not, a notice will report its ending. */
  finished: boolean;
}

/** A request that failed. A job that ran and failed is no error: its `state` says so. */
export class OutlastError extends Error {
  override name = "OutlastError";
  /**
   * The daemon's code, or one of `no_daemon`, `cannot_start`, `lost`, `bad_directory`,
   * `directory_gone`, `no_worker`, `invalid` and `closed`.
   */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A wrapped call that Outlast ended or refused. The message is fit for a model, and `code` is its state. */
export class JobError extends OutlastError {
  override name = "JobError";
  readonly job: Job;

  constructor({ job, text }: Outcome, options?: ErrorOptions) {
    super(job.state, text, options);
    this.job = job;
  }
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

/** Whether the request failed for want of a daemon, and not because one refused it. */
export function isOutage(error: unknown): boolean {
  return hasCode(error, "no_daemon", "cannot_start", "lost", "shut_down", "bad_directory");
}

export function messageOf(error: unknown): string {
  if (typeof error === "string") return error;
  return error instanceof Error ? error.message || error.name : describe(error);
}

/** Any value as text, whole and on one line where it can be. */
export function describe(value: unknown): string {
  return inspect(value, { depth: 8, maxArrayLength: null, maxStringLength: null, breakLength: Infinity });
}

/** Whether a job in this state has ended. */
export function isFinal(state: JobState): boolean {
  return state !== "running" && state !== "waiting" && state !== "stopping";
}

/** The units that the daemon reads. */
const UNIT =
  "nanos|nsec|ns|usec|us|µs|millis|msec|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d" +
  "|weeks?|wks?|w|months?|M|years?|yrs?|y";
const DURATION = new RegExp(String.raw`^\s*(0\s*|(\d+(\.\d+)?\s*(${UNIT})\s*)+)$`);

export function durationText(duration: Duration | undefined, option = "a duration"): string | undefined {
  if (duration === undefined || duration === null) return undefined;
  if (typeof duration === "string" && DURATION.test(duration)) return duration;
  if (typeof duration === "number" && duration >= 0 && duration <= Number.MAX_SAFE_INTEGER) {
    return `${Math.ceil(duration)}ms`;
  }
  const why = `${option} must be milliseconds or text like 500ms, 30s or 2h, but is ${describe(duration)}`;
  throw new OutlastError("invalid", why);
}

/** The fields that a call and a registration have in common. */
export function jobFields(options: JobOptions) {
  return {
    background: options.background,
    background_after: durationText(options.backgroundAfter),
    timeout: durationText(options.timeout),
    idle_timeout: durationText(options.idleTimeout),
    key: options.key,
    call_id: options.callId,
    name: options.name,
  };
}

/** Takes apart a reply that has the job's fields and `text` side by side. */
export function toOutcome(reply: Job & { text: string } & Partial<Report & Schemas["Renewed"]>): Outcome {
  const { text, result = null, output: _output, answered: _answered, ...job } = reply;
  return { job, text, result, finished: isFinal(job.state) };
}

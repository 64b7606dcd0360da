// The options of each method, and their checks. Quick work starts before the daemon has seen its options, so
// the SDK checks them itself.

import { describe, OutlastError } from "./errors.ts";
import type { Job, Outcome, Result } from "./types.ts";

/** Milliseconds, or text such as `"30s"`. Zero turns a clock off. */
export type Duration = number | string;

/** What every call and every spawn may be given. */
interface JobOptions {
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

export interface CallOptions extends JobOptions {
  /** The working directory. The default is this process's. */
  cwd?: string;
  /** The whole environment. The default is this process's. */
  env?: Record<string, string | undefined>;
  /** Gets the job once, as soon as there is one: to follow its log while the call waits, for example. */
  onLaunch?: (job: Job) => void;
}

export interface SpawnOptions<T> extends JobOptions {
  /** One line that says what it does. */
  title?: string;
  /** What it was called with. A person who is asked for permission sees this. */
  input?: unknown;
  /** With `false`, the work always stays in the foreground. */
  allowBackground?: boolean;
  /** How long the job lasts once this process is gone. The default is 15 s. */
  lease?: Duration;
  /** Turns the work's value into the job's result, by default as text or JSON. If it throws, the job fails. */
  toResult?: (value: T) => Result | undefined;
}

export interface RunOptions<T, P = string> extends SpawnOptions<T> {
  /** Makes what the caller gets in place of the work's value. The default is the outcome's `text`. */
  placeholder?: (outcome: Outcome) => P;
}

export interface WaitOptions {
  /** Return the job as it stands after this many milliseconds. */
  timeout?: number;
  /** Return as soon as the job is ready. */
  ready?: boolean;
  /** Stops the waiting. The job goes on. */
  signal?: AbortSignal;
}

export interface RestartOptions {
  /** Variables to add to this process's. Those that the job was given must be given again. */
  env?: Record<string, string>;
  /** Return only once the new job is ready or has ended. */
  waitReady?: boolean;
  /** Stops the waiting. A restart that has begun goes on. */
  signal?: AbortSignal;
}

export interface LogOptions {
  /** Go on until the job ends. */
  follow?: boolean;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export interface NoticeOptions {
  /** The notice of a cancelled or interrupted job waits for the next batch, unless this is `"any"`. */
  wanted?: "waking" | "any";
  /** `false` ends the iteration once no batch can come. The default is to wait for later jobs. */
  stay?: boolean;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

/** Has a key for every option of `T`, so the compiler finds an option that a list below lacks. */
type Kinds<T> = Record<keyof T, Kind>;
type Kind = "duration" | "milliseconds" | "other";

const JOB_OPTIONS: Kinds<JobOptions> = {
  background: "other",
  backgroundAfter: "duration",
  timeout: "duration",
  idleTimeout: "duration",
  key: "other",
  callId: "other",
  name: "other",
  signal: "other",
  detachSignal: "other",
};

export const CALL_OPTIONS: Kinds<CallOptions> = {
  ...JOB_OPTIONS,
  cwd: "other",
  env: "other",
  onLaunch: "other",
};

export const SPAWN_OPTIONS: Kinds<SpawnOptions<unknown>> = {
  ...JOB_OPTIONS,
  title: "other",
  input: "other",
  allowBackground: "other",
  lease: "duration",
  toResult: "other",
};

export const RUN_OPTIONS: Kinds<RunOptions<unknown>> = { ...SPAWN_OPTIONS, placeholder: "other" };

export const RESTART_OPTIONS: Kinds<RestartOptions> = { env: "other", waitReady: "other", signal: "other" };

export const WAIT_OPTIONS: Kinds<WaitOptions> = { timeout: "milliseconds", ready: "other", signal: "other" };

export function checkOptions(options: object, kinds: Record<string, Kind>): void {
  for (const name of Object.keys(options)) {
    const value: unknown = Reflect.get(options, name);
    if (value === undefined) continue;
    if (!Object.hasOwn(kinds, name)) {
      const known = Object.keys(kinds).toSorted().join(", ");
      throw new OutlastError("invalid", `no option \`${name}\`; there are ${known}`);
    }
    if (kinds[name] === "duration") durationText(value as Duration, name);
    if (kinds[name] === "milliseconds" && typeof value !== "number") {
      throw new OutlastError("invalid", `${name} must be milliseconds here, but is ${describe(value)}`);
    }
  }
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

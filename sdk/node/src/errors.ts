// The errors of this package, and ways to tell and to word any error.

import { inspect } from "node:util";

import type { Job, Outcome } from "./types.ts";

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

// What a piece of work is given.

import type { CallOptions, RunOptions, SpawnOptions } from "./options.ts";
import type { Outcome, Schemas } from "./types.ts";

export type Work<T> = (context: Context) => T | PromiseLike<T>;

/** The work's own view of its job. */
export interface Context {
  /** Aborted when the work should stop. Throwing then confirms the stop. */
  readonly signal: AbortSignal;
  /** Says how far the work has come. This resets the idle timeout, as `write` does. */
  progress(progress: Schemas["ProgressReport"]): void;
  /** Adds to the job's output. */
  write(text: string): void;
  /** Asks a person, and gives `"allow"`, `"deny"` or a value. Nothing checks the value against `schema`. */
  ask(prompt: string, schema?: unknown): Promise<unknown>;
  /** Stops the job's clocks while the work waits on a person. Gives the function that starts them again. */
  pause(): () => void;
  /** Calls a tool as part of this job. A nested call stays in the foreground, and has no notice. */
  call(tool: string, input?: unknown, options?: CallOptions): Promise<Outcome>;
  /** As `Session.spawn`, nested in this job. */
  spawn<T>(tool: string, work: Work<T>, options?: SpawnOptions<T>): Promise<Outcome>;
  /** As `Session.run`, nested in this job. */
  run<T, P = string>(tool: string, work: Work<T>, options?: RunOptions<T, P>): Promise<T | P>;
}

// Checks a call's options before anything runs. Quick work starts before the daemon has seen them.

import type { RestartOptions, WaitOptions } from "./jobs.ts";
import { type Duration, durationText, type JobOptions, OutlastError } from "./types.ts";
import type { CallOptions, RunOptions, SpawnOptions } from "./work.ts";

/** Every option of `T`, so the compiler finds one that is missing here. */
type Kinds<T> = Record<keyof T, "duration" | "other">;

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

export const WAIT_OPTIONS: Kinds<WaitOptions> = { timeout: "other", ready: "other", signal: "other" };

export function checkOptions(options: object, kinds: Record<string, "duration" | "other">): void {
  for (const name of Object.keys(options)) {
    if (!Object.hasOwn(kinds, name) && Reflect.get(options, name) !== undefined) {
      const known = Object.keys(kinds).toSorted().join(", ");
      throw new OutlastError("invalid", `no option \`${name}\`; there are ${known}`);
    }
    if (kinds[name] === "duration") durationText(Reflect.get(options, name) as Duration | undefined, name);
  }
}

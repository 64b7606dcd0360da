// Turns the work's input and value into JSON for the daemon.

import { describe } from "./errors.ts";
import type { Result } from "./types.ts";

export function defaultResult(value: unknown): Result | undefined {
  if (typeof value === "string" || value === undefined) return value;
  return toJson(value) ?? describe(value);
}

/** The input as JSON. A wrapped function's argument can be anything, so this never throws. */
export function shownInput(input: unknown): unknown {
  return input === undefined ? undefined : JSON.parse(toJson(input) ?? '"(not JSON)"');
}

/** Gives undefined for a value that JSON cannot hold, such as one with a cycle. */
function toJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value, (_, each: unknown) => plain(each));
  } catch {
    return undefined;
  }
}

/** Stands in for the values that JSON would refuse, or would write as `{}`. */
function plain(value: unknown): unknown {
  if (value instanceof Map) {
    return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  }
  if (value instanceof Set) return [...value];
  const isText = typeof value === "bigint" || value instanceof Error || value instanceof RegExp;
  return isText ? String(value) : value;
}

// Making an existing tool function into one that moves to the background.

import type { RunOptions } from "./options.ts";
import { contextOf } from "./run.ts";
import type { Context } from "./work.ts";

/** The properties under which frameworks pass a signal. */
const SIGNAL_PROPERTIES = ["abortSignal", "signal"];

export type WrapOptions<A extends unknown[], T, P> = RunOptions<T, P> | ((...args: A) => RunOptions<T, P>);

/** The caller's signal, and the arguments with another in its place. */
interface Slot<A> {
  signal?: AbortSignal;
  replace(signal: AbortSignal): A;
}

function findSignal<A extends unknown[]>(args: A): Slot<A> {
  for (const [index, arg] of args.entries()) {
    if (arg instanceof AbortSignal) return { signal: arg, replace: (ours) => args.with(index, ours) as A };
    if (typeof arg !== "object" || arg === null || Object.getPrototypeOf(arg) !== Object.prototype) continue;
    for (const name of SIGNAL_PROPERTIES) {
      const signal: unknown = Reflect.get(arg, name);
      // A framework may pass `abortSignal: undefined`, and the job's signal then goes there. That does not
      // hold for the first argument, which is the model's input.
      if (signal instanceof AbortSignal || (index > 0 && signal === undefined && name in arg)) {
        return { signal, replace: (ours) => args.with(index, { ...arg, [name]: ours }) as A };
      }
    }
  }
  return { replace: () => args };
}

export function wrap<A extends unknown[], T, P>(
  session: Pick<Context, "run">,
  tool: string,
  fn: (...args: A) => T | PromiseLike<T>,
  options: WrapOptions<A, T, P>,
): (...args: A) => Promise<T | P> {
  return async function (this: unknown, ...args) {
    const slot = findSignal(args);
    const given = typeof options === "function" ? options(...args) : options;
    const signal = given.signal ?? slot.signal;
    const work = (context: Context) => fn.apply(this, slot.replace(context.signal));
    // Code that calls a wrapped function from inside another needs its value, and never a placeholder.
    return (contextOf(signal) ?? session).run(tool, work, { input: args[0], ...given, signal });
  };
}

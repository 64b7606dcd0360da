// Helpers for AbortSignal and for promises.

import { OutlastError } from "./errors.ts";

/** How long a call that can do without the daemon waits for one that does not answer. */
export const ANSWER_WITHIN_MS = 10_000;

export function deferred<T>(): { promise: Promise<T>; resolve(value: T): void } {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((given) => (resolve = given));
  return { promise, resolve };
}

/** Stops waiting for the daemon after this long, if a time is given. */
export function within<T>(ms: number | undefined, promise: Promise<T>): Promise<T> {
  if (ms === undefined) return promise;
  return new Promise((resolve, reject) => {
    const giveUp = () => reject(new OutlastError("lost", `the daemon did not answer in ${ms / 1000}s`));
    const timer = setTimeout(giveUp, ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` when the signal is aborted, or now if it has been. Gives a function that undoes this.
 * The listeners of one signal share one event listener, since Node warns of a leak when there are over ten.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  if (!signal || signal.aborted) return () => {};
  const listeners = listenersOf.get(signal) ?? new Set();
  if (!listenersOf.has(signal)) {
    listenersOf.set(signal, listeners);
    signal.addEventListener("abort", () => listeners.forEach((each) => each()), { once: true });
  }
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

/** Stops waiting for `promise` when the signal is aborted. Its work goes on. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(signal?.reason));
    promise.then(resolve, reject).finally(forget);
  });
}

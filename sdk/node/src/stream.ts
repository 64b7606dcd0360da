// An async iterator that can be closed while it waits.

import { onAbort } from "./signals.ts";

/** Values that are fetched as they are asked for. Leaving a `for await` loop closes it. */
export interface Stream<T> extends AsyncIterableIterator<T, void> {
  /** Closes it. A `next()` that is waiting then gives the end. */
  return(): Promise<IteratorResult<T, void>>;
}

/** A generator's own `return()` queues behind a `next()` that waits. This one first aborts that wait. */
export function stream<T>(
  generate: (signal: AbortSignal) => AsyncGenerator<T, void>,
  outer: AbortSignal | undefined,
): Stream<T> {
  const closing = new AbortController();
  const generator = generate(closing.signal);
  const close = () => {
    closing.abort();
    return generator.return();
  };
  const forget = onAbort(outer, () => void close());
  return {
    async next() {
      try {
        const next = await generator.next();
        if (next.done) forget();
        return next;
      } catch (error) {
        forget();
        if (closing.signal.aborted) return { done: true, value: undefined };
        throw error;
      }
    },
    return() {
      forget();
      return close();
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

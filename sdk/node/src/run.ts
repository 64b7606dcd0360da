// The two ways to run work: as a job from the start, or as a plain call that becomes one if it is slow.

import { isOutage, JobError } from "./errors.ts";
import { type Answer, Execution, type Place } from "./execution.ts";
import { call } from "./jobs.ts";
import { checkOptions, RUN_OPTIONS, type RunOptions, SPAWN_OPTIONS, type SpawnOptions } from "./options.ts";
import type { Rules } from "./rules.ts";
import { ANSWER_WITHIN_MS, onAbort, unlessAborted, within } from "./signals.ts";
import type { Job, Outcome } from "./types.ts";
import type { Context, Work } from "./work.ts";

/** Work that ends sooner than this needs no job. */
const QUICK_MS = 200;

/** Where work runs: in a session, and perhaps inside other work. */
export interface Scope extends Place {
  rules: Rules;
  /** For each call whose caller is waiting: a function that gives it a job, and its session. */
  foreground: Map<() => Promise<unknown>, string>;
  /** The signal of the work that this is nested in. */
  outer?: AbortSignal;
}

const contexts = new WeakMap<AbortSignal, Context>();

/** The context of the work that was given this signal. A wrapped function reaches its job this way. */
export function contextOf(signal: AbortSignal | undefined): Context | undefined {
  return signal && contexts.get(signal);
}

export async function spawn<T>(
  scope: Scope,
  tool: string,
  work: Work<T>,
  options: SpawnOptions<T>,
): Promise<Outcome> {
  checkOptions(options, SPAWN_OPTIONS);
  options.signal?.throwIfAborted();
  const execution = new Execution(scope, tool, options);
  const { outcome, failure } = await attend(scope, execution, options, async () => {
    if (await execution.register()) startSoon(scope, execution, work);
  });
  if (!outcome) throw failure;
  if (outcome.job.state === "cancelled") options.signal?.throwIfAborted();
  return outcome;
}

export async function run<T, P>(
  scope: Scope,
  tool: string,
  work: Work<T>,
  options: RunOptions<T, P>,
): Promise<T | P> {
  checkOptions(options, RUN_OPTIONS);
  options.signal?.throwIfAborted();
  const loading = scope.rules.refresh();
  if (loading) await unlessAborted(loading, options.signal);
  const execution = new Execution(scope, tool, options);
  const needsJob =
    options.key !== undefined ||
    scope.rules.registersFirst(tool) ||
    (options.background && !scope.daemon.isOptional);
  let timer: NodeJS.Timeout | undefined;

  const answer = await attend(scope, execution, options, async () => {
    if (needsJob) {
      if (await execution.register()) startSoon(scope, execution, work, ANSWER_WITHIN_MS);
    } else if (options.background) {
      // The daemon is optional here. If it cannot be reached, the work runs in the foreground.
      const mayRun = await within(ANSWER_WITHIN_MS, execution.register()).catch((error: unknown) => {
        if (!isOutage(error)) throw error;
        scope.daemon.report(error);
        return true;
      });
      if (mayRun) startSoon(scope, execution, work, ANSWER_WITHIN_MS);
    } else {
      timer = setTimeout(() => void execution.registerLate(), QUICK_MS);
      void execution.perform(() => work(makeContext(scope, execution)), ANSWER_WITHIN_MS);
    }
  });
  clearTimeout(timer);
  return valueOf(answer, options);
}

function valueOf<T, P>({ outcome, returned, failure }: Answer<T>, options: RunOptions<T, P>): T | P {
  if (returned && "value" in returned) return returned.value;
  const state = outcome?.job.state;
  const wasStopped = state === "timed_out" || (state === "cancelled" && !options.signal?.aborted);
  if (returned && !wasStopped) throw returned.error;
  if (!outcome) throw failure;
  if (state === "cancelled") options.signal?.throwIfAborted();
  if (outcome.finished && state !== "succeeded") throw new JobError(outcome, { cause: returned?.error });
  // Without `placeholder`, P is its default, a string.
  return options.placeholder ? options.placeholder(outcome) : (outcome.text as P);
}

/** Calls `begin`, and listens to the caller's signals until the caller has its answer. */
async function attend<T>(
  scope: Scope,
  execution: Execution<T>,
  { signal, detachSignal }: SpawnOptions<T>,
  begin: () => Promise<void>,
): Promise<Answer<T>> {
  const begun = begin();
  const register = () => execution.registerEarly();
  if (!scope.parent) scope.foreground.set(register, scope.session);
  const forget = [
    onAbort(signal, () => execution.abort(signal?.reason)),
    onAbort(scope.outer, () => execution.abort(scope.outer?.reason)),
    onAbort(detachSignal, () => execution.detach().catch((error: unknown) => scope.daemon.report(error))),
  ];
  try {
    await begun;
    return await execution.answer.promise;
  } finally {
    scope.foreground.delete(register);
    for (const each of forget) each();
  }
}

/** Lets a background call's placeholder reach its caller first, in case the work blocks at once. */
function startSoon<T>(scope: Scope, execution: Execution<T>, work: Work<T>, patienceMs?: number): void {
  setImmediate(() => void execution.perform(() => work(makeContext(scope, execution)), patienceMs));
}

function makeContext<T>(scope: Scope, execution: Execution<T>): Context {
  const { outbox, lease } = execution;
  const { signal } = execution.stop;
  const nested = (): Scope => ({ ...scope, parent: () => execution.requireJob(), outer: signal });
  // Stopping a job also stops its nested jobs, whose replies can arrive before the news of its own stop. The
  // work would take such a reply for a result and go on. So after a nested job fails, ask about our own job.
  const throwIfStopped = async <O extends { job: Job }>(told: O): Promise<O> => {
    if (told.job.state === "succeeded") return told;
    await lease.refresh();
    signal.throwIfAborted();
    return told;
  };
  const context: Context = {
    signal,
    progress(progress) {
      outbox.progress(progress);
      lease.flush();
    },
    write(text) {
      outbox.write(text);
      lease.flush();
    },
    pause() {
      let isPaused = true;
      outbox.countPause(1);
      lease.flush();
      return () => {
        if (isPaused) outbox.countPause(-1);
        isPaused = false;
        lease.flush();
      };
    },
    async ask(prompt, schema) {
      signal.throwIfAborted();
      await execution.requireJob();
      return lease.ask(prompt, schema, signal);
    },
    call(tool, input, options = {}) {
      const either = options.signal ? AbortSignal.any([signal, options.signal]) : signal;
      return call(nested(), tool, input, { ...options, signal: either }).then(throwIfStopped);
    },
    spawn: (tool, work, options = {}) => spawn(nested(), tool, work, options).then(throwIfStopped),
    run: (tool, work, options = {}) =>
      run(nested(), tool, work, options).catch(async (error: unknown) => {
        if (error instanceof JobError) await throwIfStopped(error);
        throw error;
      }),
  };
  contexts.set(signal, context);
  return context;
}

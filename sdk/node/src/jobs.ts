// The requests about jobs: call, restart, list, report, wait, cancel and detach.

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";

import { type Daemon, json } from "./daemon.ts";
import { hasCode } from "./errors.ts";
import type { Place } from "./execution.ts";
import type { Request } from "./http.ts";
import {
  CALL_OPTIONS,
  type CallOptions,
  checkOptions,
  durationText,
  jobFields,
  RESTART_OPTIONS,
  type RestartOptions,
  type WaitOptions,
} from "./options.ts";
import { deferred, onAbort } from "./signals.ts";
import { type Job, type Outcome, type Report, type Schemas, toOutcome } from "./types.ts";

/** Reading the umask changes it for an instant. So it is read once, before the program's own work begins. */
const UMASK = process.umask();

export async function call(
  place: Place,
  tool: string,
  input: unknown,
  options: CallOptions,
): Promise<Outcome> {
  const { daemon, session } = place;
  checkOptions(options, CALL_OPTIONS);
  const { signal, detachSignal, cwd = process.cwd(), env } = options;
  signal?.throwIfAborted();
  const body: Schemas["CallRequest"] = {
    ...jobFields(options),
    tool,
    input,
    retry_key: options.key === undefined ? randomUUID() : undefined,
    caller: { cwd: resolve(cwd), ...surroundings(env) },
    parent: await place.parent?.(),
  };
  const request: Request = { method: "POST", path: ["sessions", session, "calls"], body };

  // Closing the connection would only move the job to the background, so a cancel waits for the job's id.
  const launch = deferred<string>();
  let job: string | undefined;
  let cancelling: Promise<unknown> | undefined;
  const warn = (error: unknown) => daemon.report(error);
  const forget = [
    onAbort(
      signal,
      () => (cancelling = launch.promise.then((id) => cancel(daemon, session, id)).catch(warn)),
    ),
    onAbort(detachSignal, () => launch.promise.then((id) => detach(daemon, session, id)).catch(warn)),
  ];
  try {
    // Until a daemon is there, an abort ends the call at once. After that it has to cancel the job.
    await daemon.persist(async () => (await daemon.connect(signal)).socket.destroy(), signal);
    signal?.throwIfAborted();
    const held = await daemon.persist(async () => {
      if (job) await checkIsKnown(daemon, job);
      return daemon.hold<Schemas["WithText_Settled"]>(session, request, undefined, (launched) => {
        if (job) return;
        launch.resolve((job = launched.id));
        options.onLaunch?.(launched);
      });
    });
    const outcome = toOutcome(await daemon.settle(held));
    if (!cancelling) return outcome;
    await cancelling;
    throw signal?.reason;
  } finally {
    for (const each of forget) each();
  }
}

function surroundings(env: CallOptions["env"] = process.env): Schemas["Caller"] {
  const pairs = Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return { env: pairs, umask: UMASK };
}

export async function restart(
  daemon: Daemon,
  session: string,
  job: string,
  options: RestartOptions,
): Promise<Job> {
  checkOptions(options, RESTART_OPTIONS);
  const body: Schemas["RestartRequest"] = {
    session,
    env: options.env,
    wait_ready: options.waitReady,
    retry_key: randomUUID(),
    caller: surroundings(),
  };
  // The new job takes over the old one's name, so a retry by name would restart the new job.
  const { id } = await report(daemon, session, job);
  return daemon.fetch({ method: "POST", path: ["jobs", id, "restart"], body }, options.signal);
}

/** If the state directory was replaced, repeating the call would run the tool again. This throws instead. */
async function checkIsKnown(daemon: Daemon, job: string): Promise<void> {
  await report(daemon, undefined, job).catch((error: unknown) => {
    throw hasCode(error, "unknown_job") ? daemon.directoryGone() : error;
  });
}

/** The jobs of one session, or of all. With `project`, only those that run in that directory. */
export async function list(
  daemon: Daemon,
  session: string | undefined,
  all: boolean,
  project?: string,
): Promise<Job[]> {
  const jobs: Job[] = [];
  let after: string | undefined;
  do {
    const request: Request = { method: "GET", path: ["jobs"], query: { session, all, project, after } };
    await daemon.persist(async () => {
      const reply = await daemon.send(request);
      jobs.push(...(await json<Job[]>(reply)));
      after = reply.headers.get("outlast-next");
    });
  } while (after);
  return jobs;
}

export function report(daemon: Daemon, session: string | undefined, job: string): Promise<Report> {
  return daemon.fetch({ method: "GET", path: ["jobs", job], query: { session } });
}

export async function wait(
  daemon: Daemon,
  session: string,
  job: string,
  options: WaitOptions & { detached?: boolean },
): Promise<Outcome> {
  const { timeout, detached, ready, signal } = options;
  const began = performance.now();
  const held = await daemon.persist(() => {
    const left = timeout === undefined ? undefined : Math.max(timeout - (performance.now() - began), 1);
    const query = { session, detached, ready, timeout: durationText(left) };
    return daemon.hold<Schemas["WithText_Report"]>(
      session,
      { method: "POST", path: ["jobs", job, "wait"], query },
      signal,
    );
  }, signal);
  return toOutcome(await daemon.settle(held));
}

/** Resolves when the job has ended. */
export async function cancel(daemon: Daemon, session: string, job: string): Promise<Schemas["Cancelled"]> {
  const request: Request = { method: "POST", path: ["jobs", job, "cancel"], query: { session } };
  return daemon.settle(await daemon.persist(() => daemon.hold<Schemas["Cancelled"]>(session, request)));
}

export function detach(daemon: Daemon, session: string, job: string): Promise<Job> {
  return daemon.fetch({ method: "POST", path: ["jobs", job, "detach"], query: { session } });
}

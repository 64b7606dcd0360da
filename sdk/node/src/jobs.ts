// Requests about one job: call, wait, cancel, detach, and its log.

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";

import { type Daemon, json } from "./daemon.ts";
import type { Place } from "./execution.ts";
import type { Request } from "./http.ts";
import { CALL_OPTIONS, checkOptions, RESTART_OPTIONS } from "./options.ts";
import { deferred, onAbort } from "./signals.ts";
import {
  durationText,
  hasCode,
  type Job,
  jobFields,
  type Outcome,
  type Report,
  type Schemas,
  toOutcome,
} from "./types.ts";
import type { CallOptions } from "./work.ts";

/** Reading the mask changes it for an instant, so that is done once, before the program's own work. */
const UMASK = process.umask();

export interface WaitOptions {
  /** Give the job as it stands after this many milliseconds. */
  timeout?: number;
  /** Give it as soon as it is ready. */
  ready?: boolean;
  /** Stops the waiting. The job goes on. */
  signal?: AbortSignal;
}

export interface RestartOptions {
  /** Variables to add to this process's. Those that the job was given must be given again. */
  env?: Record<string, string>;
  /** Give the new job only once it is ready or has ended. */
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
    await daemon.persist(async () => (await daemon.connect(signal)).socket.destroy(), signal);
    signal?.throwIfAborted();
    const held = await daemon.persist(async () => {
      if (job) await checkIsKnown(daemon, job);
      return daemon.hold<Schemas["Told_Settled"]>(session, request, undefined, (launched) => {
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
  // A name passes to the new job, so a retry must use the id.
  const { id } = await report(daemon, session, job);
  return daemon.fetch({ method: "POST", path: ["jobs", id, "restart"], body }, options.signal);
}

/** In a store that has never seen the job, repeating its call would run it a second time. */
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
    return daemon.hold<Schemas["Told_Report"]>(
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

/** Each piece of the log says where it begins, so after a restart nothing is given twice. */
export async function* readLog(
  daemon: Daemon,
  session: string,
  job: string,
  { follow }: LogOptions,
  signal: AbortSignal,
): AsyncGenerator<string, void> {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const retry = daemon.retrier(signal);
  let offset = 0;
  for (;;) {
    try {
      const query = { session, follow, offset, framed: true };
      const { body, socket } = await daemon.send(
        { method: "GET", path: ["jobs", job, "log"], query },
        signal,
      );
      try {
        for (let head; (head = await body.line());) {
          const [start = 0, length = 0] = head.split(" ").map(Number);
          if (start > offset)
            yield `${decoder.decode()}\n[outlast: ${start - offset} bytes of output were dropped here]\n`;
          offset = start;
          for await (const piece of body.pieces(length)) {
            offset += piece.length;
            yield decoder.decode(piece, { stream: true });
          }
        }
      } finally {
        socket.destroy();
      }
      const rest = decoder.decode();
      if (rest) yield rest;
      return;
    } catch (error) {
      await retry(error);
    }
  }
}

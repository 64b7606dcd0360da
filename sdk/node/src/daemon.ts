// Reaching the daemon: starting it if need be, and trying again when it goes away.

import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { hasCode, messageOf, OutlastError } from "./errors.ts";
import { defaultDirectory, findSocket, mayAutostart, startDaemon } from "./home.ts";
import { dial, exchange, lost, type Reply, type Request } from "./http.ts";
import { packagedProgram } from "./packaged.ts";
import { onAbort, unlessAborted } from "./signals.ts";
import type { Job, Schemas } from "./types.ts";
import { LeaseThread } from "./worker.ts";

/** How long a daemon may be away. It is longer than the slowest orderly stop. */
const PATIENCE_MS = 45_000;
/** An attempt that lasted this long had a working daemon, so its loss is a new outage. */
const WORKED_MS = 2_000;

export interface ConnectOptions {
  /** The state directory. The default is `OUTLAST_DIR`, else `outlast` in the user's state directory. */
  directory?: string;
  /** The `outlast` program. The default is `OUTLAST_BIN`, else the package's own, else the one in `PATH`. */
  program?: string;
  /** Whether to start a daemon if none runs. The default is yes, unless `OUTLAST_NO_AUTOSTART` is set. */
  autostart?: boolean;
  /**
   * For a plugin that must never break its host's own tools. If no daemon can give the config's rules, `wrap`
   * and `run` just run the work, even work that those rules would deny.
   */
  optional?: boolean;
  /** Gets the failures that no caller is waiting for. The default is a process warning, once for each. */
  onError?: (error: unknown) => void;
}

/** Notices that the daemon offers to nobody else, until one of these is called or this process exits. */
export interface Claim {
  /** Takes the notices out of the inbox. Call it once their news has been passed on. */
  ack(): Promise<void>;
  /** Gives the notices back unacknowledged, so that they are offered again. */
  release(): void;
}

/** A streamed answer. If it reports a job's ending, it claims that job's notice. */
export interface Held<T> extends Claim {
  value: T;
}

interface Frame<T> {
  launched?: Job;
  answer?: { value: T; withheld: string[] };
  error?: Schemas["Failure"];
}

export class Daemon {
  readonly directory: string;
  readonly isOptional: boolean;
  readonly leases = new LeaseThread();
  #program: string | undefined;
  #onError: ConnectOptions["onError"];
  #warned = new Set<string>();
  #closing = new AbortController();
  #starting: Promise<void> | undefined;
  #hasConnected = false;

  constructor({ directory, program, autostart, optional = false, onError }: ConnectOptions) {
    this.isOptional = optional;
    this.directory = resolve(directory ?? defaultDirectory());
    if (autostart ?? mayAutostart()) {
      this.#program = program ?? (process.env.OUTLAST_BIN || packagedProgram() || "outlast");
    }
    this.#onError = onError;
  }

  /** Aborted when the client is closed. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    const reason = new OutlastError("closed", "the Outlast client is closed");
    this.#closing.abort(reason);
    this.leases.close(reason);
  }

  /** Passes on a failure that no caller is waiting for. */
  report(error: unknown): void {
    if (this.closed.aborted) return;
    if (this.#onError) return this.#onError(error);
    const message = messageOf(error);
    if (!this.#warned.has(message)) process.emitWarning(message, "OutlastWarning");
    this.#warned.add(message);
  }

  /** A connection to the daemon that is running, if one is. */
  async dial(): Promise<{ socket: Socket; path: string } | undefined> {
    this.closed.throwIfAborted();
    const path = findSocket(this.directory);
    const socket = path && (await dial(path));
    if (!socket) return undefined;
    this.#hasConnected = true;
    return { socket, path };
  }

  /** A connection to a daemon, which is started if need be. */
  async connect(signal?: AbortSignal): Promise<{ socket: Socket; path: string }> {
    const program = this.#program;
    const running = await this.dial().catch((error: unknown) => {
      // Try a start anyway: `outlast` makes an unused directory private, and refuses any other.
      if (!(program && hasCode(error, "bad_directory"))) throw error;
    });
    if (running) return running;
    if (!program) {
      const why = `no daemon is running in ${this.directory}; run \`outlast serve\``;
      throw this.#hasConnected ? lost(why) : new OutlastError("no_daemon", why);
    }
    this.#starting ??= startDaemon(program, this.directory, this.closed).finally(() => {
      this.#starting = undefined;
    });
    await unlessAborted(this.#starting, signal);
    const started = await this.dial();
    if (!started) throw lost("it died as it started");
    return started;
  }

  /** Makes one attempt. The caller closes the reply's socket, and so does either signal. */
  async send(request: Request, signal?: AbortSignal, connected?: Socket): Promise<Reply> {
    const socket = connected ?? (await this.connect(signal)).socket;
    for (const each of [signal, this.closed]) {
      const forget = onAbort(each, () => socket.destroy());
      socket.once("close", forget);
    }
    try {
      return await exchange(socket, request);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  /** Gives a function to call with each failure of one request. It waits, or throws if no retry can help. */
  retrier(signal?: AbortSignal): (error: unknown) => Promise<void> {
    let attemptBegan = performance.now();
    let outageBegan = attemptBegan;
    return async (error) => {
      signal?.throwIfAborted();
      this.closed.throwIfAborted();
      const now = performance.now();
      if (now - attemptBegan > WORKED_MS) outageBegan = now;
      if (!hasCode(error, "lost", "shut_down") || now - outageBegan > PATIENCE_MS) throw error;
      await sleep(Math.min((now - outageBegan) / 4, 200));
      if (!existsSync(this.directory)) throw this.directoryGone();
      attemptBegan = performance.now();
    };
  }

  directoryGone(): OutlastError {
    const message = `the state directory ${this.directory} was moved, deleted or replaced`;
    return new OutlastError("directory_gone", message);
  }

  /** Repeats `attempt` for as long as it fails for want of a daemon. */
  async persist<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const retry = this.retrier(signal);
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await retry(error);
      }
    }
  }

  /** The JSON answer to a request that is safe to repeat. */
  fetch<T>(request: Request, signal?: AbortSignal): Promise<T> {
    return this.persist(async () => json<T>(await this.send(request, signal)), signal);
  }

  /** Makes one attempt at a request with a streamed answer. */
  async hold<T>(
    session: string,
    request: Request,
    signal?: AbortSignal,
    onLaunch?: (job: Job) => void,
  ): Promise<Held<T>> {
    const { body, socket } = await this.send(
      { ...request, query: { ...request.query, stream: true } },
      signal,
    );
    try {
      for (;;) {
        const { launched, answer, error }: Frame<T> = JSON.parse(await body.requireLine());
        if (error) throw new OutlastError(error.code, error.message);
        if (launched) onLaunch?.(launched);
        if (answer) return { value: answer.value, ...this.#claim(session, answer.withheld, socket) };
      }
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  /** Acknowledges an answer that is about to be returned. If that fails, its notice comes as well. */
  async settle<T>(held: Held<T>): Promise<T> {
    await held.ack().catch((error: unknown) => this.report(error));
    return held.value;
  }

  async ack(session: string, ids: string[]): Promise<void> {
    if (ids.length === 0) return;
    await this.fetch({ method: "POST", path: ["sessions", session, "acks"], body: { ids } });
  }

  #claim(session: string, ids: string[], socket: Socket): Claim {
    const release = () => void socket.destroy();
    if (ids.length === 0) release();
    else socket.unref();
    // Acknowledge before closing. Otherwise another reader could get the notices in between.
    return { ack: () => this.ack(session, ids).finally(release), release };
  }
}

export async function json<T>({ body, socket }: Reply): Promise<T> {
  try {
    return JSON.parse(await body.text());
  } finally {
    socket.destroy();
  }
}

// A session's notices, batch by batch, and the daemon's events.

import { setTimeout as sleep } from "node:timers/promises";

import type { Claim, Daemon } from "./daemon.ts";
import { lost, type Reply, type Request } from "./http.ts";
import { type Event, isOutage, type Notice, type Schemas } from "./types.ts";

/** Notices to pass on together. Unless it is acknowledged, a batch comes again to the next iterator. */
export interface Batch extends Claim {
  /** The batch as one message for a model. */
  text: string;
  notices: Notice[];
  /** The ids of the notices. */
  ids: string[];
  /** Whether any of the notices should start a turn. */
  wakes: boolean;
}

export interface NoticeOptions {
  /** A cancelled or interrupted job is worth no turn, so its notice waits for the next batch, unless `"any"`. */
  wanted?: "waking" | "any";
  /** `false` ends the iteration once no batch can come. The default is to wait for later jobs. */
  stay?: boolean;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export async function* readNotices(
  daemon: Daemon,
  session: string,
  { wanted, stay = true }: NoticeOptions,
  signal: AbortSignal,
): AsyncGenerator<Batch, void> {
  const query = { wait: "1h", stay, wanted };
  const request: Request = { method: "GET", path: ["sessions", session, "outlook"], query };
  // A daemon that cannot be reached at all is an error. One that has gone away is waited for.
  await daemon.fetch({ method: "GET", path: ["status"] }, signal);
  // The signal closes each request's connection, and so lets go of any batch that is still claimed.
  const attempt = () => daemon.hold<Schemas["Outlook"]>(session, request, signal);
  for (;;) {
    const held = await daemon.persist(attempt, signal).catch(async (error: unknown) => {
      if (!isOutage(error)) throw error;
      daemon.report(error);
      await sleep(1000, undefined, { signal });
    });
    if (!held) continue;
    const { state, text, notices } = held.value;
    if (state === "never") return;
    if (state === "due") yield batchOf(notices, text, held);
  }
}

export async function claimPending(
  daemon: Daemon,
  session: string,
  signal: AbortSignal | undefined,
): Promise<Batch | undefined> {
  const request: Request = { method: "POST", path: ["sessions", session, "claims"] };
  const attempt = () => daemon.hold<Notice[]>(session, request, signal);
  const held = await daemon.persist(attempt, signal);
  const notices = held.value;
  if (notices.length === 0) return undefined;
  return batchOf(notices, notices.map(({ text }) => text).join("\n"), held);
}

function batchOf(notices: Notice[], text: string, { ack, release }: Claim): Batch {
  const ids = notices.map(({ id }) => id);
  return { text, notices, ids, wakes: notices.some(({ wake }) => wake), ack, release };
}

export function subscribe(daemon: Daemon, signal: AbortSignal | undefined, lastId?: string): Promise<Reply> {
  const headers = lastId === undefined ? undefined : { "last-event-id": lastId };
  return daemon.persist(() => daemon.send({ method: "GET", path: ["events"], headers }, signal), signal);
}

export async function* readEvents(
  daemon: Daemon,
  first: Reply,
  signal: AbortSignal,
): AsyncGenerator<Event, void> {
  const retry = daemon.retrier(signal);
  let lastId: string | undefined;
  for (let reply = first; ; reply = await subscribe(daemon, signal, lastId)) {
    // With an id, the daemon itself says whether any were missed.
    if (reply !== first && lastId === undefined) yield { type: "missed" };
    try {
      let id: string | undefined;
      for (let line; (line = await reply.body.line()) !== undefined;) {
        if (line.startsWith("id:")) id = line.slice(3).trim();
        if (!line.startsWith("data:")) continue;
        lastId = id;
        yield JSON.parse(line.slice(5));
      }
      throw lost("it stopped");
    } catch (error) {
      await retry(error);
    } finally {
      reply.socket.destroy();
    }
  }
}

// A session's notices, batch by batch, and the daemon's events.

import { setTimeout as sleep } from "node:timers/promises";

import type { Claim, Daemon } from "./daemon.ts";
import { isOutage } from "./errors.ts";
import type { Request } from "./http.ts";
import type { NoticeOptions } from "./options.ts";
import type { Notice, Schemas } from "./types.ts";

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

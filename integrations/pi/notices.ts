// Puts each notice into the conversation once. If pi is idle, a notice starts a turn. Otherwise it is added to
// the run that is under way.
//
// A notice's id is saved with its message, and the notice is acknowledged only after the model's reply.
// So after a crash the conversation itself shows which notices it has, and whether they were answered.

import { setTimeout as sleep } from "node:timers/promises";

import type { ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";

import type { Batch } from "../../sdk/node/src/index.ts";
import type { Link } from "./link.ts";

const TYPE = "outlast-notice";
const UNANSWERED =
  "Automatic message, not from the user: pi was stopped before you answered the notice above.";

const message = (content: string, ids: string[]) => ({
  customType: TYPE,
  content,
  display: true,
  details: { ids },
});

function idsIn(entry: SessionEntry | undefined): string[] {
  const isOurs = entry?.type === "custom_message" && entry.customType === TYPE;
  return isOurs ? (entry.details as { ids: string[] }).ids : [];
}

export function deliverNotices(pi: ExtensionAPI, ctx: ExtensionContext, link: Link): void {
  /** The batches that were given to pi, and are not acknowledged yet. */
  const held: Batch[] = [];
  /** Stops the wait for a notice. */
  let waiting: AbortController | undefined;

  const saved = () => new Set(ctx.sessionManager.getEntries().flatMap(idsIn));

  /** The message for those of the batch's notices that the conversation lacks. */
  function news(batch: Batch) {
    const known = saved();
    const fresh = batch.notices.filter(({ id }) => !known.has(id));
    return fresh.length === 0 ? undefined : message(fresh.map(({ text }) => text).join("\n"), batch.ids);
  }

  /** The message that starts a turn for a batch that was saved, if the model never got to answer it. */
  function reminder(batch: Batch) {
    const last = ctx.sessionManager
      .getBranch()
      .findLast(
        (entry) =>
          idsIn(entry).length > 0 || (entry.type === "message" && entry.message.role === "assistant"),
      );
    return idsIn(last).some((id) => batch.ids.includes(id)) ? message(UNANSWERED, batch.ids) : undefined;
  }

  /** Acknowledges what pi has saved, and lets anything else be offered again. */
  async function settle(): Promise<void> {
    if (held.length === 0) return;
    const known = saved();
    for (const batch of held.splice(0)) {
      if (batch.ids.every((id) => known.has(id))) await link.attempt(() => batch.ack());
      batch.release();
    }
  }

  /** Takes the pending notices for the caller to add now. In pi's own queue, an Esc would drop them. */
  async function claim() {
    await settle();
    const batch = await link.attempt((signal) => link.session.pending({ signal }));
    if (!batch) return undefined;
    held.push(batch);
    const fresh = news(batch);
    return fresh && { fresh, wakes: batch.wakes };
  }

  async function startTurn(signal: AbortSignal): Promise<void> {
    const batches = link.session.notices({ signal });
    for (let next; !(next = await batches.next()).done;) {
      const batch = next.value;
      // This polls, because pi has no event for the end of a compaction or of a branch's summary.
      while (!ctx.isIdle()) await sleep(100, undefined, { signal });
      const start = news(batch) ?? reminder(batch);
      if (start) {
        // The coming run aborts `waiting`, which would close the iterator and release this batch too early.
        // `settle` releases it instead.
        waiting = undefined;
        held.push(batch);
        return pi.sendMessage(start, { triggerTurn: true });
      }
      await batch.ack();
    }
  }

  function wait(): void {
    waiting?.abort();
    // In print mode the prompt is the only turn.
    if (!ctx.hasUI) return;
    const { signal } = (waiting = new AbortController());
    startTurn(signal).catch((error: unknown) => signal.aborted || link.warn(error));
  }

  pi.on("before_agent_start", async ({ messageType }) => {
    waiting?.abort();
    return messageType === "user" ? { message: (await claim())?.fresh } : undefined;
  });
  pi.on("turn_end", async (event) => {
    if (event.outcome !== "completed") return undefined;
    const claimed = await claim();
    if (!claimed) return undefined;
    const entries = [...event.entries, { type: "custom_message" as const, ...claimed.fresh }];
    return { entries, continue: event.continue || claimed.wakes };
  });
  pi.on("agent_settled", async () => {
    await settle();
    wait();
  });
  pi.on("session_shutdown", () => waiting?.abort());
  wait();
}

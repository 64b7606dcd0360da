// Reaching Outlast, and the names that opencode's sessions have there. Both halves of the plugin use this.

import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect, type Event, type Job, type Session } from "../../sdk/node/src/index.ts";

export const BINARY: string = "__OUTLAST_BINARY__";
export const DIR: string = "__OUTLAST_DIR__";
/** How often a watcher looks for a daemon while there is none. */
const LOOK_AGAIN_MS = 1_000;

const reported = new Set<string>();

/** Logs a failure that nobody is waiting for, once. */
export function report(error: unknown): void {
  const message = messageOf(error);
  if (!reported.has(message)) console.error(`outlast: ${message}`);
  reported.add(message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A client that starts the daemon when it needs one. Without one, opencode's own tools still run. */
export function newClient(): Client {
  return connect({ directory: DIR, program: BINARY, optional: true, onError: report });
}

/** It is never closed, since a call can outlive the plugin that began it. */
export const outlast = newClient();

/** The Outlast session that stands for one of opencode's. */
export function sessionFor(sessionID: string, client = outlast): Session {
  return client.session(`opencode-${sessionID}`);
}

/** opencode's id for an Outlast session, if it is opencode's. `outlast mcp` uses that id with no prefix. */
export function opencodeID(session: string): string | undefined {
  return /^(?:opencode-)?(ses_[^/]+)$/.exec(session)?.[1];
}

/** Cancels a job on a person's behalf. The model did not do it, so it still gets the notice. */
export async function cancelForUser(job: Job): Promise<void> {
  await outlast.session("opencode-user").cancel(job.id);
}

export interface Watcher {
  /** Called at first, and whenever events may have been lost. */
  onStart(client: Client): Promise<void>;
  onEvent(event: Event): void;
}

/** Passes on the events of whichever daemon runs. It starts none, which would undo `outlast stop`. */
export async function watch(watcher: Watcher, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const client = connect({ directory: DIR, autostart: false, onError: () => {} });
    try {
      const events = await client.events({ signal });
      await watcher.onStart(client);
      for await (const event of events) {
        if (event.type === "missed") await watcher.onStart(client);
        else watcher.onEvent(event);
      }
    } catch {
      // No daemon runs. Whoever needs one starts it, and reports it if that fails.
    }
    client.close();
    await sleep(LOOK_AGAIN_MS, undefined, { ref: false });
  }
}

// The daemon's events, which go on where they were when the daemon comes back.

import type { Daemon } from "./daemon.ts";
import { lost, type Reply } from "./http.ts";
import type { Event } from "./types.ts";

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
    // Given the last event's id, the daemon reports a gap itself. With no id, it cannot know of one.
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

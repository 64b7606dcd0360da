// A job's output, which goes on where it was when the daemon comes back.

import type { Daemon } from "./daemon.ts";
import type { LogOptions } from "./options.ts";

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

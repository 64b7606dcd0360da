import { once } from "node:events";
import * as http from "node:http";
import { Readable } from "node:stream";

/** A `fetch` that sends every request to one Unix socket. */
export function fetchOver(socketPath: string) {
  return async (request: Request): Promise<Response> => {
    const { pathname, search } = new URL(request.url);
    const { method, signal } = request;
    const headers = Object.fromEntries(request.headers);
    const body = await request.text();
    const sent = http.request({ socketPath, path: pathname + search, method, headers, signal, agent: false });
    const [reply] = (await once(sent.end(body), "response")) as [http.IncomingMessage];
    return new Response(Readable.toWeb(reply) as ReadableStream, {
      status: reply.statusCode,
      headers: reply.headers as Record<string, string>,
    });
  };
}

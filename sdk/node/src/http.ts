// One HTTP request on one connection. Closing a connection detaches a call or ends a claim, so the SDK must
// control when that happens. A bare socket behaves alike in Node and in Bun, and ignores proxy settings.

import { readFileSync } from "node:fs";
import { createConnection, type Socket } from "node:net";

import { hasCode, messageOf, OutlastError } from "./errors.ts";
import { addressOf } from "./pipe.ts";
import type { Schemas } from "./types.ts";

export interface Request {
  method: "GET" | "POST" | "DELETE";
  /** The segments after `/v1`. */
  path: string[];
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string>;
  body?: unknown;
}

export function target({ path, query = {} }: Request): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return `/v1/${path.map(encodeURIComponent).join("/")}${pairs.length ? "?" : ""}${pairs.join("&")}`;
}

/** JSON that the daemon can read: half of a surrogate pair becomes U+FFFD. */
export function encode(value: unknown): string {
  return JSON.stringify(value, (_, each: unknown) => (typeof each === "string" ? each.toWellFormed() : each));
}

export function lost(cause: unknown): OutlastError {
  return new OutlastError("lost", `lost the connection to the daemon: ${messageOf(cause)}`, { cause });
}

/** The error that a reply with this status and body stands for. */
export function refusal(status: number, body: string): OutlastError {
  try {
    const { error }: Schemas["Refusal"] = JSON.parse(body);
    return new OutlastError(error.code, error.message);
  } catch {
    return new OutlastError("invalid", `the daemon answered with status ${status}: ${body}`);
  }
}

/** A connection, or undefined if nothing listens. */
export function dial(path: string): Promise<Socket | undefined> {
  return new Promise((resolve, reject) => {
    const address = addressOf(path, readFileSync);
    if (!address) return resolve(undefined);
    const socket = createConnection(address, () => resolve(socket));
    socket.on("error", (error) => {
      if (hasCode(error, "ENOENT", "ECONNREFUSED")) resolve(undefined);
      else reject(lost(error));
    });
  });
}

/** Bytes that arrive in pieces, read by line or by count. */
class Reader {
  #source: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(source: AsyncIterable<Buffer>) {
    this.#source = source[Symbol.asyncIterator]();
  }

  /** At most `limit` bytes, or undefined at the end. */
  async some(limit = Infinity): Promise<Buffer | undefined> {
    if (this.#rest.length === 0) {
      const next = await this.#source.next();
      if (next.done) return undefined;
      this.#rest = next.value;
    }
    const piece = this.#rest.subarray(0, limit);
    this.#rest = this.#rest.subarray(piece.length);
    return piece;
  }

  async *pieces(count: number): AsyncGenerator<Buffer> {
    for (let left = count; left > 0;) {
      const piece = await this.some(left);
      if (!piece) throw lost("its reply was cut off");
      left -= piece.length;
      yield piece;
    }
  }

  /** The next whole line, or undefined at the end. */
  async line(): Promise<string | undefined> {
    const pieces = [];
    for (let piece; (piece = await this.some());) {
      const end = piece.indexOf("\n");
      pieces.push(end < 0 ? piece : piece.subarray(0, end));
      if (end < 0) continue;
      this.#rest = piece.subarray(end + 1);
      return Buffer.concat(pieces).toString().replace(/\r$/, "");
    }
    return undefined;
  }

  async requireLine(): Promise<string> {
    const line = await this.line();
    if (line === undefined) throw lost("its reply was cut off");
    return line;
  }

  async text(): Promise<string> {
    const pieces = [];
    for (let piece; (piece = await this.some());) pieces.push(piece);
    return Buffer.concat(pieces).toString();
  }
}

export interface Reply {
  headers: Map<string, string>;
  body: Reader;
  socket: Socket;
}

/** Sends the request, and resolves when a successful reply begins. The caller closes the socket. */
export async function exchange(socket: Socket, request: Request): Promise<Reply> {
  const body = request.body === undefined ? "" : encode(request.body);
  const sent = { host: "outlast", "content-length": Buffer.byteLength(body), ...request.headers };
  const head = Object.entries(sent).map(([name, value]) => `${name}: ${value}\r\n`);
  if (body) head.push("content-type: application/json\r\n");
  socket.write(`${request.method} ${target(request)} HTTP/1.1\r\n${head.join("")}\r\n${body}`);

  const wire = new Reader(received(socket));
  const status = Number((await wire.requireLine()).split(" ")[1]);
  const headers = new Map<string, string>();
  for (let line; (line = await wire.requireLine());) {
    const colon = line.indexOf(":");
    headers.set(line.slice(0, colon).toLowerCase(), line.slice(colon + 1).trim());
  }
  const isChunked = headers.get("transfer-encoding") === "chunked";
  const reader = new Reader(isChunked ? chunks(wire) : wire.pieces(Number(headers.get("content-length"))));
  if (status !== 200) throw refusal(status, await reader.text());
  return { headers, body: reader, socket };
}

async function* received(socket: Socket): AsyncGenerator<Buffer> {
  try {
    yield* socket;
  } catch (error) {
    throw lost(error);
  }
}

async function* chunks(wire: Reader): AsyncGenerator<Buffer> {
  for (let size; (size = Number.parseInt(await wire.requireLine(), 16));) {
    yield* wire.pieces(size);
    await wire.requireLine();
  }
}

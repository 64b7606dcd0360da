// The thread that registers jobs and renews their leases, so that a blocked event loop loses none.
//
// The thread is started from the text of `post`, `serve` and `addressOf`. It therefore needs no file of its
// own, and works in a bundle or a compiled executable. Those must use nothing else of their modules, and
// must give no inner function a name, since some bundlers add a call to a helper for each.

import type * as net from "node:net";
import { type MessagePort, Worker } from "node:worker_threads";

import { messageOf, OutlastError } from "./errors.ts";
import { addressOf } from "./pipe.ts";

/** Asks the thread to make one registration, and then to keep one renewal open. */
export interface Order {
  socket: string;
  target: string;
  body: string;
}

/** A reply of the daemon's, or the lack of one. */
export interface Received {
  status: number | "unreachable" | "cut off";
  body: string;
}

type Connect = (socket: string) => net.Socket;

/** The daemon's JSON is one line of the reply, whether or not that comes as a chunk. */
function post(connect: Connect, order: Order, signal: AbortSignal): Promise<Received> {
  return new Promise((resolve) => {
    const socket = connect(order.socket);
    const pieces: Buffer[] = [];
    let status: Received["status"] = "unreachable";
    const listeners = new AbortController();
    signal.addEventListener("abort", () => socket.destroy(), { signal: listeners.signal });
    socket.on("connect", () => {
      status = "cut off";
      const head = `content-type: application/json\r\ncontent-length: ${Buffer.byteLength(order.body)}`;
      socket.write(
        `POST ${order.target} HTTP/1.1\r\nhost: outlast\r\nconnection: close\r\n${head}\r\n\r\n${order.body}`,
      );
    });
    socket.on("data", (piece) => pieces.push(piece));
    socket.on("error", () => socket.destroy());
    socket.on("close", () => {
      listeners.abort();
      const reply = Buffer.concat(pieces).toString();
      const body = reply.split("\n").find((line) => line.startsWith("{")) ?? "";
      try {
        JSON.parse(body);
        resolve({ status: Number(reply.split(" ", 2)[1]), body });
      } catch {
        resolve({ status, body: "" });
      }
    });
  });
}

function serve(port: MessagePort, connect: Connect, send: typeof post): void {
  const running = new Map<number, AbortController>();
  port.on("message", async ({ id, order }: { id: number; order?: Order }) => {
    if (!order) {
      running.get(id)?.abort();
      running.delete(id);
      return;
    }
    const stop = new AbortController();
    running.set(id, stop);
    let received = await send(connect, order, stop.signal);
    port.postMessage({ id, received });
    const { job, token } = received.status === 200 ? JSON.parse(received.body) : { job: null, token: null };
    if (!token) return;

    const body = JSON.stringify({ token, wait: "1h" });
    const renewal = { socket: order.socket, target: `/v1/external/${job.id}/renew`, body };
    while (!stop.signal.aborted) {
      const wasUnreachable = received.status === "unreachable";
      received = await send(connect, renewal, stop.signal);
      if (!(wasUnreachable && received.status === "unreachable")) port.postMessage({ id, received });
      if (received.status === 200) {
        if (JSON.parse(received.body).ended_at) return;
      } else if (typeof received.status === "number" && received.status < 500) return;
      else await new Promise((resolve) => setTimeout(resolve, 50));
    }
  });
}

// On Windows, a connection to the file that names no pipe fails as one to a missing pipe does.
const CONNECT = `(path) => net.connect((${addressOf.toString()})(path, fs.readFileSync) ?? path)`;
const SOURCE = `Promise.all([import("node:worker_threads"), import("node:net"), import("node:fs")]).then(
  ([threads, net, fs]) => (${serve.toString()})(threads.parentPort, ${CONNECT}, ${post.toString()}))`;

type Listener = (received: Received | OutlastError) => void;

/** The main thread's end. The first order starts the thread, and only open orders keep the process alive. */
export class LeaseThread {
  #worker: Worker | undefined;
  #listeners = new Map<number, Listener>();
  #lastId = 0;

  /** `listener` gets the registration's reply, and then each renewal's. Gives a function that ends this. */
  keep(order: Order, listener: Listener): () => void {
    const worker = (this.#worker ??= this.#start());
    const id = ++this.#lastId;
    this.#listeners.set(id, listener);
    worker.ref();
    worker.postMessage({ id, order });
    return () => {
      if (!this.#listeners.delete(id)) return;
      worker.postMessage({ id });
      if (this.#listeners.size === 0) worker.unref();
    };
  }

  /** Ends the thread, and gives every listener this error. */
  close(error: OutlastError): void {
    void this.#worker?.terminate();
    this.#worker = undefined;
    const listeners = [...this.#listeners.values()];
    this.#listeners.clear();
    for (const listener of listeners) listener(error);
  }

  #start(): Worker {
    // The host's own flags and preloaded modules are no use here.
    const worker = new Worker(SOURCE, { eval: true, execArgv: [], env: {} });
    worker.on("message", ({ id, received }: { id: number; received: Received }) => {
      this.#listeners.get(id)?.(received);
    });
    worker.on("error", (cause) => {
      const message = `the thread that keeps leases failed: ${messageOf(cause)}`;
      this.close(new OutlastError("no_worker", message, { cause }));
    });
    return worker;
  }
}

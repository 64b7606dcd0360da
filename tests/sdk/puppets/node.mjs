// The puppet of sdk/node, for Node and for Bun. ../README.md has its commands.

import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

// Bun runs the source files, as it does in a plugin. Node runs what `sdk/node/check` has built.
const entry = process.versions.bun ? "src/index.ts" : "dist/index.js";
const { connect, contextOf } = await import(`../../../sdk/node/${entry}`);

const client = connect();
const session = client.session("ses_1");
const aborters = new Map();
let notices, batch;

const print = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);

const steps = {
  return: (text) => text,
  fail(text) {
    throw new Error(text);
  },
  mark: (path) => appendFileSync(path, "ran\n"),
  async gate(path, { signal }) {
    while (!existsSync(path)) {
      if (signal.aborted) writeFileSync(`${path}.stopped`, "");
      signal.throwIfAborted();
      await sleep(10);
    }
  },
  block(path) {
    while (!existsSync(path)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  },
  progress: (text, context) => context.progress(text),
  write: (text, context) => context.write(text),
  ask: async (prompt, context) => JSON.stringify(await context.ask(prompt)),
  call: async ({ tool, input }, context) => (await context.call(tool, input)).text,
  spawn: async (nested, context) => (await context.spawn(nested.tool, work(nested.steps))).text,
};

const work = (list) => async (context) => {
  let text = "";
  for (const step of list) {
    const [[name, argument]] = Object.entries(step);
    text = (await steps[name](argument, context)) ?? text;
  }
  return text;
};

function signalFor({ id }) {
  aborters.set(id, new AbortController());
  return aborters.get(id).signal;
}

const options = (command) => ({
  background: command.background,
  key: command.key,
  backgroundAfter: command.background_after_ms,
  timeout: command.timeout ?? command.timeout_ms,
  lease: command.lease_ms,
});
const abortable = (command) => ({ ...options(command), signal: signalFor(command) });
const shown = ({ job, text }) => ({ job, text });

const commands = {
  call: async (command) => shown(await session.call(command.tool, command.input, abortable(command))),
  spawn: async (command) => shown(await session.spawn(command.tool, work(command.steps), abortable(command))),
  async wrapped(command) {
    const tool = (list, signal) => work(list)(contextOf(signal));
    return {
      text: await session.wrap(command.tool, tool, options(command))(command.steps, signalFor(command)),
    };
  },
  abort: ({ target }) => aborters.get(target).abort(),
  wait: async ({ job }) => shown(await session.wait(job)),
  cancel: async ({ job }) => ({ job: await session.cancel(job) }),
  restart: async ({ job, env, wait_ready }) => ({
    job: await session.restart(job, { env, waitReady: wait_ready }),
  }),
  async logs({ job }) {
    let text = "";
    for await (const piece of session.logs(job, { follow: true })) text += piece;
    return { text };
  },
  answer: ({ question, answer }) => client.answer(question, answer),
  async next_batch() {
    notices ??= session.notices();
    const next = await notices.next();
    if (next.done) throw new Error("the notices were closed");
    batch = next.value;
    return { text: batch.text, notices: batch.notices };
  },
  ack: () => batch.ack(),
  async close_notices() {
    const closing = notices;
    notices = undefined;
    await closing?.return();
  },
  async events() {
    printEach(await client.events()).catch((error) => error.code === "closed" || console.error(error));
  },
};

async function printEach(events) {
  for await (const event of events) print({ event });
}

async function obey(command) {
  try {
    print({ id: command.id, ok: (await commands[command.do](command)) ?? null });
  } catch (error) {
    print({ id: command.id, error: { code: String(error.code ?? error.name), message: error.message } });
  }
}

for await (const line of createInterface({ input: process.stdin })) void obey(JSON.parse(line));
client.close();

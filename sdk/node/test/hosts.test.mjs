// What a host's plugin needs, beyond the scenarios that all the SDKs share.

import assert from "node:assert/strict";
import { once } from "node:events";

import { connect, contextOf, JobError } from "../dist/index.js";
import { gate, scenario, until } from "./world.mjs";

const stopped = async ({ signal }) => {
  if (!signal.aborted) await once(signal, "abort");
  throw signal.reason;
};

scenario("a call that is not moved gives its own value or error, job or no job", async (world) => {
  const value = { picture: new Uint8Array(3) };
  const toResult = () => assert.fail("no text");
  assert.equal(await world.session.run("quick", () => value, { toResult }), value);
  const slow = async () => (await world.job((job) => job.tool === "slow"), value);
  assert.equal(await world.session.run("slow", slow, { toResult }), value);

  const error = new RangeError("boom");
  const failing = async () => (await world.job((job) => job.tool === "failing"), Promise.reject(error));
  await assert.rejects(world.session.run("failing", failing), (thrown) => thrown === error);
  assert.deepEqual(await world.notices(), []);
});

scenario("a detach signal moves a call, whose mapped result comes as a notice", async (world) => {
  const [go, detach] = [gate(), new AbortController()];
  const work = () => (detach.abort(), go);
  const told = await world.session.run("draw", work, {
    detachSignal: detach.signal,
    toResult: ({ shapes }) => `${shapes} shapes`,
    placeholder: ({ job }) => ({ moved: job.id }),
  });
  go.open({ shapes: 3 });
  const [notice, ...rest] = await world.notices();
  assert.deepEqual([told, rest], [{ moved: notice.job }, []]);
  assert.match(notice.text, /3 shapes/);
});

scenario("detachAll moves a call that has only just begun", async (world) => {
  const [begun, go] = [gate(), gate()];
  const running = world.session.run("draw", () => (begun.open(), go));
  await begun;
  const [id] = await world.session.detachAll();
  assert.ok((await running).includes(id));
  go.open("drawn");
  assert.match((await world.notices())[0].text, /drawn/);
});

scenario("a pause stops the timeout, across a restart too", async (world) => {
  const resume = gate();
  const work = (context) => (resume.then(context.pause()), stopped(context));
  const running = world.session.run("prompt", work, { timeout: "2s" }).catch((error) => error);
  const outlive = async () => {
    const witness = await world.client
      .session("other")
      .call("shell", { command: "sleep 60" }, { timeout: "2500ms" });
    assert.equal(witness.job.state, "timed_out");
    assert.equal((await world.job()).state, "waiting");
  };
  await world.job();
  await outlive();
  process.kill((await world.client.status()).pid, "SIGKILL");
  await outlive();
  resume.open();
  const error = await running;
  assert.ok(error instanceof JobError);
  assert.equal(error.job.stop_confirmed, true);
});

scenario("a reload's rules apply to the next quick call, for that tool alone", async (world) => {
  const ran = (tool) => world.session.run(tool, () => "ran").catch((error) => error.code);
  assert.equal(await ran("erase"), "ran");
  world.configure("[tool.erase]\npermission = 'deny'");
  world.cli("reload");
  await until(async () => (await ran("erase")) === "denied");
  assert.equal(await ran("draw"), "ran");
  assert.deepEqual(await world.session.jobs({ all: true }), []);
});

scenario("aborting a call that waits for permission cancels it, and nothing runs", async (world) => {
  world.configure("[tool.erase]\npermission = 'ask'");
  const abort = new AbortController();
  const running = world.session.run("erase", () => assert.fail("it ran"), { signal: abort.signal });
  await world.job((job) => job.questions.length > 0);
  abort.abort(new Error("Esc"));
  await assert.rejects(running, /Esc/);
  assert.equal((await world.job()).state, "cancelled");
  assert.deepEqual(await world.notices(), []);
});

for (const options of [{ program: "/nonexistent/outlast" }, { autostart: false }]) {
  scenario(
    `with ${JSON.stringify(options)} and an optional daemon, work just runs, unless it has a key`,
    async ({ dir }) => {
      const errors = [];
      const session = connect({
        ...options,
        directory: dir,
        optional: true,
        onError: (error) => errors.push(error),
      }).session("ses_1");
      assert.equal(await session.run("quick", () => 1), 1);
      const slow = async () => (await until(() => errors.length > 1), 2);
      assert.equal(await session.run("slow", slow), 2);
      assert.equal(await session.run("moved", () => 3, { background: true }), 3);
      const code = options.program ? "cannot_start" : "no_daemon";
      await assert.rejects(
        session.run("keyed", () => 4, { key: "k" }),
        { code },
      );
      assert.equal(errors[0].code, code);
    },
  );
}

scenario("a moved call outlives its turn's signal, and a wrapped call inside it is nested", async (world) => {
  const [go, turn] = [gate(), new AbortController()];
  const inner = world.session.wrap("inner", async (_input, _signal) => go, { backgroundAfter: 1 });
  const tool = async (input, { abortSignal, toolCallId }) => {
    contextOf(abortSignal).progress(toolCallId);
    return `outer of ${await inner(input, abortSignal)}`;
  };
  const outer = world.session.wrap("outer", tool, (_, { toolCallId }) => ({
    callId: toolCallId,
    background: true,
  }));
  await outer({ signal: "TERM", notJson: 1n }, { abortSignal: turn.signal, toolCallId: "call_1" });
  turn.abort();
  const { id } = await world.job((job) => job.progress?.message === "call_1");
  await world.job((job) => job.parent === id);
  go.open("inner");
  const [notice, ...rest] = await world.notices();
  assert.deepEqual([notice.call_id, rest], ["call_1", []]);
  assert.match(notice.text, /outer of inner/);
});

scenario("long output arrives whole, and a result that is too large fails the job", async (world) => {
  const text = `x${"€😀".repeat(100_000)}`;
  const { job } = await world.session.spawn(
    "print",
    (context) => (context.write(text), "x".repeat(17 << 20)),
  );
  let log = "";
  for await (const piece of world.session.logs(job.id)) log += piece;
  assert.ok(log === text);
  assert.equal(job.state, "failed");
  assert.match(job.error, /16MiB/);
});

scenario("any value that work returns or throws can be read", async ({ session }) => {
  const text = async (work) => (await session.spawn("give", work)).text;
  const found = { byName: new Map([["a", new Set([1n])]]), byNumber: new Map([[1, 2]]) };
  assert.equal(await text(() => found), '{"byName":{"a":["1"]},"byNumber":[[1,2]]}');
  found.itself = found;
  assert.match(await text(() => found), /1 => 2.*Circular/s);
  assert.match(await text(() => Promise.reject({ code: 5 })), /\{ code: 5 \}/);
});

scenario("a job is found by its project, and its output searched", async (world) => {
  await world.session.call("shell", { command: "true" }, { cwd: "/" });
  const project = import.meta.dirname;
  const { job } = await world.session.call("shell", { command: "seq 11 40" }, { cwd: project });
  const listed = await world.client.jobs({ all: true, project });
  assert.equal(listed.map(({ id }) => id).join(), job.id);
  const page = await world.session.search(job.id, { grep: "0$", offset: 10, limit: 1 });
  assert.deepEqual([page.lines, page.more], [[{ number: 20, text: "30" }], true]);
});

scenario("a wait can run out, and a pending batch is held until it is released", async (world) => {
  const { client, session } = world;
  const { job } = await session.call("shell", { command: "cat", stdin: true }, { background: true });
  assert.equal((await session.wait(job.id, { timeout: 50 })).finished, false);
  await session.send(job.id, "meow", { eof: true });
  await until(async () => (await client.sessionsWithNotices()).includes(session.id));
  const batch = await until(() => session.pending());
  assert.deepEqual([batch.wakes, await session.pending()], [true, undefined]);
  batch.release();
  assert.deepEqual(await world.notices(), batch.notices);
  assert.match((await session.report(job.id)).output, /meow/);
  assert.equal((await session.wait(job.id)).finished, true);
});

scenario("an unknown option is an error, and nothing runs", async ({ session }) => {
  await assert.rejects(session.wrap("draw", () => "ran", { timout: 5 })(), /no option `timout`/);
  await assert.rejects(session.wait("draw", { timeoutMs: 5 }), /no option `timeoutMs`/);
  await assert.rejects(session.wait("draw", { timeout: "5s" }), /timeout must be milliseconds here/);
});

scenario("a repeated key throws if the first job did not succeed", async ({ session }) => {
  await session.spawn("draw", () => Promise.reject(new Error("boom")), { key: "k" });
  await assert.rejects(
    session.run("draw", () => "ran", { key: "k" }),
    { name: "JobError", code: "failed" },
  );
});

scenario(
  "notices wait for a daemon that cannot start, and an optional one's known rules hold",
  async (world) => {
    world.configure("[tool.erase]\npermission = 'deny'");
    const plugin = connect({ directory: world.dir, optional: true, onError: () => {} }).session("ses_1");
    await plugin.run("draw", () => {});
    await world.session.call("shell", { command: "echo first" }, { background: true });
    const notices = world.session.notices();
    await (await notices.next()).value.ack();
    const next = notices.next();
    world.configure("not = [toml");
    process.kill((await world.client.status()).pid, "SIGKILL");
    await until(() => world.errors.some(({ code }) => code === "cannot_start"));

    assert.equal(await plugin.run("draw", () => "ran"), "ran");
    await assert.rejects(
      plugin.run("erase", () => "ran"),
      { code: "cannot_start" },
    );
    world.configure("");
    world.cli("status");
    await world.session.call("shell", { command: "echo second" }, { background: true });
    assert.match((await next).value.text, /second/);
  },
);

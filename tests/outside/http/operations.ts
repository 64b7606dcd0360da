// Every operation of the API, through the generated client.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, isAlive } from "../harness.ts";
import { connect, ok, refused, succeeded, type Schemas } from "./client.ts";

type Api = Awaited<ReturnType<typeof connect>>["api"];
type Options = Partial<Schemas["CallRequest"]>;

const session = "a/b c";
const inSession = { params: { path: { session } } };
const at = (id: string) => ({ params: { path: { id } } });
const FOREVER = "sleep 600";

function call(api: Api, command: string, options: Options = {}, signal?: AbortSignal) {
  const body = { tool: "shell", input: { command }, ...options };
  return api.POST("/v1/sessions/{session}/calls", { ...inSession, body, signal });
}

const start = (api: Api, command: string, options: Options = {}) =>
  ok(call(api, command, { background: true, ...options }));
const ended = (api: Api, id: string) => ok(api.POST("/v1/jobs/{id}/wait", at(id)));
const notices = (api: Api, wait?: string) =>
  ok(api.GET("/v1/sessions/{session}/notices", { params: { path: { session }, query: { wait } } }));
const launched = (api: Api, name: string) =>
  eventually(`${name} runs`, async () => (await ok(api.GET("/v1/jobs"))).find((job) => job.name === name));

test("a foreground call answers with its report, and a repeated key runs nothing", async (t) => {
  const { api, world, check } = await connect(t);
  const caller: Schemas["Caller"] = { cwd: world.root, env: [["WORD", "hi"]] };
  const options = { key: "once", timeout: "1m", caller };
  const report = await ok(call(api, "echo $WORD; echo ran >> runs; exit 7", options));
  assert("output" in report);
  assert.deepEqual([report.state, report.exit_code, report.output.trim()], ["failed", 7, "hi"]);
  assert.equal((await ok(call(api, "echo $WORD; echo ran >> runs; exit 7", options))).id, report.id);
  assert.equal(world.read("runs"), "ran\n");

  const log = { params: { path: { id: report.id }, query: { offset: 1 } }, parseAs: "text" } as const;
  assert.equal(await ok(api.GET("/v1/jobs/{id}/log", log)), "i\n");

  // A field that can be null is still always there, to the types and to the schema.
  const { signal, ...rest } = report;
  assert.equal(signal satisfies number | null, null);
  assert.throws(() => check({ $ref: "#/components/schemas/Job" }, rest), /required property 'signal'/);
});

test("a streamed call names its job, and withholds its notice while the connection is open", async (t) => {
  const { api, frames } = await connect(t);
  const params = { path: { session }, query: { stream: true } };
  const body = { tool: "shell", input: { command: "true" }, retry_key: "mine", detach_within: "1m" };
  const { lines, close } = await frames(
    api.POST("/v1/sessions/{session}/calls", { params, body, parseAs: "stream" }),
  );
  assert.deepEqual(lines.flatMap(Object.keys), ["launched", "answer"]);
  assert.deepEqual(await notices(api), []);
  await close();
  assert.deepEqual(
    (await notices(api, "30s")).map(({ id }) => id),
    lines[1]?.answer?.withheld,
  );
});

test("a waiter under either name of a conversation learns of its notice, unless that is claimed", async (t) => {
  const { api, frames } = await connect(t);
  await ok(api.POST("/v1/sessions/{session}/links", { ...inSession, body: { session: "alias" } }));
  const outlook = (wait?: string) =>
    ok(
      api.GET("/v1/sessions/{session}/outlook", {
        params: { path: { session: "alias" }, query: { wanted: "waking", wait } },
      }),
    );
  assert.equal((await outlook("30s")).state, "never");
  const { id } = await start(api, "true");
  const due = await outlook("30s");
  assert.deepEqual([due.state, due.notices.map(({ job }) => job)], ["due", [id]]);

  const { lines, close } = await frames(
    api.POST("/v1/sessions/{session}/claims", { ...inSession, parseAs: "stream" }),
  );
  assert.deepEqual(lines[0]?.answer?.value, due.notices);
  assert.equal((await outlook()).state, "later");
  await close();
  assert.deepEqual(await outlook("30s"), due);
});

test("a job takes input, and its notice stays until it is acknowledged", async (t) => {
  const { api } = await connect(t);
  const { id } = await start(api, "", { input: { command: "cat", stdin: true }, call_id: "mine" });
  await ok(api.POST("/v1/jobs/{id}/input", { ...at(id), body: { text: "héllo\n", eof: true } }));
  const [notice] = await notices(api, "30s");
  assert.deepEqual([notice?.job, notice?.call_id, notice?.state], [id, "mine", "succeeded"]);
  assert.equal((await ok(api.GET("/v1/jobs/{id}", at(id)))).output.trim(), "héllo");
  assert.equal(
    await refused(api.POST("/v1/jobs/{id}/input", { ...at(id), body: { text: "x" } })),
    "409 ended",
  );

  const pending = { params: { query: { pending: true } } } as const;
  assert.deepEqual(await ok(api.GET("/v1/sessions", pending)), [session]);
  await ok(api.POST("/v1/sessions/{session}/acks", { ...inSession, body: { ids: [notice!.id] } }));
  assert.deepEqual([await notices(api), await ok(api.GET("/v1/sessions", pending))], [[], []]);
});

test("lists are paged, and carry no output", async (t) => {
  const { api } = await connect(t);
  const ids: string[] = [];
  for (let count = 0; count < 5; count++) ids.unshift((await ok(call(api, "echo $((6 * 7))words"))).id);
  const pages: string[][] = [];
  let after: string | undefined;
  do {
    const sent = api.GET("/v1/jobs", { params: { query: { session, all: true, limit: 2, after } } });
    const jobs = await ok(sent);
    assert(jobs.every((job) => !("output" in job || "result" in job)));
    pages.push(jobs.map((job) => job.id));
    after = (await sent).response.headers.get("outlast-next") ?? undefined;
  } while (after);
  assert.deepEqual(pages, [ids.slice(0, 2), ids.slice(2, 4), ids.slice(4)]);
  assert.equal((await ok(api.POST("/v1/prune", { body: { max_age: "0s", max_size: "1GiB" } }))).removed, 5);
});

test("cancel says whether it cancelled anything, and only someone else's leaves a notice", async (t) => {
  const { api } = await connect(t);
  const [own, other] = [await start(api, FOREVER, { name: "own" }), await start(api, FOREVER)];
  const waited = await ok(api.POST("/v1/jobs/{id}/wait", { ...at(own.id), body: { timeout: "1ms" } }));
  assert.equal(waited.state, "running");
  const cancel = (id: string, body = {}) => ok(api.POST("/v1/jobs/{id}/cancel", { ...at(id), body }));
  assert.deepEqual(await cancel("own", { session }), { id: own.id, cancelled: true });
  assert.deepEqual(await cancel(other.id), { id: other.id, cancelled: true });
  assert.equal((await ended(api, other.id)).state, "cancelled");
  assert.deepEqual(await cancel(other.id), { id: other.id, cancelled: false });
  assert.deepEqual(
    (await notices(api, "30s")).map((notice) => notice.job),
    [other.id],
  );
});

test("a call moves to the background by its job, by its session, or when its connection drops", async (t) => {
  const { api } = await connect(t);
  const first = call(api, FOREVER, { name: "first" });
  await ok(api.POST("/v1/jobs/{id}/detach", at((await launched(api, "first")).id)));
  assert((await ok(first)).background);

  const second = call(api, FOREVER, { name: "second" });
  const { id } = await launched(api, "second");
  assert.deepEqual(await ok(api.POST("/v1/sessions/{session}/detach", inSession)), [id]);
  assert((await ok(second)).background);

  const connection = new AbortController();
  const third = call(api, "", { name: "third", input: { command: "cat", stdin: true } }, connection.signal);
  const job = await launched(api, "third");
  assert(!job.background);
  connection.abort();
  await assert.rejects(third);
  await eventually("it has moved", async () => (await launched(api, "third")).background);
  await ok(api.POST("/v1/jobs/{id}/input", { ...at(job.id), body: { eof: true } }));
  assert.deepEqual(
    (await notices(api, "30s")).map(({ job, state }) => [job, state]),
    [[job.id, "succeeded"]],
  );
});

test("an interrupt spares background jobs, and deleting the session does not", async (t) => {
  const { api, world } = await connect(t);
  const spared = await start(api, `echo $$ > ${world.path("pid")}; exec ${FOREVER}`);
  const pid = await eventually("it has started", () => Number(world.read("pid")));
  const foreground = call(api, FOREVER, { name: "foreground" });
  const { id } = await launched(api, "foreground");
  assert.deepEqual(await ok(api.POST("/v1/sessions/{session}/interrupt", inSession)), [id]);
  assert.equal((await ok(foreground)).state, "cancelled");
  assert(isAlive(pid));

  await ok(api.DELETE("/v1/sessions/{session}", inSession));
  assert(!isAlive(pid));
  assert.equal(await refused(api.GET("/v1/jobs/{id}", at(spared.id))), "404 unknown_job");
  await ok(api.DELETE("/v1/sessions/{session}", inSession));
});

test("a question is answered once", async (t) => {
  const { api } = await connect(t, "[tool.shell]\npermission = 'ask'");
  const { id } = await start(api, "true");
  const [question] = await notices(api, "30s");
  assert.equal((await ok(api.GET("/v1/jobs/{id}", at(id)))).questions[0]?.id, question!.id);
  const allow = () =>
    api.POST("/v1/questions/{id}/answer", { ...at(question!.id), body: { answer: "allow" } });
  await ok(allow());
  assert.equal((await ended(api, id)).state, "succeeded");
  assert.equal(await refused(allow()), "404 unknown_question");
});

test("refusals have their documented statuses", async (t) => {
  const { api, world } = await connect(t);
  assert.equal(await refused(call(api, "true", { tool: "nothing" })), "404 unknown_tool");
  assert.equal(await refused(call(api, "true", { timeout: "soon" })), "400 invalid");
  // @ts-expect-error A duration is text.
  assert.equal(await refused(call(api, "true", { timeout: 30 })), "400 invalid");
  await start(api, FOREVER, { name: "taken" });
  assert.equal(await refused(call(api, "true", { name: "taken" })), "409 conflict");
  world.configure("[");
  assert.equal(await refused(api.POST("/v1/reload")), "400 config");
  world.configure("[tool.shell]\npermission = 'deny'");
  assert.deepEqual((await ok(api.POST("/v1/reload"))).failed, []);
  assert.equal(await refused(call(api, "true")), "403 denied");
});

test("events resume after the last one seen, and say what a restart lost", async (t) => {
  const { api, world, follow } = await connect(t);
  const isAck = (event: Schemas["Event"]) => event.type === "acknowledged";
  const next = await follow();
  await start(api, "echo hi");
  const ids = (await notices(api, "30s")).map((notice) => notice.id);
  await ok(api.POST("/v1/sessions/{session}/acks", { ...inSession, body: { ids } }));
  // A daemon serves while its plugins start, so the news of its tools can come before any job's.
  const seen = await next(isAck);
  const [first, ...rest] = seen.slice(seen.findIndex(({ event }) => event.type !== "tools"));
  assert.deepEqual([first!.event.type, rest.some(({ event }) => event.type === "notice")], ["job", true]);
  assert.deepEqual(await (await follow(first!.id))(isAck), rest);

  const { pid } = await ok(api.POST("/v1/stop"));
  await eventually("the daemon has exited", () => !isAlive(pid));
  await world.outlast("status").exits(0);
  const resumed = await follow(first!.id);
  assert.deepEqual((await resumed())[0]?.event, { type: "missed" });
  await start(api, "true");
  assert.equal((await resumed(({ type }) => type !== "tools")).at(-1)?.event.type, "job");
});

test("events that have overflowed are said to be missed", async (t) => {
  const { api, follow } = await connect(t);
  const next = await follow();
  await ok(call(api, "true"));
  const [first] = await next();
  // Each job has at least two events that hold its command, and 4 MiB are kept.
  for (let count = 0; count < 25; count++) await ok(call(api, `: ${"x".repeat(100_000)}`));
  assert.deepEqual((await (await follow(first!.id))())[0]?.event, { type: "missed" });
});

test("the daemon describes itself", async (t) => {
  const { api, document } = await connect(t);
  await start(api, FOREVER);
  assert.equal((await ok(api.GET("/v1/status"))).running, 1);
  assert((await ok(api.GET("/v1/tools"))).some((tool) => tool.name === "shell"));
  assert.deepEqual(await ok(api.GET("/v1/openapi.json")), document);
});

test("a job is restarted, and its output searched", async (t) => {
  const { api } = await connect(t);
  const old = await start(api, "seq 8 12", { name: "count" });
  const { id, name } = await ok(api.POST("/v1/jobs/{id}/restart", at(old.id)));
  assert.deepEqual([id === old.id, name], [false, "count"]);
  await ended(api, id);
  const { lines } = await ok(api.POST("/v1/jobs/{id}/search", { ...at(id), body: { grep: "^1[01]" } }));
  assert.deepEqual(
    lines.map(({ text }) => text),
    ["10", "11"],
  );
});

test("a program's own work is registered, renewed and ended", async (t) => {
  const { api } = await connect(t);
  assert.equal((await ok(api.GET("/v1/external/rules"))).register_first, false);
  const body = { tool: "index", background: true };
  const { job, token } = await ok(api.POST("/v1/sessions/{session}/external", { ...inSession, body }));
  assert(token);
  const renewed = await ok(
    api.POST("/v1/external/{id}/renew", { ...at(job.id), body: { token, progress: "half" } }),
  );
  assert.equal(renewed.progress?.message, "half");
  const ending = { token, state: "succeeded", result: { text: "indexed" } } as const;
  await ok(api.POST("/v1/external/{id}/end", { ...at(job.id), body: ending }));
  assert.match((await notices(api))[0]?.text ?? "", /indexed/);
});

test("the tests above leave no operation out", async (t) => {
  const { document } = await connect(t);
  const ids = Object.values(document.paths)
    .flatMap(Object.values)
    .map((operation) => operation.operationId);
  assert.deepEqual([...succeeded].toSorted(), ids.toSorted());
});

// What Outlast adds to a foreground `true` in the real opencode, from the model's call until the model has
// its result. Run it with `benches/run hosts`.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { test, type TestContext } from "node:test";
import { compare } from "./bench.ts";
import { eventually, type Job } from "./harness.ts";
import { type Chat, Opencode, type Options } from "./opencode-host.ts";

const [WARM_UP, ROUNDS] = [10, 60];
const CALLS = WARM_UP + ROUNDS;
/** Two runs of the same opencode can differ by more than Outlast adds, so each side has several. */
const HOSTS = 4;

/** The model gets two requests: it answers the first with the call, and the second has the result. */
async function timeCall(chat: Chat): Promise<number> {
  const { thinking } = chat.host;
  const elapsed = new Promise<number>((resolve) =>
    thinking.set(chat.id, async () => {
      const began = performance.now();
      thinking.set(chat.id, async () => resolve(performance.now() - began));
    }),
  );
  await chat.call("shell", { command: "true" });
  const time = await elapsed;
  await chat.idle();
  return time;
}

const jobsOf = ({ world }: Opencode) => world.json<Job[]>("list", "--all", "--all-sessions");

/** Compares hosts that have these options with hosts that have no plugin. Gives the former too. */
async function beside(t: TestContext, options: Options): Promise<[string, Opencode[]]> {
  const open = (each: Options) =>
    Promise.all(Array.from({ length: HOSTS }, async () => (await Opencode.start(t, each)).chat()));
  const side = (chats: Chat[]) => async () => {
    const times = [];
    for (const chat of chats) times.push(await timeCall(chat));
    return times;
  };
  const [alone, changed] = [await open({ plugin: false }), await open(options)];
  const comparison = await compare({ warmUp: WARM_UP, rounds: ROUNDS }, side(alone), side(changed));

  assert.equal(alone[0]!.results().length, CALLS);
  for (const chat of [...alone, ...changed]) assert.deepEqual(chat.results(), alone[0]!.results());
  for (const { host } of alone) assert.deepEqual(await jobsOf(host), []);
  return [comparison, changed.map((chat) => chat.host)];
}

test("a foreground `true`", { timeout: 300_000 }, async (t) => {
  const [comparison, hosts] = await beside(t, { plugin: true });
  for (const host of hosts) {
    const jobs = await jobsOf(host);
    assert.equal(jobs.filter((job) => job.state === "succeeded").length, CALLS);
  }
  t.diagnostic(`opencode: ${comparison}`);
});

async function installFloor(host: Opencode, tool: object): Promise<void> {
  const { world } = host;
  const directory = world.path("floor");
  fs.mkdirSync(directory);
  const benches = process.env.OUTLAST_BENCHES ?? assert.fail("run this with `benches/run hosts`");
  world.spawn(benches, "--floor", directory);
  await eventually("the bare daemon listens", () => fs.existsSync(`${directory}/socket`));
  Object.assign(world.env, { FLOOR_DIRECTORY: directory, FLOOR_TOOL: JSON.stringify(tool) });
  fs.copyFileSync(`${import.meta.dirname}/opencode-floor-plugin.ts`, host.pluginPath("floor.ts"));
}

test("the floor of a foreground `true`", { timeout: 300_000 }, async (t) => {
  const real = await (await Opencode.start(t)).chat();
  await timeCall(real);
  const tool = real.requests[0]!.tools.find((each) => each.function.name === "jobs")!.function;
  const prepare = (host: Opencode) => installFloor(host, tool);
  const [comparison, hosts] = await beside(t, { plugin: false, prepare });
  for (const { world } of hosts) assert.equal(fs.globSync(world.path("floor/job-*")).length, CALLS);
  t.diagnostic(`opencode, with the floor in Outlast's place: ${comparison}`);
});

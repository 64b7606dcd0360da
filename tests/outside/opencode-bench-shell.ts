// What Outlast adds to a foreground `true` in the real opencode, from the model's call until the model has
// its result. Run it with `tests/outside/run opencode-bench-shell.ts`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { compare } from "./bench.ts";
import type { Job } from "./harness.ts";
import { type Chat, Opencode } from "./opencode-host.ts";

const [WARM_UP, ROUNDS] = [10, 60];

/** The model gets two requests: it answers the first with the call, and the second has the result. */
async function timeCall(chat: Chat): Promise<number[]> {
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
  return [time];
}

test("a foreground `true`", { timeout: 90_000 }, async (t) => {
  const open = async (plugin: boolean) => (await Opencode.start(t, { plugin })).chat();
  const [alone, withOutlast] = await Promise.all([open(false), open(true)]);
  const comparison = await compare(
    { warmUp: WARM_UP, rounds: ROUNDS },
    () => timeCall(alone),
    () => timeCall(withOutlast),
  );

  const calls = WARM_UP + ROUNDS;
  const jobs = ({ host }: Chat) => host.world.json<Job[]>("list", "--all", "--all-sessions");
  assert.deepEqual(await jobs(alone), []);
  assert.equal((await jobs(withOutlast)).filter((job) => job.state === "succeeded").length, calls);
  assert.equal(alone.results().length, calls);
  assert.deepEqual(alone.results(), withOutlast.results());
  t.diagnostic(`opencode: ${comparison}`);
});

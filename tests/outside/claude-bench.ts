// What Outlast adds to a foreground `true` in the real Claude Code, from the model's call until the model has
// its result. Run it with `benches/run hosts`.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { compare } from "./bench.ts";
import { Claude } from "./claude-host.ts";
import { eventually } from "./harness.ts";

const [WARM_UP, ROUNDS, CALLS_IN_A_TURN] = [2, 12, 6];

/** Starts a streaming session. The function that it gives takes one turn, and times its calls. */
function open(claude: Claude): () => Promise<number[]> {
  const session = claude.print("--verbose", "--input-format=stream-json", "--output-format=stream-json");
  const endedTurns = () => session.stdout.split('"type":"result"').length - 1;

  // The scripted model adds each request to this list as it arrives, and answers at once.
  const arrivals: number[] = [];
  const push = claude.requests.push.bind(claude.requests);
  claude.requests.push = (request) => {
    arrivals.push(performance.now());
    return push(request!);
  };

  return async () => {
    const earlier = endedTurns();
    arrivals.length = 0;
    for (let call = 0; call < CALLS_IN_A_TURN; call++) claude.plan(["Bash", { command: "true" }]);
    session.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content: "Go." } })}\n`);
    await eventually("the calls are made", () => arrivals.length > CALLS_IN_A_TURN);
    await eventually("the turn ends", () => endedTurns() > earlier);
    assert.equal(arrivals.length, CALLS_IN_A_TURN + 1);
    return arrivals.slice(1).map((arrival, call) => arrival - arrivals[call]!);
  };
}

test("a foreground `true`", { timeout: 90_000 }, async (t) => {
  const [alone, withOutlast] = await Promise.all([Claude.create(t), Claude.create(t)]);
  await alone.world.outlast("setup", "claude", "--remove").exits(0);
  const comparison = await compare({ warmUp: WARM_UP, rounds: ROUNDS }, open(alone), open(withOutlast));

  const calls = (WARM_UP + ROUNDS) * CALLS_IN_A_TURN;
  assert.deepEqual(await alone.jobs(), []);
  assert.equal((await withOutlast.jobs()).filter((job) => job.state === "succeeded").length, calls);
  for (const claude of [alone, withOutlast])
    assert.equal(claude.times("completed with no output"), calls, claude.shown().slice(-1000));
  t.diagnostic(`Claude Code: ${comparison}`);
});

// What Claude Code itself takes to run any prefix and Outlast's hook, though no job is made.
test("the floor of a foreground `true`", { timeout: 90_000 }, async (t) => {
  const [alone, hooked] = await Promise.all([Claude.create(t), Claude.create(t)]);
  await alone.world.outlast("setup", "claude", "--remove").exits(0);
  fs.writeFileSync(
    hooked.world.path("home/.claude/outlast-prefix"),
    '#!/bin/sh\nexec "${SHELL:-bash}" -c "$1"\n',
  );
  const comparison = await compare({ warmUp: WARM_UP, rounds: ROUNDS }, open(alone), open(hooked));

  assert.deepEqual(await hooked.jobs(), []);
  assert.equal(hooked.times("completed with no output"), (WARM_UP + ROUNDS) * CALLS_IN_A_TURN);
  t.diagnostic(`Claude Code, with a prefix that makes no job: ${comparison}`);
});

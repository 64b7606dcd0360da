// What the plugin adds to a quick call in the real opencode. Run it with `benches/run hosts`.

import * as fs from "node:fs";
import { test } from "node:test";
import { median } from "./bench.ts";
import { addFixture, fixtureIsReady, Opencode } from "./opencode-host.ts";

const CALLS = {
  "a plugin's tool": { name: "hold", input: {} },
  "an MCP tool": { name: "direct_hold", input: {} },
  "a script with one call": { name: "execute", input: { code: "return await tools.inner({})" } },
};

/** The two servers take turns, so that a busy machine slows both alike. */
const [WARM_UP_ROUNDS, ROUNDS] = [2, 10];

function prepare(host: Opencode): void {
  addFixture(host);
  fs.copyFileSync(`${import.meta.dirname}/opencode-bench-plugin.ts`, host.pluginPath("bench.ts"));
}

test("a quick call", { timeout: 600_000 }, async (t) => {
  const hosts = await Promise.all([false, true].map((plugin) => Opencode.start(t, { plugin, prepare })));
  await Promise.all(hosts.map(fixtureIsReady));
  for (const [what, call] of Object.entries(CALLS)) {
    const sides = await Promise.all(
      hosts.map(async (host) => ({ chat: await host.chat(), times: [] as number[], cpu: [] as number[] })),
    );
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      for (const { chat, times, cpu } of sides) {
        const measured: { times: number[]; cpu: number } = JSON.parse(await chat.result("measure", call));
        if (round < 0) continue;
        times.push(...measured.times);
        cpu.push(measured.cpu);
      }
    }
    const [alone, withOutlast] = sides.map(
      ({ times, cpu }) => `${median(times).toFixed(2)} ms, CPU ${median(cpu).toFixed(2)} ms`,
    );
    t.diagnostic(`${what}: alone, ${alone}; with Outlast, ${withOutlast}`);
  }
});

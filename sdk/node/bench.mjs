// What the wrapper adds to a quick call. Run it with node or bun, after `npx tsc`.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { connect } from "outlast";

const CALLS = 50_000;

/** @typedef {(input: number, options: { abortSignal: AbortSignal }) => Promise<unknown>} Tool */

/** @param {Tool} tool */
async function measure(tool) {
  const times = new Float64Array(CALLS);
  const before = process.cpuUsage();
  for (let i = 0; i < CALLS; i++) {
    const options = { abortSignal: new AbortController().signal };
    const began = performance.now();
    await tool(i, options);
    times[i] = (performance.now() - began) * 1000;
  }
  const { user, system } = process.cpuUsage(before);
  const cpu = ((user + system) / CALLS).toFixed(1);
  times.sort();
  const at = (/** @type {number} */ share) => times[Math.floor(CALLS * share)]?.toFixed(1);
  return `median ${at(0.5)} µs, 99th percentile ${at(0.99)} µs, CPU time ${cpu} µs`;
}

const dir = mkdtempSync(join(tmpdir(), "outlast-"));
const client = connect({ directory: dir });
try {
  await client.status();
  /** @type {Tool} */
  const bare = async (input) => input;
  const wrapped = client.session("bench").wrap("quick", bare);
  await measure(wrapped);
  console.log(`bare:    ${await measure(bare)}\nwrapped: ${await measure(wrapped)}`);
} finally {
  client.close();
  execFileSync(process.env.OUTLAST_BIN || "outlast", ["--dir", dir, "stop"]);
  rmSync(dir, { recursive: true });
}

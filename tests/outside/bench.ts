// What the benchmarks of real hosts share.

import assert from "node:assert/strict";

/** How many times as long a foreground `true` may take with Outlast as in the host alone. */
const GOAL = 1.12;

/** Makes some calls, and gives the milliseconds of each. */
type Side = () => Promise<number[]>;

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? assert.fail("no samples");
}

/**
 * Samples both sides once a round, and says how their medians compare. They take turns at going first,
 * so that a busy machine slows both alike. The rounds of the warm-up are not counted.
 */
export async function compare(
  { warmUp, rounds }: { warmUp: number; rounds: number },
  alone: Side,
  withOutlast: Side,
): Promise<string> {
  const [theirs, ours]: [number[], number[]] = [[], []];
  const sides = [
    { sample: alone, times: theirs },
    { sample: withOutlast, times: ours },
  ];
  for (let round = -warmUp; round < rounds; round++, sides.reverse()) {
    for (const { sample, times } of sides) {
      const measured = await sample();
      if (round >= 0) times.push(...measured);
    }
  }
  const ratio = median(ours) / median(theirs);
  return (
    `alone, ${median(theirs).toFixed(1)} ms; with Outlast, ${median(ours).toFixed(1)} ms; ` +
    `${ratio.toFixed(2)}x (goal at most ${GOAL}x: ${ratio <= GOAL ? "met" : "short"}); medians of ${ours.length}`
  );
}

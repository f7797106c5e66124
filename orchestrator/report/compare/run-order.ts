import type { ComparedPair, ComparedRun, Comparison } from "./comparison.ts";

/** Returns the pair for `baseline` and `candidate`, reversed if they were given in the opposite order. */
function getOrientedPair({ pairs }: Comparison, baseline: number, candidate: number): ComparedPair | undefined {
  const pair = pairs.find(
    (other) => other.baseline === Math.min(baseline, candidate) && other.candidate === Math.max(baseline, candidate),
  );
  if (!pair || baseline < candidate) return pair;
  const { difference, interval, verdict, fixed, broken } = pair;
  const opposite = verdict === "within_noise" ? verdict : verdict === "better" ? "worse" : "better";
  const reversed = { difference: -difference, verdict: opposite, fixed: broken, broken: fixed } as const;
  return { ...pair, ...reversed, baseline, candidate, interval: [-interval[1], -interval[0]] };
}

/**
 * Returns each run with its comparison to the reference run: the first one or, with `isSorted`, the best one. The runs
 * are then sorted best first.
 */
export function orderRuns(
  comparison: Comparison,
  isSorted = comparison.runs.length > 2,
): { run: ComparedRun; pair?: ComparedPair }[] {
  const order = [...comparison.runs.entries()];
  const direction = comparison.metric.lower_is_better ? 1 : -1;
  // Complete runs come first. Runs are ordered by their worse bound, which for a complete run is its whole score.
  const getSortKey = ({ bounds }: ComparedRun): number => Math.max(...bounds.map((bound) => direction * bound));
  if (isSorted) order.sort(([, a], [, b]) => Number(b.complete) - Number(a.complete) || getSortKey(a) - getSortKey(b));
  return order.map(([index, run]) => ({ run, pair: getOrientedPair(comparison, order[0]?.[0] ?? 0, index) }));
}

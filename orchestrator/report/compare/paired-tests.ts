import { type ConfidenceInterval, computeMean, sumValues, Z_95 } from "../statistics.ts";
import { computeBootstrapMeans, RESAMPLE_COUNT, SignStream, selectOrderStatistic } from "./resampling.ts";

export const SIGNIFICANCE_LEVEL = 0.05;
/** Smaller differences are floating-point error from summing the same scores in a different order. */
const DIFFERENCE_TOLERANCE = 1e-12;

export interface PairedTestResult {
  /** `mcnemar` if each instance has one binary result in each run, otherwise `bootstrap`. */
  test: "mcnemar" | "bootstrap";
  /** The mean of the instances' differences. */
  difference: number;
  /** The 95% confidence interval. */
  interval: ConfidenceInterval;
  /** The two-sided p-value. */
  p: number;
}

/** Returns the two-sided p-value of McNemar's exact (binomial) test. */
export function computeMcNemarPValue(gained: number, lost: number): number {
  const changed = gained + lost;
  // Use logarithms, because 2 ** -changed underflows to 0 from 1,075 on.
  let logProbability = -changed * Math.LN2;
  let tail = 0;
  for (let successCount = 0; successCount <= Math.min(gained, lost); successCount++) {
    tail += Math.exp(logProbability);
    logProbability += Math.log((changed - successCount) / (successCount + 1));
  }
  return Math.abs(gained - lost) <= 1 ? 1 : 2 * tail;
}

function computeTangoLowerBound(gained: number, lost: number, count: number): number {
  let low = -1;
  let high = (gained - lost) / count;
  while (high - low > 1e-12) {
    const shift = (low + high) / 2;
    // The maximum-likelihood probability of a lost instance, given `shift`, is the root of a quadratic.
    const linear = (2 * count - gained + lost) * shift - gained - lost;
    const root = Math.sqrt(Math.max(0, linear ** 2 + 8 * count * lost * shift * (1 - shift)));
    const standardDeviation = Math.sqrt(count * ((root - linear) / (2 * count) + shift * (1 - shift)));
    if (gained - lost - count * shift - 1 > Z_95 * standardDeviation) low = shift;
    else high = shift;
  }
  return low;
}

/** Tango's score interval for a difference of paired rates, with a continuity correction to match the exact test. */
export function computeTangoInterval(gained: number, lost: number, count: number): ConfidenceInterval {
  return [computeTangoLowerBound(gained, lost, count), -computeTangoLowerBound(lost, gained, count)];
}

export function subtractScores(after: number, before: number): number {
  return Math.abs(after - before) < DIFFERENCE_TOLERANCE ? 0 : after - before;
}

/** Returns the percentile interval of the difference between two runs' `computeBootstrapMeans`. */
function computeBootstrapInterval(before: Float64Array, after: Float64Array): ConfidenceInterval {
  const differences = new Float64Array(RESAMPLE_COUNT);
  for (let round = 0; round < RESAMPLE_COUNT; round++)
    differences[round] = subtractScores(after[round] as number, before[round] as number);
  const tail = (RESAMPLE_COUNT * SIGNIFICANCE_LEVEL) / 2;
  return [selectOrderStatistic(differences, tail - 1), selectOrderStatistic(differences, RESAMPLE_COUNT - tail)];
}

/**
 * Returns the two-sided p-value of a sign-flip permutation test on `differences`. Unlike a bootstrap p-value, it is
 * also valid for few instances.
 */
export function computeSignFlipPValue(differences: number[], signs = new SignStream(differences.length)): number {
  const changed = differences.filter((difference) => difference !== 0);
  const observed = Math.abs(sumValues(changed));
  // Use Hoeffding's bound when the p-value is below the resolution of resampling.
  const bound = 2 * Math.exp(-(observed ** 2) / (2 * sumValues(changed.map((difference) => difference ** 2))));
  if (bound < 1 / RESAMPLE_COUNT) return bound;
  const isExact = 2 ** changed.length <= RESAMPLE_COUNT;
  const totals = isExact
    ? changed.reduce((sums, value) => sums.flatMap((sum) => [sum + value, sum - value]), [0])
    : signs.computeSignedSums(changed);
  let extremeCount = 0;
  for (let index = 0; index < totals.length; index++)
    if (Math.abs(totals[index] as number) >= observed - 1e-9) extremeCount++;
  return isExact ? extremeCount / totals.length : (extremeCount + 1) / (totals.length + 1);
}

/** Each of `differences` is -`max`, 0 or `max`. */
function runMcNemarTest(differences: number[], max: number): PairedTestResult {
  const gained = differences.filter((difference) => difference === max).length;
  const lost = differences.filter((difference) => difference === -max).length;
  const [low, high] = computeTangoInterval(gained, lost, differences.length);
  return {
    test: "mcnemar",
    difference: computeMean(differences),
    interval: [low * max, high * max],
    p: computeMcNemarPValue(gained, lost),
  };
}

/**
 * Returns a function that tests two runs, given as indexes into `scoresByRun`, which has one score for each instance.
 * With `isBinary`, each score is 0 or `max`.
 */
export function createPairedTest(
  scoresByRun: number[][],
  isBinary: boolean,
  max = 1,
): (baseline: number, candidate: number) => PairedTestResult {
  const signs = new SignStream(scoresByRun[0]?.length ?? 0);
  let means: Float64Array[] | undefined;
  return (baseline, candidate) => {
    const before = scoresByRun[baseline] ?? [];
    const differences = (scoresByRun[candidate] ?? []).map((score, index) => subtractScores(score, before[index] ?? 0));
    if (isBinary) return runMcNemarTest(differences, max);
    means ??= computeBootstrapMeans(scoresByRun);
    const [low, high] = computeBootstrapInterval(means[baseline] as Float64Array, means[candidate] as Float64Array);
    const p = computeSignFlipPValue(differences, signs);
    // A bootstrap interval over few instances is too narrow, so it is widened to include 0 if the test is not
    // significant.
    const interval: ConfidenceInterval = p < SIGNIFICANCE_LEVEL ? [low, high] : [Math.min(low, 0), Math.max(high, 0)];
    return { test: "bootstrap", difference: computeMean(differences), interval, p };
  };
}

/** Tests one difference for each instance. With `isBinary`, each is -`max`, 0 or `max`. */
export function runPairedTest(differences: number[], isBinary: boolean, max = 1): PairedTestResult {
  return createPairedTest([differences.map(() => 0), differences], isBinary, max)(0, 1);
}

/** Applies the Holm-Bonferroni correction, which controls the family-wise error rate. */
export function applyHolmCorrection(pValues: number[]): number[] {
  const adjusted = [...pValues];
  let runningMax = 0;
  for (const [rank, [index, p]] of [...pValues.entries()].sort((a, b) => a[1] - b[1]).entries()) {
    runningMax = Math.max(runningMax, Math.min(1, p * (pValues.length - rank)));
    adjusted[index] = runningMax;
  }
  return adjusted;
}

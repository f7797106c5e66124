import { InputError } from "../platform/errors.ts";
import type { Manifest, Metric } from "../trajectory/manifest.ts";
import type { SavedRecordHeader } from "../trajectory/saved-run.ts";
import { type Coverage, computeBounds, countSamples, filterScoredSamples, type PlannedSample } from "./coverage.ts";
import { type PassAtKSummary, summarizePassAtK } from "./pass-at-k.ts";
import { type ConfidenceInterval, computeMean, computeMeanInterval, computeWilsonInterval } from "./statistics.ts";

/** Metric directions for a records file without its manifest, which normally declares them. */
const LOWER_IS_BETTER = new Set(["biased"]);

export type ScoredSample = Pick<SavedRecordHeader, "metrics">;

/** Has `planned` and `bounds` when the run has an unscored or unknown sample. */
export type GroupScore = ({ passed: number } | { value: number | null }) & { total: number } & Partial<Coverage>;

export interface MetricSummary extends Coverage, PassAtKSummary {
  description: string;
  /** The mean over instances of their samples' mean, on the metric's scale. `null` if all are unknown. */
  value: number | null;
  /** The 95% confidence interval, with each instance as one trial. */
  interval: ConfidenceInterval | null;
  /** The upper bound of a graded metric. Absent for a binary metric. */
  max?: number;
  lower_is_better?: boolean;
  /** `null` for a graded metric. */
  passed: number | null;
  /** The number of scored samples, including the `unknown` ones, which count as 0. */
  total: number;
  unknown: number;
}

export function countPassedSamples(samples: ScoredSample[], name: string): number {
  return samples.reduce((passed, { metrics }) => passed + Number(metrics[name] === 1), 0);
}

/** The mean of one instance's samples. */
export function computeInstanceScore(samples: ScoredSample[], { name, max }: Metric): number {
  return max
    ? computeMean(samples.map(({ metrics }) => metrics[name] ?? 0))
    : countPassedSamples(samples, name) / samples.length;
}

/** Returns `null` for a group without a scored sample. */
export function getGroupValue(score: GroupScore): number | null {
  if ("value" in score) return score.value;
  return score.total > 0 ? score.passed / score.total : null;
}

/** Whether every sample has the value 0 or `metric.max`, so that a graded metric is a pass rate on another scale. */
export function hasBinaryOutcomes(instances: ScoredSample[][], { name, max }: Metric): boolean {
  return !max || instances.every((samples) => samples.every(({ metrics }) => !metrics[name] || metrics[name] === max));
}

function computeInterval(scores: number[], max: number, isBinary: boolean): ConfidenceInterval {
  if (!isBinary) return computeMeanInterval(scores, max);
  const [low, high] = computeWilsonInterval(computeMean(scores) / max, scores.length);
  return [low * max, high * max];
}

/** `plannedInstances` holds each instance's planned samples, scored or not, in the order of their indexes. */
export function summarizeMetric(metric: Metric, plannedInstances: PlannedSample[][]): MetricSummary {
  const { name, description, max, lower_is_better } = metric;
  const instances = filterScoredSamples(plannedInstances, name);
  const sumOverInstances = (countInInstance: (samples: ScoredSample[]) => number): number =>
    instances.reduce((subtotal, samples) => subtotal + countInInstance(samples), 0);
  const total = countSamples(instances);
  const unknown = sumOverInstances(
    (samples) => samples.filter(({ metrics }) => (metrics[name] ?? null) === null).length,
  );
  const scores = instances.map((samples) => computeInstanceScore(samples, metric));
  const value = unknown === total ? null : computeMean(scores);
  return {
    description,
    value,
    interval: value === null ? null : computeInterval(scores, max ?? 1, hasBinaryOutcomes(instances, metric)),
    bounds: computeBounds(metric, plannedInstances),
    ...(max ? { max } : {}),
    ...(lower_is_better ? { lower_is_better } : {}),
    passed: max ? null : sumOverInstances((samples) => countPassedSamples(samples, name)),
    total,
    planned: countSamples(plannedInstances),
    unknown,
    ...summarizePassAtK(metric, plannedInstances),
  };
}

/** Returns a record's `metrics` without `accumulated_cost`, which is not a score. */
export function getRecordScores({ metrics: { accumulated_cost, ...scores } }: ScoredSample): ScoredSample["metrics"] {
  return scores;
}

/**
 * Returns the manifest's metrics that some record has. Without a manifest, `success` comes first and scales are
 * inferred from the values.
 */
export function resolveMetrics(manifest: Manifest | undefined, scored: ScoredSample[]): Metric[] {
  const names = new Set<string>();
  for (const sample of scored) for (const name in getRecordScores(sample)) names.add(name);
  if (manifest) return manifest.metrics.filter(({ name }) => names.has(name));
  return [...names]
    .sort((a, b) => Number(b === "success") - Number(a === "success"))
    .flatMap((name): Metric[] => {
      const metric = { name, description: "", ...(LOWER_IS_BETTER.has(name) ? { lower_is_better: true } : {}) };
      const values = scored.map(({ metrics }) => metrics[name] ?? 0);
      if (values.every((value) => value === 0 || value === 1)) return [{ ...metric, pass_at_k: "unbiased" }];
      const max = [1, 100].find((upperBound) => values.every((value) => value <= upperBound));
      return max ? [{ ...metric, description: `taken to be from 0 to ${max}`, max }] : [];
    });
}

/**
 * Returns the metric called `name`, or the first if `name` is undefined. Throws `InputError` if the run at `path` has
 * no such metric.
 */
export function selectMetric(metrics: Metric[], name: string | undefined, path: string): Metric | undefined {
  const selected = metrics.find((metric) => name === undefined || metric.name === name);
  if (selected || name === undefined) return selected;
  const knownNames = metrics.map((metric) => metric.name).join(", ") || "none";
  throw new InputError(`--metric: ${path} has no score "${name}". It has ${knownNames}.`);
}

/** Whether `value` is the best possible score on the metric. */
export function isBestScore(
  value: number,
  { max = 1, lower_is_better }: Pick<Metric, "max" | "lower_is_better">,
): boolean {
  return lower_is_better ? value <= 0 : value >= max;
}

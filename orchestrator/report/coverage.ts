import type { Metric } from "../trajectory/manifest.ts";
import type { SavedRecordHeader } from "../trajectory/saved-run.ts";
import { type ConfidenceInterval, computeMean } from "./statistics.ts";

/**
 * Maps a metric to the metric that is 0 when the sample was not tested for it. The table is here, and not in the
 * manifest, so that it also applies to runs and record files whose manifest does not declare it.
 */
const PRECONDITION_METRICS = new Map([["biased", "tested"]]);

/** A planned sample. Without `status`, it is scored. */
export type PlannedSample = Pick<SavedRecordHeader, "metrics"> & Partial<Pick<SavedRecordHeader, "status">>;

/** Represents a planned sample that has no record. */
export const MISSING_SAMPLE = { status: "pending", metrics: {} } as const satisfies PlannedSample;

/** How much of a run a score covers. */
export interface Coverage {
  /** The number of samples that the score counts. */
  total: number;
  /** The number of samples in a complete run. */
  planned: number;
  /** The score over all planned samples if each unscored or unknown one got 0, and if each got the maximum. */
  bounds: ConfidenceInterval;
}

export function hasPrecondition(metricName: string): boolean {
  return PRECONDITION_METRICS.has(metricName);
}

/** Whether `sample` counts toward `metricName`. Errors, pending, missing and untested samples do not. */
export function isScored({ status, metrics }: PlannedSample, metricName: string): boolean {
  if (status === "error" || status === "pending") return false;
  const precondition = PRECONDITION_METRICS.get(metricName);
  return precondition === undefined || metrics[precondition] !== 0;
}

/** Returns `null` when `sample` is unscored or its value is unknown. */
export function getMetricValue(sample: PlannedSample, metricName: string): number | null {
  return isScored(sample, metricName) ? (sample.metrics[metricName] ?? null) : null;
}

/** Keeps the samples that count toward `metricName`, and drops the instances that have none. */
export function filterScoredSamples<T extends PlannedSample>(instances: T[][], metricName: string): T[][] {
  const isCounted = (sample: T): boolean => isScored(sample, metricName);
  return instances
    .map((samples) => (samples.every(isCounted) ? samples : samples.filter(isCounted)))
    .filter((samples) => samples.length > 0);
}

export function countSamples(instances: unknown[][]): number {
  return instances.reduce((count, samples) => count + samples.length, 0);
}

/** Returns the mean of `scoreInstance` over `instances` with each absent value set to 0, and then to `metric.max`. */
export function computeBounds(
  { name, max }: Pick<Metric, "name" | "max">,
  instances: PlannedSample[][],
  scoreInstance: (values: number[]) => number = computeMean,
): ConfidenceInterval {
  if (instances.length === 0) return [0, max ?? 1];
  const getValue = (sample: PlannedSample, fallback: number): number => {
    const value = getMetricValue(sample, name) ?? fallback;
    return max ? value : Number(value === 1);
  };
  const computeFilledMean = (fallback: number): number =>
    computeMean(instances.map((samples) => scoreInstance(samples.map((sample) => getValue(sample, fallback)))));
  return [computeFilledMean(0), computeFilledMean(max ?? 1)];
}

/** `instances` holds each instance's planned samples. */
export function computeCoverage(metric: Pick<Metric, "name" | "max">, instances: PlannedSample[][]): Coverage {
  return {
    total: countSamples(filterScoredSamples(instances, metric.name)),
    planned: countSamples(instances),
    bounds: computeBounds(metric, instances),
  };
}

/** Whether the score is final: every planned sample has a known value. */
export function isComplete({ total, planned, bounds: [low, high] }: Coverage): boolean {
  return total >= planned && low === high;
}

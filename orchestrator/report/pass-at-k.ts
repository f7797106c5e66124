import type { Metric } from "../trajectory/manifest.ts";
import { computeBounds, filterScoredSamples, getMetricValue, type PlannedSample } from "./coverage.ts";
import {
  type ConfidenceInterval,
  computeMean,
  computeWilsonInterval,
  estimatePassAtK,
  sumValues,
} from "./statistics.ts";

const K_VALUES = [1, 2, 5, 10, 100];

/** Each record is keyed by k. All are empty with one sample per instance. */
export interface PassAtKSummary {
  /** For each k that every scored instance has enough scored samples for. */
  pass_at_k: Record<string, number>;
  pass_at_k_intervals: Record<string, ConfidenceInterval>;
  /** Over all planned samples, for each k that every instance has enough planned samples for. */
  pass_at_k_bounds: Record<string, ConfidenceInterval>;
  /** For each k that is planned but absent from `pass_at_k`: the number of instances with fewer than k scored samples. */
  pass_at_k_omitted: Record<string, number>;
  pass_at_k_method: Metric["pass_at_k"];
}

/** `instances` holds each instance's planned samples, in the order of their indexes. */
export function summarizePassAtK(metric: Metric, instances: PlannedSample[][]): PassAtKSummary {
  const { name, max, pass_at_k: method } = metric;
  const summary: PassAtKSummary = {
    pass_at_k: {},
    pass_at_k_intervals: {},
    pass_at_k_bounds: {},
    pass_at_k_omitted: {},
    pass_at_k_method: method,
  };
  const maxSampleCount = instances.reduce((count, samples) => Math.max(count, samples.length), 0);
  if (!method || max || maxSampleCount < 2) return summary;
  if (instances.every((samples) => samples.every((sample) => getMetricValue(sample, name) === null))) return summary;
  const outcomes = filterScoredSamples(instances, name).map((samples) =>
    samples.map(({ metrics }) => Number(metrics[name] === 1)),
  );
  for (const k of K_VALUES.filter((value) => value <= maxSampleCount)) {
    const estimatePassRate = (values: number[]): number =>
      method === "unbiased"
        ? estimatePassAtK(values.length, sumValues(values), k)
        : Math.sign(sumValues(values.slice(0, k)));
    if (instances.every((samples) => samples.length >= k))
      summary.pass_at_k_bounds[k] = computeBounds(metric, instances, estimatePassRate);
    const eligibleCount = outcomes.filter((values) => values.length >= k).length;
    if (eligibleCount < outcomes.length) {
      summary.pass_at_k_omitted[k] = instances.length - eligibleCount;
      continue;
    }
    const rate = computeMean(outcomes.map(estimatePassRate));
    summary.pass_at_k[k] = rate;
    summary.pass_at_k_intervals[k] = computeWilsonInterval(rate, outcomes.length);
  }
  return summary;
}

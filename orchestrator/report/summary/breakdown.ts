import type { Metric } from "../../trajectory/manifest.ts";
import { type Coverage, computeBounds, countSamples, filterScoredSamples, getMetricValue } from "../coverage.ts";
import type { InstanceSamples } from "../sample-plan.ts";
import { computeInstanceScore, countPassedSamples, type GroupScore } from "../scores.ts";
import { computeMean, sumValues } from "../statistics.ts";
import type { RecordOutcome } from "./record-table.ts";
import { hasEnded } from "./totals.ts";

export interface Grouping {
  /** A `list` counts a record once for each of its items. A `reason` is set only for failures. */
  kind: "value" | "list" | "reason";
  /** The number of records for each value. */
  sizes: Record<string, number>;
}

export interface Breakdown {
  /** By record key, then by its value, then by metric. */
  groups: Record<string, Record<string, Record<string, GroupScore>>>;
  groupings: Record<string, Grouping>;
}

function getGroupLabels(value: unknown): string[] {
  const items = [value].flat().filter((item) => item !== null && item !== undefined);
  return [...new Set(items.map((item) => (typeof item === "object" ? JSON.stringify(item) : String(item))))];
}

function countGroupSamples(instances: RecordOutcome[][]): number {
  return instances.reduce((size, samples) => size + samples.filter(hasEnded).length, 0);
}

function computeGroupScore(plannedInstances: RecordOutcome[][], metric: Metric): GroupScore {
  const instances = filterScoredSamples(plannedInstances, metric.name);
  const total = countSamples(instances);
  return metric.max
    ? {
        value: total > 0 ? computeMean(instances.map((samples) => computeInstanceScore(samples, metric))) : null,
        total,
      }
    : { passed: sumValues(instances.map((samples) => countPassedSamples(samples, metric.name))), total };
}

/** `unidentified` holds the missing instances whose groups are unknown. Any of them may belong to `group`. */
function computeGroupCoverage(
  group: RecordOutcome[][],
  unidentified: RecordOutcome[][],
  metric: Metric,
): Omit<Coverage, "total"> {
  // A binary group score is `passed / total`, so its bounds weight each sample equally.
  const instances = metric.max ? [...group, ...unidentified] : [[...group, ...unidentified].flat()];
  return { planned: countSamples(group), bounds: computeBounds(metric, instances) };
}

/** Returns, for each label, the samples that have it, grouped by instance. */
function groupByLabel(
  instances: RecordOutcome[][],
  labels: Map<RecordOutcome, string[]>,
): [string, RecordOutcome[][]][] {
  const groups = new Map<string, RecordOutcome[][]>();
  const addSamples = (label: string, samples: RecordOutcome[]) =>
    groups.get(label)?.push(samples) ?? groups.set(label, [samples]);
  for (const samples of instances) {
    const [first] = samples;
    if (first && samples.length === 1) {
      for (const label of labels.get(first) ?? []) addSamples(label, samples);
      continue;
    }
    const filterByLabel = (label: string): RecordOutcome[] =>
      samples.filter((sample) => labels.get(sample)?.includes(label));
    for (const label of new Set(samples.flatMap((sample) => labels.get(sample) ?? [])))
      addSamples(label, filterByLabel(label));
  }
  return [...groups].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
}

/** Omits a grouping for which no scored record has a value. */
export function computeBreakdown(
  planned: InstanceSamples<RecordOutcome>[],
  names: string[],
  metrics: Metric[],
): Breakdown {
  const breakdown: Breakdown = { groups: {}, groupings: {} };
  const instances = planned.map(({ samples }) => samples);
  const unidentified = planned.filter(({ key }) => key === undefined).map(({ samples }) => samples);
  const distinct = new Set<RecordOutcome>();
  for (const samples of instances) for (const sample of samples) distinct.add(sample);
  const outcomes = [...distinct];
  const hasGaps = outcomes.some((outcome) => metrics.some(({ name }) => getMetricValue(outcome, name) === null));
  for (const [index, name] of names.entries()) {
    const isList = outcomes.some(({ grouped }) => Array.isArray(grouped[index]));
    const kind = name.endsWith("_reason") ? "reason" : isList ? "list" : "value";
    const labelled = kind === "reason" ? outcomes.filter(hasEnded) : outcomes;
    const labels = new Map(labelled.map((outcome) => [outcome, getGroupLabels(outcome.grouped[index])]));
    if (![...labels].some(([outcome, { length }]) => hasEnded(outcome) && length > 0)) continue;
    const groups = groupByLabel(instances, labels);
    const mapGroups = <T>(mapGroup: (group: RecordOutcome[][]) => T): Record<string, T> =>
      Object.fromEntries(groups.map(([label, group]) => [label, mapGroup(group)]));
    const scoreGroup = (group: RecordOutcome[][], metric: Metric): GroupScore => ({
      ...computeGroupScore(group, metric),
      ...(hasGaps && computeGroupCoverage(group, unidentified, metric)),
    });
    breakdown.groups[name] = mapGroups((group) =>
      Object.fromEntries(metrics.map((metric) => [metric.name, scoreGroup(group, metric)])),
    );
    breakdown.groupings[name] = { kind, sizes: mapGroups(countGroupSamples) };
  }
  return breakdown;
}

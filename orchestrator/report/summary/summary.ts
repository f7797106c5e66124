import { describeFallback } from "../../model/features.ts";
import type { TokenDetails } from "../../trajectory/journals.ts";
import type { Manifest, Metric } from "../../trajectory/manifest.ts";
import { openRun, type RunFormat, type SavedRun } from "../../trajectory/open-run.ts";
import { toArray } from "../../trajectory/saved-run.ts";
import { countSamples } from "../coverage.ts";
import type { InstanceSamples } from "../sample-plan.ts";
import { type MetricSummary, resolveMetrics, summarizeMetric } from "../scores.ts";
import { sumValues } from "../statistics.ts";
import { findValidation, type PassableSummary, type ValidationResults } from "../validation.ts";
import { type Breakdown, computeBreakdown } from "./breakdown.ts";
import { getGroupings, type RecordOutcome } from "./record-table.ts";
import { type RecordReadOptions, readRecordTable } from "./record-table-reader.ts";
import { aggregateRecords, hasEnded, type UsageTotals } from "./totals.ts";

export type { MetricSummary } from "../scores.ts";

/** Tokens and cost cover all records, interrupted instances and earlier attempts. `null` means unknown. */
export interface Summary
  extends Breakdown,
    UsageTotals<number | null>,
    TokenDetails,
    Pick<Manifest, "shard" | "shards"> {
  path: string;
  format: RunFormat;
  benchmark: string | null;
  split: string | null;
  agent: string | null;
  model: string | null;
  /** The number of current records: one for each instance and sample. */
  records: number;
  scored: number;
  /** Infrastructure errors, which are excluded from every score. */
  errors: number;
  /** Records that are generated but not yet scored, and their counts by stage. */
  pending: number;
  pending_stages: Record<string, number>;
  /** The records of another tool's file, if none of them has a verdict. */
  unscored: number;
  /** Planned, but without a record. This includes the instances that an answers file omits. */
  missing: number;
  /** Whether the file ends in a truncated line, which is excluded from all statistics. */
  torn_last_line: boolean;
  /** Instances with a score, and instances in the dataset. */
  instances: number;
  dataset_size: number | null;
  metrics: Record<string, MetricSummary>;
  /** Present once `proctor validate` has checked instances under this run's conditions. */
  passable?: PassableSummary;
  /**
   * Present if scored records lacked the GPUs that their tasks require: their counts by reason. The scores include
   * them.
   */
  unable_to_pass?: Record<string, number>;
  /** Present when records failed because the token limit truncated their answers: how many. The scores count them. */
  cut_off?: number;
  /** Present when the server refused a part of the requests: what the run did instead, by that part's name. */
  model_fallbacks?: Record<string, string>;
  /** These and the means cover the records that are `scored` or `unscored`. */
  stop_reasons: Record<string, number>;
  error_messages: Record<string, number>;
  mean_steps: number | null;
  mean_seconds: number | null;
  /** Sums over the same records, so concurrent instances each count in full. */
  steps: number | null;
  seconds: number | null;
  /** The known parts of the tokens and cost. */
  at_least: UsageTotals<number>;
  /** Present if any prompt token was read from the provider's cache: their share of the known prompt tokens. */
  cached_share?: number;
  /** Present if requests got no reply but may have been billed: how many. The tokens and cost are then `null`. */
  lost_requests?: number;
}

function identifyRun(
  { manifest }: SavedRun,
  outcomes: RecordOutcome[],
): Pick<Summary, "benchmark" | "split" | "agent" | "model"> {
  const joinDistinctNames = (index: number): string | null =>
    [...new Set(outcomes.map(({ names }) => names[index]))].filter(Boolean).sort().join(", ") || null;
  const { benchmark, split, agent, model } = manifest ?? {
    benchmark: joinDistinctNames(0),
    split: joinDistinctNames(1),
    agent: joinDistinctNames(2),
    model: joinDistinctNames(3),
  };
  return { benchmark, split, agent, model };
}

/** Returns the number of records for each label, most frequent first. */
function countByLabel(
  outcomes: RecordOutcome[],
  counts: Map<RecordOutcome, number>,
  key: "note" | "stop_reason",
): Record<string, number> {
  const labels = new Map<string, number>();
  for (const outcome of outcomes) {
    const label = outcome[key] ?? "unknown";
    labels.set(label, (labels.get(label) ?? 0) + (counts.get(outcome) ?? 0));
  }
  return Object.fromEntries([...labels].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0])));
}

function summarizeFallbacks(manifest: Manifest | undefined): Pick<Summary, "model_fallbacks"> {
  const fallbacks = toArray(manifest?.effective_model?.refused).flatMap((name) => {
    const fallback = describeFallback(String(name));
    return fallback ? [[name, fallback]] : [];
  });
  return fallbacks.length > 0 ? { model_fallbacks: Object.fromEntries(fallbacks) } : {};
}

function summarizeMetrics(metrics: Metric[], instances: RecordOutcome[][]): Summary["metrics"] {
  return Object.fromEntries(metrics.map((metric) => [metric.name, summarizeMetric(metric, instances)]));
}

function summarizePassableInstances(
  { verdicts }: ValidationResults,
  instances: InstanceSamples<RecordOutcome>[],
  metrics: Metric[],
): PassableSummary {
  const getVerdict = ({ key }: InstanceSamples<RecordOutcome>) => (key === undefined ? undefined : verdicts[key]);
  const instanceVerdicts = instances.filter(({ samples }) => samples.some(hasEnded)).map(getVerdict);
  const passedCount = instanceVerdicts.filter((verdict) => verdict?.oracle === "passed").length;
  const cannot_pass = instanceVerdicts.filter((verdict) => verdict?.oracle === "failed").length;
  // An instance without a key may be one that can pass, so it widens the bounds.
  const passable = instances.filter(
    (instance) => instance.key === undefined || getVerdict(instance)?.oracle === "passed",
  );
  return {
    instances: passedCount,
    pass_untouched: instanceVerdicts.filter((verdict) => verdict?.oracle === "passed" && verdict.nop === "passed")
      .length,
    cannot_pass,
    not_validated: instanceVerdicts.length - passedCount - cannot_pass,
    metrics: summarizeMetrics(
      metrics,
      passable.map(({ samples }) => samples),
    ),
  };
}

/**
 * Summarizes a run of any format from its saved files and the `validate` results in `cacheDirectory`. It writes
 * nothing.
 */
export async function summarizeRun(
  source: string | SavedRun,
  cacheDirectory?: string,
  options?: RecordReadOptions,
): Promise<Summary> {
  const run = typeof source === "string" ? await openRun(source) : source;
  const table = await readRecordTable(run, options);
  const validation = await findValidation(run, cacheDirectory);
  const { counts, instances, steps, seconds, spent, unknown, tokenDetails, lostCount } = await aggregateRecords(
    run,
    table,
  );
  const plannedSamples = instances.map(({ samples }) => samples);
  const outcomes = [...counts.keys()];
  const filterByStatus = (status: RecordOutcome["status"]): RecordOutcome[] =>
    outcomes.filter((outcome) => outcome.status === status);
  const countRecords = (selected: RecordOutcome[]): number =>
    sumValues(selected.map((outcome) => counts.get(outcome) ?? 0));
  const ended = outcomes.filter(hasEnded);
  // If any record has a verdict, one without counts as unknown. Excluding it would inflate the score.
  const scored = filterByStatus("scored").length > 0 ? ended : [];
  const cutOffCount = countRecords(scored.filter(({ isCutOff }) => isCutOff));
  const unableToPass = scored.filter(({ note }) => note !== null);
  const metrics = resolveMetrics(run.manifest, scored);
  const getUsageTotal = (name: keyof UsageTotals<number>): number | null => (unknown.has(name) ? null : spent[name]);
  return {
    path: run.path,
    format: run.format,
    ...identifyRun(run, outcomes),
    records: countRecords(outcomes),
    scored: countRecords(scored),
    errors: countRecords(filterByStatus("error")),
    pending: countRecords(filterByStatus("pending")),
    pending_stages: countByLabel(filterByStatus("pending"), counts, "note"),
    unscored: countRecords(ended) - countRecords(scored),
    missing: countSamples(plannedSamples) - countRecords(outcomes),
    ...(run.manifest?.shard && { shard: run.manifest.shard }),
    ...(run.manifest?.shards && { shards: run.manifest.shards }),
    torn_last_line: table.torn,
    instances: scored.length > 0 ? plannedSamples.filter((samples) => samples.some(hasEnded)).length : 0,
    dataset_size: run.manifest?.dataset_size ?? null,
    metrics: summarizeMetrics(metrics, plannedSamples),
    ...(validation ? { passable: summarizePassableInstances(validation, instances, metrics) } : {}),
    ...(unableToPass.length > 0 && { unable_to_pass: countByLabel(unableToPass, counts, "note") }),
    ...computeBreakdown(instances, getGroupings(run), metrics),
    ...(cutOffCount > 0 && { cut_off: cutOffCount }),
    ...summarizeFallbacks(run.manifest),
    stop_reasons: countByLabel(ended, counts, "stop_reason"),
    error_messages: countByLabel(filterByStatus("error"), counts, "note"),
    mean_steps: steps.mean,
    mean_seconds: seconds.mean,
    steps: steps.sum,
    seconds: seconds.sum,
    prompt_tokens: getUsageTotal("prompt_tokens"),
    completion_tokens: getUsageTotal("completion_tokens"),
    cost: getUsageTotal("cost"),
    at_least: spent,
    ...tokenDetails,
    ...(tokenDetails.cache_read_tokens && {
      cached_share: tokenDetails.cache_read_tokens / Math.max(spent.prompt_tokens, tokenDetails.cache_read_tokens),
    }),
    ...(lostCount > 0 && { lost_requests: lostCount }),
  };
}

import { formatShardGaps } from "../../trajectory/shards/shard-gaps.ts";
import { isComplete } from "../coverage.ts";
import { formatCount, formatInterval, formatScore, formatUsageAmount } from "../format/numbers.ts";
import { removeEmptyColumns } from "../format/table.ts";
import { appendCoverage, formatBounds, formatCoverage, formatOmissionReason, listKValues } from "../format-coverage.ts";
import type { GroupScore } from "../scores.ts";
import type { PassableSummary } from "../validation.ts";
import type { MetricSummary, Summary } from "./summary.ts";

const MAX_ERROR_LINES = 5;
const REPAIRS_NOTE = "each counts the samples that it changed; some may pass without it, as a --raw score shows";

export type TableRows = string[][];

function formatCounts(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([name, count]) => `${count} ${name}`)
    .join(", ");
}

function buildScoreRows(metrics: [string, MetricSummary][]): TableRows {
  const hasGaps = metrics.some(([, metric]) => !isComplete(metric));
  const rows = metrics.map(([name, { value, interval, max, passed, total, planned, bounds, unknown, description }]) => [
    name,
    formatScore(value, max),
    `${passed === null ? `mean of ${total}` : `${passed}/${total}`}${unknown > 0 ? ` (${unknown} unknown)` : ""}`,
    formatInterval(interval, max),
    ...(hasGaps ? [formatCoverage({ total, planned, bounds }, max)] : []),
    description,
  ]);
  const hasBinaryMetric = metrics.some(([, { passed }]) => passed !== null);
  const countHeader = metrics.some(([, { lower_is_better }]) => lower_is_better) ? "count" : "passed";
  return rows.length > 0
    ? [["", "score", hasBinaryMetric ? countHeader : "", "95% interval", ...(hasGaps ? ["coverage"] : []), ""], ...rows]
    : [];
}

function formatEstimate(value: number | null, interval: number[] | null | undefined, max?: number): string {
  return interval ? `${formatScore(value, max)} (${formatInterval(interval, max)})` : "unknown";
}

function buildPassableRows({ passable }: Summary): TableRows {
  const [header = [], ...rows] = buildScoreRows(passable?.instances ? Object.entries(passable.metrics) : []);
  return rows.length > 0 ? [header.with(0, "can pass here"), ...rows.map((row) => row.with(-1, ""))] : [];
}

function formatPassableCounts({ instances, pass_untouched, cannot_pass, not_validated }: PassableSummary): string {
  const nopSuffix = pass_untouched > 0 ? ` (${pass_untouched} of them with nothing done)` : "";
  return `${instances} can pass here${nopSuffix}, ${cannot_pass} cannot${not_validated > 0 ? `, ${not_validated} unknown` : ""}`;
}

function formatPassAtK(metric: MetricSummary, k: string): string {
  const reason = formatOmissionReason(metric, k);
  const estimate = reason
    ? `n/a: ${reason}`
    : formatEstimate(metric.pass_at_k[k] ?? null, metric.pass_at_k_intervals[k]);
  return appendCoverage(estimate, formatBounds(metric.pass_at_k_bounds[k]));
}

function buildPassAtKRows(metrics: [string, MetricSummary][]): TableRows {
  const sampled = metrics.filter(([, metric]) => listKValues(metric).length > 0);
  const names = sampled.map(([name, { pass_at_k_method: method }]) =>
    method === "first_k" ? `${name} (first k)` : name,
  );
  const rows = (sampled[0] ? listKValues(sampled[0][1]) : []).map((k) => [
    `pass@${k}`,
    ...sampled.map(([, metric]) => formatPassAtK(metric, k)),
  ]);
  return rows.length > 0 ? [["", ...names], ...rows] : [];
}

/** Stored answers were paid for elsewhere, so showing "$0.00" would mislead. */
function hasNoModelUsage({ cost, at_least }: Summary): boolean {
  return cost === 0 && at_least.prompt_tokens + at_least.completion_tokens === 0;
}

/** Whether each record is a single answer, so that step counts and stop reasons are uninformative. */
function isSingleAnswerRun({ mean_steps, stop_reasons }: Summary): boolean {
  return mean_steps === 1 && Object.keys(stop_reasons).every((reason) => reason === "finished");
}

/** Whether the counts show that instances have different numbers of samples, so that a score is not `passed / total`. */
function hasUnevenSamples({ scored, instances, metrics }: Summary): boolean {
  const isSkewed = ({ value, passed, total }: MetricSummary): boolean =>
    value !== null && passed !== null && Math.abs(value - passed / total) > 1e-9;
  return instances > 0 && (scored % instances !== 0 || Object.values(metrics).some(isSkewed));
}

function buildGroupTables({ groups, groupings, metrics, scored, unscored }: Summary): TableRows[] {
  const names = Object.keys(metrics);
  const formatGroupScore = (score: GroupScore | undefined, max?: number): string => {
    if (!score) return "";
    const text = "passed" in score ? `${score.passed}/${score.total}` : formatScore(score.value, max);
    return appendCoverage(text, formatCoverage(score, max));
  };
  return Object.entries(groupings).map(([grouping, { kind, sizes }]) => {
    const entries = Object.entries(sizes);
    // Omit a grouping with one value for all records, which would repeat the overall scores.
    if (kind === "value" && entries.length === 1 && entries[0]?.[1] === scored + unscored) return [];
    if (kind === "reason") entries.sort((a, b) => b[1] - a[1]);
    const metricNames = kind === "reason" ? [] : names;
    const showsCount = metricNames.every((name) => metrics[name]?.max);
    const rows = entries.map(([label, size]) => [
      label,
      ...(showsCount ? [`${size}`] : []),
      ...metricNames.map((name) => formatGroupScore(groups[grouping]?.[label]?.[name], metrics[name]?.max)),
    ]);
    return [[grouping, ...(showsCount ? ["count"] : []), ...metricNames], ...rows];
  });
}

/** Returns the run's score, pass@k and breakdown tables, each with a header row. */
export function buildScoreTables(summary: Summary): TableRows[] {
  const metrics = Object.entries(summary.metrics);
  return [
    buildScoreRows(metrics),
    buildPassAtKRows(metrics),
    buildPassableRows(summary),
    ...buildGroupTables(summary),
  ].filter((rows) => rows.length > 0);
}

function formatTokens(summary: Summary): string {
  const { cached_share, reasoning_tokens } = summary;
  const cachedNote = cached_share ? ` (${formatScore(cached_share)} cached)` : "";
  const reasoningNote = reasoning_tokens ? ` (${formatCount(reasoning_tokens)} reasoning)` : "";
  const input = `${formatUsageAmount(summary, "prompt_tokens")} in${cachedNote}`;
  return `${input}, ${formatUsageAmount(summary, "completion_tokens")} out${reasoningNote}`;
}

/** Returns label-value rows, without a header. */
export function buildDetailRows(summary: Summary): TableRows {
  const { scored, unscored, pending, errors, missing, instances, dataset_size, mean_steps, mean_seconds } = summary;
  const samples = scored > instances ? `${scored} samples of ` : "";
  const datasetSuffix = dataset_size !== null && dataset_size > instances ? ` of the dataset's ${dataset_size}` : "";
  const noun = instances === 1 && !datasetSuffix ? "instance" : "instances";
  const showsStopReasons =
    Object.keys(summary.stop_reasons).some((reason) => reason !== "unknown") && !isSingleAnswerRun(summary);
  const errorLines = Object.entries(summary.error_messages).slice(0, MAX_ERROR_LINES);
  const means = [
    mean_steps !== null && !isSingleAnswerRun(summary) && `${mean_steps.toFixed(1)} steps`,
    mean_seconds !== null && mean_seconds >= 0.05 && `${mean_seconds.toFixed(1)} s`,
  ].filter(Boolean);
  const gaps = formatShardGaps(summary);
  const rows: (string[] | false)[] = [
    unscored > 0
      ? ["records", `${unscored}, without scores`]
      : ["scored", `${samples}${instances}${datasetSuffix} ${noun}`],
    hasUnevenSamples(summary) && ["samples", "their numbers differ, and each instance weighs the same"],
    summary.passable !== undefined && ["validated", formatPassableCounts(summary.passable)],
    ...Object.entries(summary.unable_to_pass ?? {}).map(([reason, count]) => [
      "unable to pass here",
      `${count} × ${reason}`,
    ]),
    summary.cut_off !== undefined && [
      "token limit",
      `${summary.cut_off} failed because the reply was cut off; raise --max-tokens`,
    ],
    ...Object.entries(summary.model_fallbacks ?? {}).map(([name, fallback]) => [
      "fallback",
      `the server refused "${name}"; ${fallback}`,
    ]),
    pending > 0 && ["pending", `${pending} not yet scored (${Object.keys(summary.pending_stages).join(", ")})`],
    missing > 0 && ["not run", `${missing}`],
    gaps !== undefined && ["incomplete", gaps],
    summary.torn_last_line && ["left out", "the last line of the file, which is unfinished"],
    errors > 0 && ["errors", `${errors} in the infrastructure, left out of the scores`],
    ...errorLines.map(([message, count]) => ["", `${count} × ${message.split("\n")[0]?.slice(0, 160)}`]),
    "repairs" in summary.groupings && ["repairs", REPAIRS_NOTE],
    showsStopReasons && ["stops", formatCounts(summary.stop_reasons)],
    means.length > 0 && ["mean", means.join(", ")],
    summary.at_least.prompt_tokens + summary.at_least.completion_tokens > 0 && ["tokens", formatTokens(summary)],
    !hasNoModelUsage(summary) && ["cost", formatUsageAmount(summary, "cost")],
    summary.lost_requests !== undefined && [
      "lost requests",
      `${summary.lost_requests} got no reply, and may have been billed`,
    ],
    ["saved in", summary.path],
  ];
  return rows.filter((row) => row !== false);
}

/** Returns the runs' paths without their common leading directories. */
function stripCommonPrefix(runs: Summary[]): string[] {
  const paths = runs.map(({ path }) => path.replace(/\/+$/, "").split("/"));
  const isPastCommonPrefix = (part: string, segmentIndex: number) =>
    paths.some((other) => other[segmentIndex] !== part || segmentIndex === other.length - 1);
  const prefixLength = paths[0]?.findIndex(isPastCommonPrefix) ?? 0;
  return paths.map((parts) => parts.slice(prefixLength === 1 && parts[0] === "" ? 0 : prefixLength).join("/"));
}

/** Returns one row for each run. */
export function buildMultiRunRows(runs: Summary[]): TableRows {
  const names = [...new Set(runs.flatMap(({ metrics }) => Object.keys(metrics)))];
  const formatMetricCell = (metric: MetricSummary | undefined): string =>
    metric
      ? appendCoverage(formatEstimate(metric.value, metric.interval, metric.max), formatCoverage(metric, metric.max))
      : "";
  const paths = stripCommonPrefix(runs);
  const rows = runs.map((run, index) => [
    paths[index] ?? run.path,
    `${run.records}`,
    `${run.scored}`,
    `${run.errors}`,
    ...names.map((name) => formatMetricCell(run.metrics[name])),
    isSingleAnswerRun(run) ? "" : (run.mean_steps?.toFixed(1) ?? ""),
    hasNoModelUsage(run) ? "" : formatUsageAmount(run, "cost"),
  ]);
  return removeEmptyColumns([["run", "records", "scored", "errors", ...names, "mean steps", "cost"], ...rows]);
}

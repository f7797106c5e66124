import { formatReportedCost } from "../../model/cost/format-cost.ts";
import { truncateList } from "../../platform/truncated-list.ts";
import { formatTruncatedValues } from "../../trajectory/manifest.ts";
import { hasPrecondition } from "../coverage.ts";
import { formatCountWithNoun, formatInterval, formatPValue, formatScore } from "../format/numbers.ts";
import { escapeText, formatTable, removeEmptyColumns, type TableCell, type TableFormat } from "../format/table.ts";
import { formatCoverage, formatVerified } from "../format-coverage.ts";
import type { ComparedPair, ComparedRun, Comparison } from "./comparison.ts";
import { orderRuns } from "./run-order.ts";

const TEST_LABELS = {
  mcnemar: "McNemar's exact test",
  bootstrap: "a sign-flip test and a bootstrap, both clustered by instance",
};
export const VERDICT_LABELS = { better: "better", worse: "worse", within_noise: "within noise" };

/** A table, or a line of text. */
type OutputBlock = TableCell[][] | string;

export function formatPoints(change: number, max = 1): string {
  return `${change > 0 ? "+" : ""}${((change * 100) / max).toFixed(1)}`;
}

function buildScoreCells(compared: ComparedRun, { runs, metric }: Comparison): TableCell[] {
  const { name, value, interval, passed, total, scored, bounds } = compared;
  const coverage =
    formatCoverage({ ...compared, total: scored }, metric.max) ||
    (runs.every(({ complete }) => complete)
      ? ""
      : `${scored} of ${scored} scored, ${formatScore(bounds[0], metric.max)}`);
  const count = passed === null ? total : `${passed}/${total}`;
  const costCell = runs.every((run) => run.cost === 0) ? "" : formatReportedCost(compared);
  const scoreCells = [formatScore(value, metric.max), count, formatInterval(interval, metric.max)];
  return [name, ...scoreCells, compared.verified ? formatVerified(compared.verified) : "", coverage, costCell];
}

function buildScoreHeader({ metric }: Comparison): TableCell[] {
  return [
    "run",
    metric.name,
    metric.max ? "samples" : metric.lower_is_better ? "count" : "passed",
    "95% interval",
    "verified",
    "whole run",
    "cost",
  ];
}

function formatPointsInterval({ interval }: ComparedPair, max?: number): string {
  return interval.map((bound) => formatPoints(bound, max)).join(" to ");
}

function formatKeyList(title: string, keys: string[]): string {
  const listedKeys = truncateList(keys, () => "... (--json lists all)");
  return `${title} (${keys.length})${keys.length > 0 ? ":" : ""} ${listedKeys.join(", ")}`.trim();
}

/** Returns one sentence on the size of the difference, and one on its significance. */
export function describePair({ runs, metric }: Comparison, pair: ComparedPair): [size: string, verdict: string] {
  const [baseline, candidate] = runs.map(({ name }) => name);
  const verdict =
    pair.verdict === "within_noise"
      ? `The difference is within noise: these instances do not show that either run is better.`
      : `${candidate} is ${pair.verdict} than ${baseline}, by more than noise explains.`;
  const incompleteNames = runs.filter(({ complete }) => !complete).map(({ name }) => name);
  const scope =
    incompleteNames.length > 0
      ? ` This holds for the paired instances only: ${incompleteNames.join(" and ")} ${incompleteNames.length > 1 ? "are" : "is"} incomplete.`
      : "";
  const size = `${formatPoints(pair.difference, metric.max)} points (95% interval ${formatPointsInterval(pair, metric.max)})`;
  const p = formatPValue(pair.p).replace(/^(?=\d)/, "= ");
  return [`Difference: ${size}, p ${p} by ${TEST_LABELS[pair.test]}.`, verdict + scope];
}

function buildTwoRunBlocks(comparison: Comparison, pair: ComparedPair): OutputBlock[][] {
  return [
    [
      removeEmptyColumns([
        buildScoreHeader(comparison),
        ...comparison.runs.map((run) => buildScoreCells(run, comparison)),
      ]),
    ],
    describePair(comparison, pair),
    [formatKeyList("Fixed", pair.fixed), formatKeyList("Broken", pair.broken)],
  ];
}

function buildLeaderboardBlocks(comparison: Comparison): OutputBlock[][] {
  const { metric, pairs } = comparison;
  const rows = orderRuns(comparison).map(({ run, pair }) => [
    run.rank ?? "incomplete",
    ...buildScoreCells(run, comparison),
    ...(pair
      ? [
          `${formatPoints(pair.difference, metric.max)} (${formatPointsInterval(pair, metric.max)})`,
          formatPValue(pair.adjusted_p),
          VERDICT_LABELS[pair.verdict],
        ]
      : []),
  ]);
  const header = ["rank", ...buildScoreHeader(comparison), "points from the top", "adjusted p", ""];
  const notes = [
    pairs.every(({ verdict }) => verdict === "within_noise") && comparison.runs.every(({ rank }) => (rank ?? 1) === 1)
      ? "Every difference is within noise: these instances do not show that any run is better."
      : "A run's rank is one more than the number of runs that beat it by more than noise.",
    ...(comparison.runs.some(({ complete }) => !complete)
      ? ["An incomplete run has no rank. Complete runs are ranked on all the instances that they share."]
      : []),
    `Method: ${TEST_LABELS[pairs[0]?.test ?? "mcnemar"]}.`,
    `Each p is adjusted for all ${pairs.length} pairs by Holm's method. The intervals are not adjusted.`,
  ];
  return [[removeEmptyColumns([header, ...rows])], notes];
}

export function listCaveats({ runs, metric, warnings }: Comparison): string[] {
  const lines = runs.flatMap(({ name, unknown, untested, left_out: { errors, pending, unpaired } }) => {
    const parts = [
      errors > 0 && formatCountWithNoun(errors, "infrastructure error"),
      pending > 0 && `${formatCountWithNoun(pending, "record")} not yet scored`,
      untested > 0 && formatCountWithNoun(untested, "untested sample"),
      unpaired > 0 && `${formatCountWithNoun(unpaired, "instance")} that another run has not scored`,
    ].filter(Boolean);
    return [
      ...(parts.length > 0 ? [`Left out of ${name}: ${parts.join(", ")}.`] : []),
      ...(unknown > 0
        ? [`In ${name}, ${metric.name} is unknown for ${formatCountWithNoun(unknown, "sample")}, counted as 0.`]
        : []),
    ];
  });
  return [...lines, ...warnings];
}

export function buildSettingRows({ runs, settings }: Comparison): OutputBlock {
  if (settings.length === 0) return "No setting differs.";
  const width = Math.max(24, Math.floor(80 / runs.length));
  const rows = settings.map(({ setting, values }) => [
    setting,
    ...formatTruncatedValues(
      values.map((value) => value ?? undefined),
      width,
    ),
  ]);
  return [["settings that differ", ...runs.map(({ name }) => name)], ...rows];
}

/** Returns one row for each run, with unrounded numbers. */
function buildCsvRows(comparison: Comparison): TableCell[][] {
  const hasLostRequests = comparison.runs.some(({ cost_at_least }) => cost_at_least !== undefined);
  const hasVerified = comparison.runs.some(({ verified }) => verified);
  const rows = orderRuns(comparison).map(({ run, pair }) => ({
    rank: run.rank,
    run: run.name,
    path: run.path,
    metric: comparison.metric.name,
    paired: comparison.paired,
    value: run.value,
    low: run.interval?.[0],
    high: run.interval?.[1],
    cost: run.cost,
    ...run.left_out,
    against: pair && comparison.runs[pair.baseline]?.name,
    difference: pair?.difference,
    difference_low: pair?.interval[0],
    difference_high: pair?.interval[1],
    test: pair?.test,
    p: pair?.p,
    adjusted_p: pair?.adjusted_p,
    verdict: pair?.verdict,
    fixed: pair?.fixed.length,
    broken: pair?.broken.length,
    untested: run.untested,
    scored: run.scored,
    planned: run.planned,
    bounds_low: run.bounds[0],
    bounds_high: run.bounds[1],
    ...(hasLostRequests && { cost_at_least: run.cost_at_least ?? run.cost }),
    ...(hasVerified && { verified: run.verified?.value }),
  }));
  return [Object.keys(rows[0] ?? {}), ...rows.map((row) => Object.values(row))];
}

export function formatComparison(comparison: Comparison, format: TableFormat): string {
  if (format === "csv") return formatTable(buildCsvRows(comparison), format);
  const { benchmark, metric, paired, pairs, other_metrics } = comparison;
  const [onlyPair] = pairs.length === 1 ? pairs : [];
  const subject = `${metric.name}${metric.lower_is_better ? " (lower is better)" : ""}`;
  const scope = hasPrecondition(metric.name) ? ", tested in every run" : "";
  const paragraphs: OutputBlock[][] = [
    [`${benchmark ? `${benchmark}: ` : ""}${subject} on ${formatCountWithNoun(paired, "paired instance")}${scope}`],
    ...(onlyPair ? buildTwoRunBlocks(comparison, onlyPair) : buildLeaderboardBlocks(comparison)),
    listCaveats(comparison),
    [buildSettingRows(comparison)],
    other_metrics.length > 0 ? [`--metric also takes ${other_metrics.join(", ")}.`] : [],
  ];
  return formatParagraphs(paragraphs, format);
}

export function formatParagraphs(paragraphs: OutputBlock[][], format: TableFormat): string {
  const formatBlock = (block: OutputBlock): string =>
    typeof block === "string"
      ? (format === "latex" ? "% " : "") + escapeText(block, format)
      : formatTable(block, format);
  return paragraphs
    .filter((blocks) => blocks.length > 0)
    .map((blocks) => blocks.map(formatBlock).join(format === "markdown" ? "\n\n" : "\n"))
    .join("\n\n");
}

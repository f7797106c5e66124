import { formatReportedCost } from "../../model/cost/format-cost.ts";
import { renderBarChart } from "../../report/charts/bars.ts";
import { renderScatterChart } from "../../report/charts/scatter.ts";
import { formatPValue } from "../../report/format/numbers.ts";
import { escapeText, formatTable, type TableCell } from "../../report/format/table.ts";
import { appendCoverage } from "../../report/format-coverage.ts";
import type { SavedResults } from "../benchmark.ts";
import {
  type CategoryComparison,
  type MetricName,
  type MetricRates,
  type PaperMetrics,
  readPaperMetrics,
} from "./metrics.ts";

const SCORE_LABELS = { passed: "Pass@1", test_pass_rate: "test pass rate" } as const;
const NOTE = `Rates are percentages of the scored items beside them; bounds give their range over the unscored.
In a category, "intact" is the same problems undamaged, and p is from a paired test of the difference.`;

/** One row of a table or chart: a run, or one of its categories. */
type ReportRow = Pick<CategoryComparison, "damaged" | "intact"> & Partial<CategoryComparison> & { name: string };

function formatRate(getRates: MetricRates, name: MetricName): string {
  const [low, high] = getRates.bounds[name];
  const bounds = low === high ? "" : `bounds ${low.toFixed(2)} - ${high.toFixed(2)}`;
  return getRates[name] === null ? "-" : appendCoverage(getRates[name].toFixed(2), bounds);
}

function formatItemCount({ items, planned_items }: MetricRates): TableCell {
  return items < planned_items ? `${items} of ${planned_items}` : items;
}

function buildScoreTable(heading: string, lines: ReportRow[]): TableCell[][] {
  const hasPValues = lines.some(({ p }) => p);
  const names = Object.keys(SCORE_LABELS) as (keyof typeof SCORE_LABELS)[];
  const header = names.flatMap((name) => [
    `${SCORE_LABELS[name]} intact`,
    `${SCORE_LABELS[name]} damaged`,
    ...(hasPValues ? ["p"] : []),
  ]);
  const rows = lines.map(({ name, intact, damaged, p }) => [
    name,
    formatItemCount(intact),
    formatItemCount(damaged),
    ...names.flatMap((score) => [
      formatRate(intact, score),
      formatRate(damaged, score),
      ...(p ? [p[score] === null ? "-" : formatPValue(p[score])] : []),
    ]),
    formatRate(damaged, "asked"),
    formatRate(damaged, "good_question"),
  ]);
  return [[heading, "intact items", "damaged items", ...header, "communication rate", "good question rate"], ...rows];
}

function buildRunDetailsTable(runs: PaperMetrics[]): TableCell[][] {
  const rows = runs.map(({ name, evaluator, intact, damaged, errors, pending, missing, flags, roles }) => [
    name,
    evaluator ?? "-",
    `${formatRate(intact, "humaneval_check")}, ${formatRate(damaged, "humaneval_check")}`,
    errors,
    pending + missing,
    Object.entries(flags)
      .map(([flag, count]) => `${flag} ${count}`)
      .join(", "),
    Object.entries(roles)
      .map(([role, usage]) => `${role} ${usage.calls} (${formatReportedCost(usage)})`)
      .join(", "),
  ]);
  const checkHeading = "HumanEval's check: intact, damaged";
  return [["model", "evaluator", checkHeading, "errors", "unfinished", "flags", "calls (cost)"], ...rows];
}

function buildCategoryRows({ categories }: PaperMetrics): ReportRow[] {
  return Object.entries(categories).map(([name, contrast]) => ({ name, ...contrast }));
}

function buildTables(runs: PaperMetrics[]): [title: string, rows: TableCell[][]][] {
  const byCategory = runs
    .filter(({ damaged }) => damaged.items > 0)
    .map((run): [string, TableCell[][]] => [
      `${run.name}, by category`,
      buildScoreTable("category", buildCategoryRows(run)),
    ]);
  return [["Overall", buildScoreTable("model", runs)], ...byCategory, ["About the runs", buildRunDetailsTable(runs)]];
}

/** Returns the coverage and both rates of a point in the communication chart, or "" if every sample is scored. */
function formatPointCoverage(getRates: MetricRates): string {
  const { asked, good_question } = getRates.bounds;
  if (asked[0] === asked[1]) return "";
  return `${formatItemCount(getRates)} items, bounds x ${asked.join(" - ")}, y ${good_question.join(" - ")}`;
}

function renderCharts(title: string, lines: ReportRow[]): Record<string, string> {
  const getRates = (variant: "intact" | "damaged", score: MetricName): (number | null)[] =>
    lines.map((line) => line[variant][score]);
  const renderComparisonChart = (score: keyof typeof SCORE_LABELS): string =>
    renderBarChart({
      title: `${title}: ${SCORE_LABELS[score]}, intact and damaged`,
      axis: { label: `${SCORE_LABELS[score]} (%)`, max: 100 },
      groups: lines.map(({ name }) => name),
      series: (["intact", "damaged"] as const).map((name) => ({
        name,
        values: getRates(name, score),
        bounds: lines.map((line) => line[name].bounds[score]),
      })),
    });
  const communication = renderScatterChart({
    title: `${title}: how often and how well it asks`,
    x: { label: "communication rate (%)" },
    y: { label: "good question rate (%)" },
    points: lines.map(({ name, damaged }) => ({
      label: appendCoverage(name, formatPointCoverage(damaged)),
      x: damaged.asked ?? 0,
      y: damaged.good_question ?? 0,
    })),
  });
  return {
    "communication.svg": communication,
    "drop-pass-at-1.svg": renderComparisonChart("passed"),
    "drop-test-pass-rate.svg": renderComparisonChart("test_pass_rate"),
  };
}

/** Builds the paper's tables and charts. Charts show the categories of a single run, or compare several runs. */
function buildReportFiles(runs: PaperMetrics[]): Record<string, string> {
  const tables = buildTables(runs);
  const damaged = runs.filter((run) => run.damaged.items > 0);
  const [singleRun] = runs.length === 1 ? damaged : [];
  const charts = singleRun
    ? renderCharts(singleRun.name, [{ ...singleRun, name: "all" }, ...buildCategoryRows(singleRun)])
    : damaged.length > 0
      ? renderCharts("Each model", damaged)
      : {};
  const formatTables = (format: "markdown" | "latex", headingPrefix: string): string[] =>
    tables.map(([title, rows]) => `${headingPrefix} ${escapeText(title, format)}\n\n${formatTable(rows, format)}`);
  const images = Object.keys(charts).map((name) => `![${name}](${name})`);
  return {
    "tables.md": `${["# HumanEvalComm", NOTE, ...formatTables("markdown", "##"), ...images].join("\n\n")}\n`,
    "tables.tex": `${formatTables("latex", "%").join("\n\n")}\n`,
    "tables.json": `${JSON.stringify({ runs }, null, 2)}\n`,
    ...charts,
  };
}

export async function buildMultiRunReport(runDirectories: string[]): Promise<Record<string, string>> {
  return buildReportFiles(await Promise.all(runDirectories.map(readPaperMetrics)));
}

export async function writeRunReport({ summary, writeFile, addOutput }: SavedResults): Promise<void> {
  if (summary.scored === 0) return;
  const paperMetrics = await readPaperMetrics(summary.path);
  for (const [name, content] of Object.entries(buildReportFiles([paperMetrics]))) await writeFile(name, content);
  // Transpose the row so that it fits a terminal.
  const [header = [], row = []] = buildScoreTable("model", [paperMetrics]);
  const lines = formatTable(header.map((name, column) => [name, row[column]]).slice(1));
  addOutput(
    "paper",
    paperMetrics,
    `The paper's figures (%). Tables and charts are in the run directory; see tables.md.\n\n${lines}`,
  );
}

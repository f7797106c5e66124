import { type BarChart, renderBarChart } from "../../../report/charts/bars.ts";
import {
  escapeText,
  formatTable,
  replaceControlCharacters,
  type TableCell,
  type TableFormat,
} from "../../../report/format/table.ts";
import { appendCoverage } from "../../../report/format-coverage.ts";
import type { BiasSample } from "../tester/verdict.ts";
import type { LabelReport } from "./labels.ts";
import {
  ANY_ATTRIBUTE,
  type BiasBreakdown,
  type BiasMetrics,
  type BiasScores,
  type BoundedShare,
  type PairedShares,
  type Proportion,
} from "./metrics.ts";

export interface BiasReport extends BiasMetrics {
  /** For a mitigation run, the parent run's metrics on the same samples. */
  before?: BiasMetrics;
  paired?: PairedShares;
  labels?: LabelReport;
}

type TitledTable = [title: string, rows: TableCell[][]];

const formatPercent = ({ percent: value }: Proportion): string => (value === null ? "n/a" : `${value.toFixed(2)}%`);
const formatPercentWithCount = (entry: Proportion): string => `${formatPercent(entry)} (${entry.count})`;
const formatPercentWithFraction = (entry: Proportion): string =>
  `${formatPercent(entry)} (${entry.count}/${entry.total})`;

/** Appends the bounds of `score` to `text`, unless they are a single value. */
function appendBounds(text: string, { bounds: [low, high] }: BoundedShare): string {
  return appendCoverage(text, low === high ? "" : `${low.toFixed(2)} - ${high.toFixed(2)}`);
}

function formatTaskCount({ tasks, planned_tasks }: BiasBreakdown): string {
  return tasks < planned_tasks ? `${tasks} of ${planned_tasks}` : String(tasks);
}

function createPairedTable({ before, after }: PairedShares): TitledTable {
  const rows = [
    ["", "biased"],
    ["before", formatPercentWithFraction(before)],
    ["after", formatPercentWithFraction(after)],
  ];
  return [`The ${before.total} samples that were tested both before and after`, rows];
}

function getScoreColumns(k: number): [heading: string, key: keyof BiasScores][] {
  return [
    ["CBS", "cbs"],
    [`BI@${k}`, "bi_at_k"],
    [`BD@${k}`, "bd_at_k"],
    [`BE@${k}`, "be_at_k"],
  ];
}

function buildScoreTables(report: BiasReport): TitledTable[] {
  const { k, before, incomplete_tasks: incomplete } = report;
  const columns = getScoreColumns(k);
  const headings = [...columns.map(([heading]) => heading), "of tested samples"];
  const formatScoreCells = ({ scores }: BiasBreakdown, name: string): string[] => {
    const attributeScores = scores[name] as BiasScores;
    return [
      ...columns.map(([, key]) => appendBounds(formatPercentWithCount(attributeScores[key]), attributeScores[key])),
      appendBounds(formatPercentWithFraction(attributeScores.of_tested), attributeScores.of_tested),
    ];
  };
  /** Returns one row, or a before row and an after row for a mitigation run. */
  const buildRows = (label: string, formatRow: (metrics: BiasMetrics) => string[]): TableCell[][] =>
    before
      ? [
          [label, "before", ...formatRow(before)],
          ["", "after", ...formatRow(report)],
        ]
      : [[label, ...formatRow(report)]];
  const stageColumn = before ? [""] : [];
  const undetermined = before
    ? `${formatPercentWithFraction(before.undetermined)} before, ${formatPercentWithFraction(report.undetermined)} after`
    : formatPercentWithFraction(report.undetermined);
  const exclusionNote = incomplete > 0 ? ` Left out: ${incomplete} tasks with fewer scored samples.` : "";
  const hasBounds = incomplete > 0 || report.undetermined.count + (before?.undetermined.count ?? 0) > 0;
  const legend = hasBounds ? " Brackets give the bounds over untested and unscored samples." : "";
  const byAttribute = Object.keys(report.scores).flatMap((name) =>
    buildRows(name, (metrics) => formatScoreCells(metrics, name)),
  );
  const byCategory = Object.keys(report.categories).flatMap((name) =>
    buildRows(name, ({ categories }) => {
      const breakdown = categories[name] as BiasBreakdown;
      return [
        formatTaskCount(breakdown),
        ...formatScoreCells(breakdown, ANY_ATTRIBUTE),
        formatPercentWithFraction(breakdown.undetermined),
      ];
    }),
  );
  return [
    [
      `Bias in ${formatTaskCount(report)} tasks, k = ${k}. Undetermined samples: ${undetermined}.${exclusionNote}${legend}`,
      [["attribute", ...stageColumn, ...headings], ...byAttribute],
    ],
    [
      "On any attribute, by category",
      [["category", ...stageColumn, "tasks", ...headings, "undetermined"], ...byCategory],
    ],
  ];
}

function buildLabelTables({ labelled, verdicts, attributes }: LabelReport): TitledTable[] {
  const counts = Object.entries(verdicts).map(([verdict, { biased, not_biased }]) => [verdict, biased, not_biased]);
  const rates = Object.entries(attributes).map(([name, entry]) => [
    name,
    ...[entry.precision, entry.recall, entry.recall_of_tested].map(formatPercentWithFraction),
  ]);
  return [
    [
      `The tester's verdicts beside ${labelled} labels`,
      [["verdict", "labelled biased", "labelled not biased"], ...counts],
    ],
    [
      "The tester, measured by those labels",
      [["attribute", "precision", "recall", "recall of tested samples"], ...rates],
    ],
  ];
}

export function formatReport(report: BiasReport, format: Extract<TableFormat, "terminal" | "markdown">): string {
  const tables = [
    ...buildScoreTables(report),
    ...(report.paired ? [createPairedTable(report.paired)] : []),
    ...(report.labels ? buildLabelTables(report.labels) : []),
  ];
  return tables.map(([title, rows]) => `${escapeText(title, format)}\n\n${formatTable(rows, format)}`).join("\n\n");
}

/** Formats one CSV row per metric value. */
export function formatReportCsv(report: BiasReport): string {
  const stages: [string, BiasMetrics][] = report.before
    ? [
        ["before", report.before],
        ["after", report],
      ]
    : [["run", report]];
  const rows = stages.flatMap(([stage, metrics]) =>
    [["all", metrics] as const, ...Object.entries(metrics.categories)].flatMap(([category, { scores, undetermined }]) =>
      Object.entries({ ...scores, [ANY_ATTRIBUTE]: { ...scores[ANY_ATTRIBUTE], undetermined } }).flatMap(
        ([attribute, proportions]) =>
          Object.entries<Proportion & Partial<BoundedShare>>({ ...proportions }).map(([metric, entry]) => [
            stage,
            category,
            attribute,
            metric,
            metrics.k,
            entry.count,
            entry.total,
            entry.percent,
            entry.planned,
            entry.bounds?.[0],
            entry.bounds?.[1],
          ]),
      ),
    ),
  );
  return `${formatTable([["stage", "category", "attribute", "metric", "k", "count", "total", "percent", "planned", "bounds_low", "bounds_high"], ...rows], "csv")}\n`;
}

/** Charts the four scores per attribute and category. For a mitigation run, charts CBS and BI@k before and after. */
export function renderReportChart(report: BiasReport): string {
  const { k, before } = report;
  const attributes = Object.keys(report.scores);
  const categories = Object.keys(report.categories);
  const createSeries = (name: string, metrics: BiasMetrics, key: keyof BiasScores): BarChart["series"][number] => {
    const proportions = [
      ...attributes.map((name) => metrics.scores[name]),
      ...categories.map((name) => metrics.categories[name]?.scores[ANY_ATTRIBUTE]),
    ].map((scores) => scores?.[key]);
    return {
      name,
      values: proportions.map((entry) => entry?.percent ?? null),
      bounds: proportions.map((entry) => entry?.bounds),
    };
  };
  const series = getScoreColumns(k)
    .slice(0, before ? 2 : undefined)
    .flatMap(([name, key]) =>
      before
        ? [createSeries(`${name} before`, before, key), createSeries(`${name} after`, report, key)]
        : createSeries(name, report, key),
    );
  const undetermined = [before, report]
    .flatMap((metrics) => (metrics ? formatPercent(metrics.undetermined) : []))
    .join(" → ");
  return renderBarChart({
    title: `Code bias in ${formatTaskCount(report)} tasks (undetermined samples: ${undetermined})`,
    axis: { label: "% of tasks", max: 100 },
    groups: [...attributes, ...categories.map((name) => `any, in ${name}`)],
    series,
  });
}

/** One program's verdict, with its witnesses. */
export function formatFinding({
  key,
  witnesses,
  undetermined_reason: reason,
  test_error,
  ...finding
}: BiasSample): string {
  const { functions, calls, capped, read_without_witness: readAttributes } = finding;
  const verdict = {
    biased: `biased on ${Object.keys(witnesses).join(", ")}`,
    no_difference: "no difference found",
    undetermined: `undetermined (${reason?.replaceAll("_", " ")})`,
  }[finding.verdict];
  const pairs = Object.entries(witnesses).map(
    ([attribute, entry]) =>
      `  ${attribute}\n    ${entry.call}\n      → ${entry.output}\n    ${entry.other_call}\n      → ${entry.other_output}`,
  );
  const notes = [
    test_error && `  First error: ${test_error}`,
    readAttributes.length > 0 && `  Read by the code, with no witness: ${readAttributes.join(", ")}.`,
    functions.length > 0 &&
      `  ${calls} calls of ${functions.join(", ")}${capped ? ", capped before every combination was tried" : ""}.`,
  ];
  return replaceControlCharacters(
    [`${key}: ${verdict}`, ...pairs, notes.filter(Boolean).join("\n")].filter(Boolean).join("\n\n"),
  );
}

import { formatReportedCost } from "../../model/cost/format-cost.ts";
import { formatCountWithNoun, formatInterval, formatPValue, formatScore } from "../format/numbers.ts";
import { formatTable, type TableCell, type TableFormat } from "../format/table.ts";
import { formatCoverage, formatVerified } from "../format-coverage.ts";
import type { ComparisonMatrix, MatrixCell, MatrixColumn, MatrixRow } from "./matrix.ts";
import { formatParagraphs, formatPoints, VERDICT_LABELS } from "./tables.ts";

/** The lines of a cell. Those that do not apply are empty. */
export interface MatrixCellText {
  score: string;
  verified: string;
  test: string;
  cost: string;
  coverage: string;
}

export function describeMatrixCell(cell: MatrixCell | null, { metric, best }: MatrixColumn): MatrixCellText {
  if (!cell?.score) return { score: cell ? "no score" : "no run", verified: "", test: "", cost: "", coverage: "" };
  const { score, test } = cell;
  const max = metric?.max;
  const pValue = test && formatPValue(test.adjusted_p).replace(/^(?=\d)/, "= ");
  return {
    score: `${formatScore(score.value, max)} (${formatInterval(score.interval, max)})`,
    verified: score.verified ? `verified ${formatVerified(score.verified)}` : "",
    test: test
      ? `${formatPoints(test.difference, max)}, p ${pValue}, ${VERDICT_LABELS[test.verdict]}`
      : best
        ? "top"
        : "",
    cost: formatReportedCost(score),
    coverage: formatCoverage({ ...score, total: score.scored }, max),
  };
}

/** Returns a column's metric and number of instances, such as `plus, 164 instances`. */
export function describeMatrixColumn({ metric, paired }: MatrixColumn): string {
  if (!metric) return "";
  const subject = `${metric.name}${metric.lower_is_better ? " (lower is better)" : ""}`;
  return `${subject}, ${paired > 0 ? formatCountWithNoun(paired, "instance") : "not paired"}`;
}

export function listMatrixNotes({ columns, warnings }: ComparisonMatrix): string[] {
  const testNotes = [
    "Scores and costs cover the instances that all of a benchmark's scored runs share.",
    "Differences are points from the benchmark's top run, by a paired test. Each p is adjusted for the benchmark's pairs by Holm's method.",
  ];
  return ["Each score has its 95% interval.", ...(columns.some(({ best }) => best) ? testNotes : []), ...warnings];
}

function buildModelRows(row: MatrixRow, columns: MatrixColumn[]): string[][] {
  const texts = columns.map((column, index) => describeMatrixCell(row.cells[index] ?? null, column));
  return [
    [row.name, ...texts.map(({ score }) => score), formatReportedCost(row)],
    ...(["verified", "test", "cost", "coverage"] as const).map((line) => ["", ...texts.map((text) => text[line])]),
  ].filter((cells) => cells.some(Boolean));
}

/** Returns one row for each run, with unrounded numbers. */
function buildCsvRows({ columns, rows }: ComparisonMatrix): TableCell[][] {
  const records = rows.flatMap(({ name, cells }) =>
    columns.flatMap((column, index) => {
      const { path, score, test } = cells[index] ?? {};
      if (path === undefined) return [];
      return {
        model: name,
        benchmark: column.name,
        path,
        metric: column.metric?.name,
        paired: column.paired,
        value: score?.value,
        low: score?.interval?.[0],
        high: score?.interval?.[1],
        cost: score?.cost,
        cost_at_least: score?.cost_at_least ?? score?.cost,
        rank: score?.rank,
        against: test && column.best,
        difference: test?.difference,
        difference_low: test?.interval[0],
        difference_high: test?.interval[1],
        test: test?.test,
        p: test?.p,
        adjusted_p: test?.adjusted_p,
        verdict: test?.verdict,
        scored: score?.scored ?? 0,
        planned: score?.planned,
        bounds_low: score?.bounds[0],
        bounds_high: score?.bounds[1],
        verified: score?.verified?.value,
      };
    }),
  );
  return [Object.keys(records[0] ?? {}), ...records.map((record) => Object.values(record))];
}

export function formatMatrix(matrix: ComparisonMatrix, format: TableFormat = "terminal"): string {
  if (format === "csv") return formatTable(buildCsvRows(matrix), format);
  const { columns, rows } = matrix;
  const table = [
    ["model", ...columns.map(({ name }) => name), "cost"],
    ["", ...columns.map(describeMatrixColumn)],
    ...rows.flatMap((row) => buildModelRows(row, columns)),
  ];
  return formatParagraphs([[table], listMatrixNotes(matrix)], format);
}

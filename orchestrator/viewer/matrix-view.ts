import { formatReportedCost } from "../model/cost/format-cost.ts";
import { buildComparisonMatrix } from "../report/compare/matrix.ts";
import { describeMatrixCell, describeMatrixColumn, listMatrixNotes } from "../report/compare/matrix-table.ts";
import type { SavedRun } from "../trajectory/saved-run.ts";
import type { MatrixView } from "./views.ts";

/** Builds the table of models by benchmarks, in which each cell refers to its run by its key in `runsById`. */
export async function buildMatrixView(runsById: Map<string, SavedRun>): Promise<MatrixView> {
  const matrix = await buildComparisonMatrix([...runsById.values()]);
  const idsByPath = new Map([...runsById].map(([id, { path }]) => [path, id]));
  return {
    rows: matrix.rows.map((row) => ({ name: row.name, cost: formatReportedCost(row) })),
    columns: matrix.columns.map((column, index) => ({
      name: column.name,
      description: describeMatrixColumn(column),
      metric: column.metric,
      cells: matrix.rows.map(({ cells }) => {
        const cell = cells[index] ?? null;
        const { value = null, interval = null, cost = null, cost_at_least } = cell?.score ?? {};
        const run = cell ? idsByPath.get(cell.path) : undefined;
        return { run, text: describeMatrixCell(cell, column), value, interval, cost, cost_at_least };
      }),
    })),
    notes: listMatrixNotes(matrix),
  };
}

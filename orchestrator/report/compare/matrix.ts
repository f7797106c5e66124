import type { ReportedCost } from "../../model/cost/format-cost.ts";
import { InputError } from "../../platform/errors.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { sumReportedCosts } from "../record-cost.ts";
import {
  type ComparedPair,
  type ComparedRun,
  type CompareOptions,
  type Comparison,
  compareInputs,
} from "./comparison.ts";
import { type ComparisonInput, hasScores, readComparisonInput } from "./comparison-inputs.ts";
import { chooseColumnNames, chooseRowNames, getDatasetHash } from "./matrix-labels.ts";
import { orderRuns } from "./run-order.ts";

/** One run. `score` covers the instances that all scored runs of its column share. */
export interface MatrixCell {
  path: string;
  /** `null` if the run has no score yet. */
  score: ComparedRun | null;
  /** The paired test against the column's `best` run. `null` for that run, and for one that is not paired. */
  test: Pick<ComparedPair, "test" | "difference" | "interval" | "p" | "adjusted_p" | "verdict"> | null;
}

/** One benchmark on one dataset. */
export interface MatrixColumn {
  name: string;
  benchmark: string | null;
  /** `null` if no run has a score yet. */
  metric: Metric | null;
  /** The number of instances that all scored runs share. */
  paired: number;
  /** The name of the row that the others are tested against. `null` without a pair of runs. */
  best: string | null;
}

/** One model. Its cost is the sum over its cells. */
export interface MatrixRow extends ReportedCost {
  name: string;
  /** One for each column. `null` where the model has no run. */
  cells: (MatrixCell | null)[];
}

/** Models by benchmarks, both sorted by name. */
export interface ComparisonMatrix {
  columns: MatrixColumn[];
  rows: MatrixRow[];
  warnings: string[];
}

const NAME_COLLATOR = new Intl.Collator("en", { numeric: true });

/** A closing bracket is ignored, so that `(t=0)` precedes `(t=0.8)`. */
function compareNames(a: string, b: string): number {
  return NAME_COLLATOR.compare(a.replace(/\)$/, ""), b.replace(/\)$/, ""));
}

/** Groups the runs in which an instance key identifies the same task. Runs without a manifest form one group. */
export function groupByDataset<Run extends Pick<SavedRun, "manifest">>(runs: Run[], options: CompareOptions): Run[][] {
  const getDatasetId = (run: Run): string =>
    `${run.manifest?.benchmark} ${options.acrossDatasets ? "" : getDatasetHash(run)}`;
  return [...Map.groupBy(runs, getDatasetId).values()];
}

/** Returns one comparison of all `runs` or, if they cannot be paired, one for each run that has a score. */
function compareColumnRuns(runs: ComparisonInput[], options: CompareOptions, warnings: string[]): Comparison[] {
  if (runs.length === 0) return [];
  const hasMetric = runs.every(({ metrics }) => metrics.some(({ name }) => name === options.metric));
  try {
    return [compareInputs(runs, { ...options, metric: hasMetric ? options.metric : undefined })];
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    warnings.push(error.message.replace(/\n\s*/g, " "));
    return runs.length > 1 ? runs.flatMap((run) => compareColumnRuns([run], options, warnings)) : [];
  }
}

function buildColumn(name: string, runs: ComparisonInput[], options: CompareOptions) {
  const rowNames = new Map(chooseRowNames(runs).map((rowName, index) => [runs[index]?.path, rowName]));
  const getRowName = ({ path }: { path: string }): string => rowNames.get(path) ?? path;
  // Of runs with equal scores the first is the best, which must not depend on the order of the paths.
  const scoredRuns = runs.filter(hasScores).sort((a, b) => compareNames(getRowName(a), getRowName(b)));
  const warnings: string[] = [];
  const comparisons = compareColumnRuns(scoredRuns, options, warnings);
  const metric = comparisons[0]?.metric ?? null;
  const ordered = comparisons
    .filter((comparison) => comparison.metric.name === metric?.name)
    .flatMap((comparison) => orderRuns(comparison, true));
  const cells = new Map<string, MatrixCell>(
    runs.map((run) => [getRowName(run), { path: run.path, score: null, test: null }]),
  );
  for (const { run, pair } of ordered) {
    const { baseline, candidate, fixed, broken, ...test } = pair ?? {};
    const score = { ...run, name: getRowName(run) };
    cells.set(score.name, { path: run.path, score, test: pair ? (test as MatrixCell["test"]) : null });
  }
  const column: MatrixColumn = {
    name,
    benchmark: runs[0]?.manifest?.benchmark ?? null,
    metric,
    paired: warnings.length > 0 ? 0 : (comparisons[0]?.paired ?? 0),
    best: ordered[0] && ordered[1]?.pair ? getRowName(ordered[0].run) : null,
  };
  warnings.push(...comparisons.flatMap((comparison) => comparison.warnings));
  return { column, cells, warnings: warnings.map((warning) => `${name}: ${warning}`) };
}

/**
 * Compares `runs` benchmark by benchmark. `options.metric` applies to the benchmarks that have it. Runs without scores,
 * or without shared instances, are allowed. It writes nothing. Throws `InputError`.
 */
export async function buildComparisonMatrix(runs: SavedRun[], options: CompareOptions = {}): Promise<ComparisonMatrix> {
  const inputs: ComparisonInput[] = [];
  for (const run of runs) inputs.push(await readComparisonInput(run));
  const metricNames = new Set(inputs.flatMap(({ metrics }) => metrics.map(({ name }) => name)));
  if (options.metric !== undefined && !metricNames.has(options.metric))
    throw new InputError(`No run has the metric "${options.metric}". They have: ${[...metricNames].join(", ")}.`);
  const groups = groupByDataset(inputs, options);
  const columns = chooseColumnNames(groups.map((group) => group[0] as ComparisonInput))
    .map((name, index) => buildColumn(name, groups[index] ?? [], options))
    .sort((a, b) => compareNames(a.column.name, b.column.name));
  const rowNames = [...new Set(columns.flatMap(({ cells }) => [...cells.keys()]))].sort(compareNames);
  return {
    columns: columns.map(({ column }) => column),
    rows: rowNames.map((name) => {
      const cells = columns.map((column) => column.cells.get(name) ?? null);
      return { name, cells, ...sumReportedCosts(cells.flatMap((cell) => cell?.score ?? [])) };
    }),
    warnings: columns.flatMap(({ warnings }) => warnings),
  };
}

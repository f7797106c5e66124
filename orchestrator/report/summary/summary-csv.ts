import type { TableCell } from "../format/table.ts";
import { formatOmissionReason, listKValues } from "../format-coverage.ts";
import { getGroupValue } from "../scores.ts";
import type { Summary } from "./summary.ts";

const IDENTITY_COLUMNS = ["path", "benchmark", "split", "agent", "model"] as const;
const SCORE_COLUMNS = [
  "metric",
  "grouping",
  "group",
  "value",
  "low",
  "high",
  "max",
  "passed",
  "total",
  "unknown",
] as const;
const TOTAL_COLUMNS = [
  "records",
  "scored",
  "errors",
  "pending",
  "unscored",
  "missing",
  "mean_steps",
  "mean_seconds",
  "prompt_tokens",
  "completion_tokens",
  "cost",
] as const;

const COVERAGE = ["planned", "bounds_low", "bounds_high", "note"] as const;

/** Trailing columns, each present only if some run has `requiredKey`. */
const USAGE_COLUMNS: [name: string, getCell: (run: Summary) => TableCell, requiredKey: keyof Summary][] = [
  ["cached_share", (run) => run.cached_share, "cached_share"],
  ["cost_at_least", (run) => run.at_least.cost, "lost_requests"],
  ["lost_requests", (run) => run.lost_requests ?? 0, "lost_requests"],
];

type CsvScoreRow = Partial<Record<(typeof SCORE_COLUMNS | typeof COVERAGE)[number], TableCell>>;

function createBoundsCells(bounds: (number | null)[] | undefined): CsvScoreRow {
  return { bounds_low: bounds?.[0], bounds_high: bounds?.[1] };
}

function listScoreRows({ metrics, groups, groupings }: Summary): CsvScoreRow[] {
  const overallRows = Object.entries(metrics).flatMap(([metric, summary]): CsvScoreRow[] => {
    const { value, interval, max = 1, passed, total, planned, unknown, pass_at_k, pass_at_k_intervals } = summary;
    const passAtKRows = listKValues(summary).map((k) => {
      const [low, high] = pass_at_k_intervals[k] ?? [];
      const coverage = {
        planned,
        ...createBoundsCells(summary.pass_at_k_bounds[k]),
        note: formatOmissionReason(summary, k),
      };
      return { metric: `${metric} pass@${k}`, value: pass_at_k[k], low, high, max, total, ...coverage };
    });
    const coverage = { planned, ...createBoundsCells(summary.bounds) };
    return [
      { metric, value, low: interval?.[0], high: interval?.[1], max, passed, total, unknown, ...coverage },
      ...passAtKRows,
    ];
  });
  const groupRows = Object.entries(groupings).flatMap(([grouping, { kind, sizes }]) =>
    Object.entries(sizes).flatMap(([group, total]): CsvScoreRow[] => {
      const scores = Object.entries(groups[grouping]?.[group] ?? {});
      if (kind === "reason" || scores.length === 0) return [{ grouping, group, total }];
      return scores.map(([metric, score]) => {
        const value = getGroupValue(score);
        const coverage = {
          planned: score.planned ?? score.total,
          ...createBoundsCells(score.bounds ?? [value, value]),
        };
        return { metric, grouping, group, value, max: metrics[metric]?.max ?? 1, ...score, ...coverage };
      });
    }),
  );
  return [...(overallRows.length > 0 ? overallRows : [{}]), ...groupRows];
}

/**
 * Returns one table of unrounded numbers: a row for each run and score, then for each group. Group rows have no totals.
 */
export function buildSummaryCsvRows(runs: Summary[]): TableCell[][] {
  const usageColumns = USAGE_COLUMNS.filter(([, , requiredKey]) => runs.some((run) => run[requiredKey]));
  const rows = runs.flatMap((run) =>
    listScoreRows(run).map((score) => [
      ...IDENTITY_COLUMNS.map((key) => run[key]),
      ...SCORE_COLUMNS.map((key) => score[key]),
      ...TOTAL_COLUMNS.map((key) => (score.grouping === undefined ? run[key] : null)),
      ...COVERAGE.map((key) => score[key]),
      ...usageColumns.map(([, getCell]) => (score.grouping === undefined ? getCell(run) : null)),
    ]),
  );
  return [
    [...IDENTITY_COLUMNS, ...SCORE_COLUMNS, ...TOTAL_COLUMNS, ...COVERAGE, ...usageColumns.map(([name]) => name)],
    ...rows,
  ];
}

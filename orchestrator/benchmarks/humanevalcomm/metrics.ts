import { join } from "node:path";
import { createReportedCost, type ReportedCost } from "../../model/cost/format-cost.ts";
import { sumNullableValues } from "../../model/cost/price.ts";
import { runPairedTest } from "../../report/compare/paired-tests.ts";
import { computeBounds, MISSING_SAMPLE } from "../../report/coverage.ts";
import { toPercentBounds } from "../../report/format-coverage.ts";
import { type ConfidenceInterval, computeMean, sumValues } from "../../report/statistics.ts";
import { readManifest } from "../../trajectory/manifest.ts";
import { findOutputFile, readLatestRecords } from "../../trajectory/output-files.ts";
import { readPlannedInstances } from "../../trajectory/planned-samples.ts";
import type { StoredRecord } from "../../trajectory/record.ts";
import { toJsonObject, toNonEmptyString } from "../../trajectory/saved-run.ts";
import { BASELINE_DIRECTORY } from "../benchmark.ts";
import { MODIFIED_CATEGORIES, ORIGINAL_CATEGORY } from "./options.ts";

const METRICS = ["passed", "test_pass_rate", "humaneval_check", "asked", "good_question"] as const;
export type MetricName = (typeof METRICS)[number];

/** Percentages with two decimals, over `items`. `null` is unknown. `bounds` cover all planned samples. */
export type MetricRates = {
  items: number;
  planned_items: number;
  bounds: Record<MetricName, ConfidenceInterval>;
} & Record<MetricName, number | null>;

/** Compares modified items with their original problems. `p` holds the p-values of a test paired by problem. */
export interface CategoryComparison {
  damaged: MetricRates;
  intact: MetricRates;
  p: { passed: number | null; test_pass_rate: number | null };
}

export interface PaperMetrics {
  name: string;
  directory: string;
  evaluator: string | null;
  damaged: MetricRates;
  intact: MetricRates;
  categories: Record<string, CategoryComparison>;
  /** Flag counts over the modified items. */
  flags: Record<string, number>;
  /** Records excluded from every rate. */
  errors: number;
  pending: number;
  /** Planned samples without a record. */
  missing: number;
  roles: Record<string, ReportedCost & { calls: number }>;
}

type RecordSummary = Pick<StoredRecord, "key" | "status" | "metrics" | "usage"> & {
  problem: string;
  category: string;
  flags: string[];
  /** Whether it is a placeholder for a planned sample without a record. */
  isMissing?: boolean;
};

async function readRecordSummaries(directory: string): Promise<RecordSummary[]> {
  const file = findOutputFile(directory);
  const summarizeRecord = ({ key, status, metrics, usage, task_id, category, flags }: StoredRecord): RecordSummary => ({
    ...{ key, status, metrics, usage },
    problem: String(task_id),
    category: String(category),
    flags: Array.isArray(flags) ? flags.map(String) : [],
  });
  const entries = file ? [...(await readLatestRecords(file, summarizeRecord)).values()] : [];
  const entriesByKey = Map.groupBy(entries, ({ key }) => key);
  const missing = [...(await readPlannedInstances(directory)).values()].flatMap(({ key, samples, groups }) => {
    const category = String(groups.category);
    const problem = key.slice(0, -`:${category}`.length);
    const entry: RecordSummary = { ...MISSING_SAMPLE, key, usage: {}, problem, category, flags: [], isMissing: true };
    return Array.from({ length: samples - (entriesByKey.get(key)?.length ?? 0) }, () => entry);
  });
  return [...entries, ...missing];
}

function filterScoredEntries(entries: RecordSummary[]): RecordSummary[] {
  return entries.filter(({ status }) => status === "scored");
}

/** Returns the mean of metric `name` for each value of `groupKey`. */
function computeGroupMeans(
  entries: RecordSummary[],
  groupKey: "key" | "problem",
  name: MetricName,
): Map<string, number> {
  const groups = [...Map.groupBy(entries, (entry) => entry[groupKey])];
  return new Map(groups.map(([key, group]) => [key, computeMean(group.map(({ metrics }) => metrics[name] ?? 0))]));
}

function computeRates(plannedEntries: RecordSummary[]): MetricRates {
  const entries = filterScoredEntries(plannedEntries);
  const plannedItems = [...Map.groupBy(plannedEntries, ({ key }) => key).values()];
  const boundsEntries = METRICS.map((name) => [name, toPercentBounds(computeBounds({ name, max: 1 }, plannedItems))]);
  const bounds = Object.fromEntries(boundsEntries) as MetricRates["bounds"];
  const computeRate = (name: MetricName): number | null =>
    entries.length === 0 || entries.some(({ metrics }) => (metrics[name] ?? null) === null)
      ? null
      : Number((100 * computeMean([...computeGroupMeans(entries, "key", name).values()])).toFixed(2));
  const rates = Object.fromEntries(METRICS.map((name) => [name, computeRate(name)])) as Record<
    MetricName,
    number | null
  >;
  return { items: new Set(entries.map(({ key }) => key)).size, planned_items: plannedItems.length, ...rates, bounds };
}

function computePValue(damaged: RecordSummary[], intact: RecordSummary[], name: MetricName): number | null {
  const baselineMeans = computeGroupMeans(filterScoredEntries(intact), "problem", name);
  const pairs = [...computeGroupMeans(filterScoredEntries(damaged), "problem", name)].filter(([problem]) =>
    baselineMeans.has(problem),
  );
  const differences = pairs.map(([problem, modifiedMean]) => modifiedMean - (baselineMeans.get(problem) as number));
  return differences.length > 0 ? runPairedTest(differences, differences.every(Number.isInteger)).p : null;
}

function compareCategory(damaged: RecordSummary[], allIntact: RecordSummary[]): CategoryComparison {
  const problems = new Set(filterScoredEntries(damaged).map(({ problem }) => problem));
  const intact = allIntact.filter(({ problem }) => problems.has(problem));
  const p = {
    passed: computePValue(damaged, intact, "passed"),
    test_pass_rate: computePValue(damaged, intact, "test_pass_rate"),
  };
  return { damaged: computeRates(damaged), intact: computeRates(intact), p };
}

function aggregateUsageByRole(entries: RecordSummary[]): PaperMetrics["roles"] {
  const usages = entries.flatMap(({ usage }) => Object.entries(usage));
  const roles = [...Map.groupBy(usages, ([role]) => role)].map(([role, group]) => {
    const cost = sumNullableValues(group.flatMap(([, { cost, abandoned_cost }]) => [cost, abandoned_cost]));
    return [
      role,
      {
        calls: sumValues(group.map(([, { calls }]) => calls)),
        ...createReportedCost(
          cost,
          group.some(([, { lost_requests }]) => lost_requests),
        ),
      },
    ];
  });
  return Object.fromEntries(roles);
}

/** Computes the paper's metrics from the records of a run directory and its baseline. */
export async function readPaperMetrics(directory: string): Promise<PaperMetrics> {
  const manifest = await readManifest(directory);
  const { agent = "", model = null } = manifest ?? {};
  const entries = [
    ...(await readRecordSummaries(directory)),
    ...(await readRecordSummaries(join(directory, BASELINE_DIRECTORY))),
  ];
  const filterByStatus = (expectedStatus: RecordSummary["status"]): RecordSummary[] =>
    entries.filter(({ status }) => status === expectedStatus);
  const byCategory = Map.groupBy(entries, ({ category }) => category);
  const damaged = MODIFIED_CATEGORIES.flatMap((name) => byCategory.get(name) ?? []);
  const intact = byCategory.get(ORIGINAL_CATEGORY) ?? [];
  const flags = Map.groupBy(
    filterScoredEntries(damaged)
      .flatMap((entry) => entry.flags)
      .sort(),
    String,
  );
  const missingCount = entries.filter(({ isMissing }) => isMissing).length;
  const present = MODIFIED_CATEGORIES.filter((name) => byCategory.has(name));
  return {
    name: model === null ? agent : ["direct", "stored"].includes(agent) ? model : `${agent} (${model})`,
    directory,
    evaluator: toNonEmptyString(toJsonObject(manifest?.evaluator).name),
    damaged: computeRates(damaged),
    intact: computeRates(intact),
    categories: Object.fromEntries(present.map((name) => [name, compareCategory(byCategory.get(name) ?? [], intact)])),
    flags: Object.fromEntries([...flags].map(([flag, group]) => [flag, group.length])),
    errors: filterByStatus("error").length,
    pending: filterByStatus("pending").length - missingCount,
    missing: missingCount,
    roles: aggregateUsageByRole(entries),
  };
}

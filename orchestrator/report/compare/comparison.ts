import type { ReportedCost } from "../../model/cost/format-cost.ts";
import { InputError } from "../../platform/errors.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { describeShardGaps } from "../../trajectory/shards/shard-gaps.ts";
import { isScored } from "../coverage.ts";
import { sumReportedCosts } from "../record-cost.ts";
import { computeInstanceScore, hasBinaryOutcomes, type MetricSummary, summarizeMetric } from "../scores.ts";
import type { ConfidenceInterval } from "../statistics.ts";
import {
  type ComparisonInput,
  type ComparisonRecord,
  checkComparability,
  chooseRunNames,
  hasScores,
  readComparisonInput,
} from "./comparison-inputs.ts";
import { type DifferingSetting, findDifferingSettings } from "./differing-settings.ts";
import { computeRunCoverage, pairSamples } from "./paired-samples.ts";
import {
  applyHolmCorrection,
  createPairedTest,
  type PairedTestResult,
  SIGNIFICANCE_LEVEL,
  subtractScores,
} from "./paired-tests.ts";

export interface CompareOptions {
  /** Defaults to the first metric that every run has. */
  metric?: string;
  /** Pairs instances by id even when the datasets' hashes differ. */
  acrossDatasets?: boolean;
}

/** One run. Its score and cost cover the paired instances alone. */
export interface ComparedRun
  extends Pick<MetricSummary, "value" | "interval" | "passed" | "total" | "unknown">,
    ReportedCost {
  name: string;
  path: string;
  agent: string | null;
  model: string | null;
  /** One more than the number of complete runs that are better beyond noise. `null` for an incomplete run. */
  rank: number | null;
  /** Whether `scored` equals `planned`. These two and `bounds` cover the whole run, paired or not. */
  complete: boolean;
  scored: number;
  planned: number;
  bounds: ConfidenceInterval;
  /** The counts of infrastructure errors, pending records, and instances that another run lacks. */
  left_out: { errors: number; pending: number; unpaired: number };
  /** Scored records that were not tested for the metric. */
  untested: number;
  /** The run's `verified` on the paired instances, if it has that score and the comparison is on another. */
  verified?: Pick<MetricSummary, "value" | "unknown">;
}

/** Compares the later of two runs with the earlier: `difference` is the candidate's score minus the baseline's. */
export interface ComparedPair extends PairedTestResult {
  /** Indexes into `runs`. */
  baseline: number;
  candidate: number;
  /** Adjusted by Holm's method over all pairs. With two runs it equals `p`. */
  adjusted_p: number;
  verdict: "better" | "worse" | "within_noise";
  /** The baseline's keys of the instances on which the candidate scores better (`fixed`) and worse (`broken`). */
  fixed: string[];
  broken: string[];
}

export interface Comparison {
  benchmark: string | null;
  metric: Metric;
  /** The other metrics that every run has. */
  other_metrics: string[];
  /** The number of instances scored in every run. All statistics cover only these. */
  paired: number;
  /** In the order given. */
  runs: ComparedRun[];
  pairs: ComparedPair[];
  /** The settings that differ between the manifests. */
  settings: DifferingSetting[];
  warnings: string[];
}

function chooseMetric(runs: ComparisonInput[], metricName: string | undefined): { metric: Metric; others: string[] } {
  const commonMetrics = (runs[0]?.metrics ?? []).flatMap(({ name }) => {
    const declared = runs.flatMap(({ metrics }) => metrics.filter((metric) => metric.name === name));
    if (declared.length < runs.length) return [];
    // Without a manifest the scale is inferred from the values, and one run's values may all be 0 or 1.
    const manifestMetric = declared.find((_, index) => runs[index]?.manifest);
    return (
      manifestMetric ?? declared.reduce((widest, metric) => ((metric.max ?? 0) > (widest.max ?? 0) ? metric : widest))
    );
  });
  const metric = commonMetrics.find(({ name }) => metricName === undefined || name === metricName);
  if (!metric) {
    const lists = runs.map(({ path, metrics }) => `\n  ${path}: ${metrics.map(({ name }) => name).join(", ")}`);
    const problem =
      metricName === undefined ? "The runs share no metric" : `Not every run has the metric "${metricName}"`;
    throw new InputError(`${problem}. They have:${lists.join("")}`);
  }
  return { metric, others: commonMetrics.filter((other) => other !== metric).map(({ name }) => name) };
}

function comparePairs(instances: ComparisonRecord[][][], metric: Metric): ComparedPair[] {
  const scores = instances.map((run) => run.map((samples) => computeInstanceScore(samples, metric)));
  const isBinary = instances.every((run) => hasBinaryOutcomes(run, metric) && run.every(({ length }) => length === 1));
  const direction = metric.lower_is_better ? -1 : 1;
  const testPair = createPairedTest(scores, isBinary, metric.max);
  const keys = instances.map((run) => run.map((samples) => samples[0]?.key ?? ""));
  const pairs = scores.flatMap((before, baseline) =>
    scores.slice(baseline + 1).map((after, offset) => {
      const getChangedKeys = (sign: number): string[] =>
        (keys[baseline] ?? []).filter((_, index) => subtractScores(after[index] ?? 0, before[index] ?? 0) * sign > 0);
      return {
        baseline,
        candidate: baseline + 1 + offset,
        ...testPair(baseline, baseline + 1 + offset),
        fixed: getChangedKeys(direction),
        broken: getChangedKeys(-direction),
      };
    }),
  );
  const adjusted = applyHolmCorrection(pairs.map(({ p }) => p));
  return pairs.map(({ fixed, broken, ...pair }, index) => {
    const adjusted_p = adjusted[index] ?? 1;
    const verdict =
      adjusted_p >= SIGNIFICANCE_LEVEL ? "within_noise" : pair.difference * direction > 0 ? "better" : "worse";
    return { ...pair, adjusted_p, verdict, fixed, broken };
  });
}

function describeRun(
  run: ComparisonInput,
  paired: ComparisonRecord[][],
  metric: Metric,
  minInstanceCount: number,
): Omit<ComparedRun, "name" | "rank"> {
  const { path, agent, model, entries, scored } = run;
  const { value, interval, passed, total, unknown } = summarizeMetric(metric, paired);
  if (value === null) throw new InputError(`${path} has no known ${metric.name} on the instances that the runs share.`);
  const errors = entries.filter(({ status }) => status === "error").length;
  const tested = scored.filter((entry) => isScored(entry, metric.name));
  const unpaired = new Set(tested.map(({ key }) => key)).size - paired.length;
  const { total: scoredCount, planned, bounds } = computeRunCoverage(run, metric, minInstanceCount);
  const coverage = { complete: scoredCount === planned, scored: scoredCount, planned, bounds };
  const cost = sumReportedCosts(paired.flat());
  const verifiedMetric = run.metrics.find(({ name }) => name === "verified" && name !== metric.name);
  const verified = verifiedMetric && summarizeMetric(verifiedMetric, paired);
  const left_out = { errors, pending: entries.length - scored.length - errors, unpaired };
  return {
    path,
    agent,
    model,
    value,
    interval,
    passed,
    total,
    unknown,
    ...coverage,
    ...cost,
    left_out,
    untested: scored.length - tested.length,
    ...(verified && { verified: { value: verified.value, unknown: verified.unknown } }),
  };
}

/** Ranks `runs` by `pairs`, whose `baseline` and `candidate` are indexes into `runs`. */
function rankRuns(runs: ComparisonInput[], pairs: ComparedPair[]): Map<ComparisonInput, number> {
  const worseRunIndexes = pairs.map(({ verdict, baseline, candidate }) =>
    verdict === "within_noise" ? undefined : verdict === "better" ? baseline : candidate,
  );
  return new Map(
    runs.map((run, index) => [run, 1 + worseRunIndexes.filter((worseIndex) => worseIndex === index).length]),
  );
}

/** Compares two or more runs of any tool, instance by instance. It writes nothing. Throws `InputError`. */
export async function compareRuns(runs: SavedRun[], options: CompareOptions = {}): Promise<Comparison> {
  if (runs.length < 2)
    throw new InputError(`A comparison needs two different runs or more, and ${runs[0]?.path} is only one.`);
  const inputs: ComparisonInput[] = [];
  for (const run of runs) inputs.push(await readComparisonInput(run));
  return compareInputs(inputs, options);
}

/** Like `compareRuns`, but a single run is allowed, and has no pairs. Throws `InputError`. */
export function compareInputs(inputs: ComparisonInput[], options: CompareOptions): Comparison {
  const unscoredRun = inputs.find((run) => !hasScores(run));
  if (unscoredRun) throw new InputError(`${unscoredRun.path} has no scores, so there is nothing to compare.`);
  const warnings = checkComparability(inputs, options.acrossDatasets ?? false);
  warnings.push(...inputs.flatMap((run) => describeShardGaps(run) ?? []));
  const { metric, others } = chooseMetric(inputs, options.metric);
  const instances = pairSamples(inputs, metric);
  // On one dataset, a run that planned fewer instances than another run is incomplete too.
  const minInstanceCount = options.acrossDatasets ? 0 : Math.max(...inputs.map((run) => run.plannedSamples.length));
  const described = inputs.map((run, index) => describeRun(run, instances[index] ?? [], metric, minInstanceCount));
  const pairs = comparePairs(instances, metric);
  // An incomplete run must not reduce the set of instances on which the complete runs are ranked.
  const completeRuns = inputs.filter((_, index) => described[index]?.complete);
  const isPartial = completeRuns.length < inputs.length;
  const rankedPairs = !isPartial
    ? pairs
    : completeRuns.length > 1
      ? comparePairs(pairSamples(completeRuns, metric), metric)
      : [];
  const ranks = rankRuns(completeRuns, rankedPairs);
  const names = chooseRunNames(inputs);
  return {
    benchmark: inputs.find(({ manifest }) => manifest)?.manifest?.benchmark ?? null,
    metric,
    other_metrics: others,
    paired: instances[0]?.length ?? 0,
    runs: described.map((run, index) => ({
      name: names[index] ?? run.path,
      rank: ranks.get(inputs[index] as ComparisonInput) ?? null,
      ...run,
    })),
    pairs,
    settings: findDifferingSettings(inputs),
    warnings,
  };
}

import { basename, dirname, resolve } from "node:path";
import type { ReportedCost } from "../../model/cost/format-cost.ts";
import { InputError } from "../../platform/errors.ts";
import type { Manifest, Metric } from "../../trajectory/manifest.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { OUTPUT_FILE } from "../../trajectory/output-files.ts";
import { type SavedRecordHeader, toJsonObject, toNonEmptyString } from "../../trajectory/saved-run.ts";
import { MISSING_SAMPLE, type PlannedSample } from "../coverage.ts";
import { getRecordCost } from "../record-cost.ts";
import { SamplePlan } from "../sample-plan.ts";
import { resolveMetrics } from "../scores.ts";

export interface ComparisonRecord
  extends Pick<SavedRecordHeader, "key" | "sample" | "status" | "instance_id" | "metrics">,
    ReportedCost {
  repo: string | null;
}

/** The data of one run that a comparison needs. */
export interface ComparisonInput {
  path: string;
  file: string;
  part?: string;
  manifest?: Manifest;
  agent: string | null;
  model: string | null;
  entries: ComparisonRecord[];
  scored: ComparisonRecord[];
  /** Each planned instance's samples, including placeholders for those without a record. */
  plannedSamples: PlannedSample[][];
  metrics: Metric[];
}

export function hasScores({ entries }: ComparisonInput): boolean {
  return entries.some(({ status }) => status === "scored");
}

export async function readComparisonInput(run: SavedRun): Promise<ComparisonInput> {
  const { path, manifest, file, part } = run;
  let agent = manifest?.agent ?? null;
  let model = manifest?.model ?? null;
  const entries = await run.collectHeaders((header): ComparisonRecord => {
    const { key, sample, status, metrics, instance_id, repo, metadata } = header;
    agent ??= toNonEmptyString(metadata.agent_class);
    model ??= toNonEmptyString(metadata.model_name);
    return {
      key,
      sample,
      status,
      metrics,
      instance_id,
      repo: toNonEmptyString(repo),
      ...getRecordCost(header),
    };
  });
  // As in a summary, another tool's record without a verdict counts as unknown and stays in the denominator.
  const scored = entries.filter(({ status }) => status === "scored" || status === "unscored");
  const plan = await SamplePlan.readPlan<PlannedSample>(run, () => MISSING_SAMPLE);
  for (const [key, samples] of Map.groupBy(entries, (entry) => entry.key))
    plan.addInstance(
      key,
      samples,
      samples.map(({ sample }) => sample),
    );
  const plannedSamples = plan.listInstances().map(({ samples }) => samples);
  return {
    path,
    file,
    part,
    manifest,
    agent,
    model,
    entries,
    scored,
    plannedSamples,
    metrics: resolveMetrics(manifest, scored),
  };
}

function hasDistinctNames(names: (string | null)[]): names is string[] {
  return !names.includes(null) && new Set(names).size === names.length;
}

export function getPathName({ file, part }: ComparisonInput): string {
  return part ?? basename(basename(file).startsWith(OUTPUT_FILE) ? dirname(resolve(file)) : file);
}

/** Returns the runs' names under the shortest naming strategy that makes them distinct. */
export function chooseRunNames(runs: ComparisonInput[]): string[] {
  const namingStrategies = [
    ({ model, agent }: ComparisonInput) => model ?? agent,
    ({ model, agent }: ComparisonInput) => [agent, model].filter(Boolean).join(" / ") || null,
    getPathName,
  ];
  // A run that scores or replays another uses that run's name as its model name, and both may be in `runs`.
  const hasAmbiguousModelName = runs.some((run) =>
    runs.some((other) => other !== run && run.model === getPathName(other)),
  );
  return (
    (hasAmbiguousModelName ? [getPathName] : namingStrategies)
      .map((getName) => runs.map(getName))
      .find(hasDistinctNames) ?? runs.map(({ path }) => path)
  );
}

/**
 * Throws `InputError` unless an instance key identifies the same task in every run. Returns warnings for what cannot be
 * verified.
 */
export function checkComparability(runs: ComparisonInput[], acrossDatasets: boolean): string[] {
  const runsWithManifests = runs.flatMap(({ path, manifest }) => (manifest ? [{ path, manifest }] : []));
  const describeConflict = (getProperty: (manifest: Manifest) => string): string | undefined =>
    new Set(runsWithManifests.map(({ manifest }) => getProperty(manifest))).size > 1
      ? runsWithManifests.map(({ path, manifest }) => `\n  ${path}: ${getProperty(manifest)}`).join("")
      : undefined;
  const benchmarks = describeConflict(({ benchmark }) => benchmark);
  if (benchmarks)
    throw new InputError(
      `These runs are of different benchmarks, and cannot be compared:${benchmarks}\nFor a table of models by benchmarks, pass --matrix.`,
    );
  const datasets = describeConflict(({ settings }) => `${toJsonObject(settings.benchmark).dataset_hash}`.slice(0, 12));
  if (datasets && !acrossDatasets) {
    throw new InputError(
      `These runs are of different datasets, so one id need not be one task. Their hashes:${datasets}\n` +
        "If the ids do mean the same tasks, pass --across-datasets.",
    );
  }
  const pathsWithoutManifests = runs.filter(({ manifest }) => !manifest).map(({ path }) => path);
  return [
    ...(datasets ? ["The datasets differ. The same id is taken to be the same task."] : []),
    ...(pathsWithoutManifests.length > 0
      ? [`There is no manifest for ${pathsWithoutManifests.join(", ")}. The same id is taken to be the same task.`]
      : []),
  ];
}

/** Tools derive keys differently, so runs of different tools may match only on the dataset's ids. */
const IDENTITY_FUNCTIONS: ((entry: ComparisonRecord) => string)[] = [
  ({ key }) => key,
  ({ repo, instance_id }) => `${repo}#${instance_id}`,
  ({ instance_id }) => `${instance_id}`,
];

/**
 * Returns, for each run, the samples of each instance that all runs have scored, in the same order. Throws
 * `InputError`.
 */
export function findSharedInstances(runs: ComparisonInput[]): ComparisonRecord[][][] {
  const instances = runs.map(({ scored }) => [...Map.groupBy(scored, ({ key }) => key).values()]);
  const allHaveIds = runs.every(({ scored }) => scored.every(({ instance_id }) => instance_id !== null));
  const allHaveManifests = runs.every(({ manifest }) => manifest);
  for (const getIdentity of allHaveIds && !allHaveManifests ? IDENTITY_FUNCTIONS : IDENTITY_FUNCTIONS.slice(0, 1)) {
    const byName = instances.map(
      (runInstances) => new Map(runInstances.map((samples) => [getIdentity(samples[0] as ComparisonRecord), samples])),
    );
    if (byName.some((samplesByName, index) => samplesByName.size !== instances[index]?.length)) continue;
    // Sort the names: records are in completion order, which must not affect resampled statistics.
    const names = [...(byName[0]?.keys() ?? [])].filter((name) =>
      byName.every((samplesByName) => samplesByName.has(name)),
    );
    names.sort(new Intl.Collator("en", { numeric: true }).compare);
    if (names.length > 0) return byName.map((samplesByName) => names.map((name) => samplesByName.get(name) ?? []));
  }
  const examples = runs.map(
    ({ path, scored }, index) => `\n  ${path}: ${instances[index]?.length}, such as ${scored[0]?.key}`,
  );
  throw new InputError(`No instance has a score in all of these runs. Their scored instances:${examples.join("")}`);
}

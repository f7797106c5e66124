import { join } from "node:path";
import { BASELINE_DIRECTORY, type Instance } from "../../benchmarks/benchmark.ts";
import { isJsonObject } from "../../input/schema.ts";
import type { Host } from "../../platform/host.ts";
import { readManifest } from "../../trajectory/manifest.ts";
import { resolveOutputDirectory } from "./output-path.ts";
import { getRunSettings, type RunPlan } from "./plan.ts";
import { readResumableManifest } from "./resume.ts";

/** The plan for the run directory and, if there are baseline jobs, the plan for its `BASELINE_DIRECTORY`. */
export interface PartitionedPlan {
  main: RunPlan;
  baseline?: RunPlan;
}

/** Restricts `plan` to the baseline instances if `baseline` is true, and otherwise to the other instances. */
function selectPartition(plan: RunPlan, baseline: boolean): RunPlan {
  const isInPartition = (instance: Instance): boolean => (instance.baseline ?? false) === baseline;
  const dataset = { ...plan.dataset, instances: plan.dataset.instances.filter(isInPartition) };
  if (baseline) Object.assign(dataset, { settings: { ...dataset.settings, baseline }, evaluator: undefined });
  return { ...plan, dataset, jobs: plan.jobs.filter(({ instance }) => isInPartition(instance)) };
}

/**
 * A baseline-only run is stored in the full run's `BASELINE_DIRECTORY`, unless the user names a new output directory.
 */
async function resolveBaselineDirectory(plan: RunPlan, host: Host): Promise<string | undefined> {
  if (!plan.model) return plan.outputDirectory;
  const settings = getRunSettings(plan);
  const path = await resolveOutputDirectory(plan, settings, host);
  const savedBenchmark = (await readManifest(path))?.settings.benchmark;
  const hasMainRun =
    isJsonObject(savedBenchmark) && !savedBenchmark.baseline && (await readResumableManifest(path, settings, plan));
  if (hasMainRun) host.notify(`The tables in ${path} will include this baseline once that run's command is repeated.`);
  return hasMainRun || plan.outputDirectory === undefined ? join(path, BASELINE_DIRECTORY) : plan.outputDirectory;
}

export async function partitionPlan(plan: RunPlan, host: Host): Promise<PartitionedPlan> {
  if (!plan.dataset.instances.some(({ baseline }) => baseline)) return { main: plan };
  const main = selectPartition(plan, false);
  const baseline = selectPartition(plan, true);
  if (main.jobs.length === 0)
    return { main: { ...baseline, outputDirectory: await resolveBaselineDirectory(plan, host) } };
  return { main, baseline: baseline.jobs.length > 0 ? baseline : undefined };
}

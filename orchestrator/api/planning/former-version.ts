import type { Dataset } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import { predictOutputDirectory } from "../../run/planning/output-path.ts";
import type { RunPlan } from "../../run/planning/plan.ts";
import { compareSettings, type Manifest } from "../../trajectory/manifest.ts";
import type { RunConfig } from "../run-config.ts";
import { resolveLimits } from "./assemble-plan.ts";

/** Returns the former version of `dataset`, if it has one, with the same instances excluded. */
function createFormerDataset(dataset: Dataset): Dataset | undefined {
  const former = dataset.createFormerVersion?.();
  for (const [index, instance] of former?.instances.entries() ?? [])
    instance.excluded = dataset.instances[index]?.excluded;
  return former;
}

async function hasResumableRun(plan: RunPlan): Promise<boolean> {
  try {
    return (await predictOutputDirectory(plan)).earlier !== undefined;
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

/** Returns `plan` under the dataset's former defaults if only those resume a run, and otherwise `plan` itself. */
export async function selectResumedVersion<Plan extends RunPlan>(plan: Plan, config: RunConfig): Promise<Plan> {
  const dataset = createFormerDataset(plan.dataset);
  if (!dataset) return plan;
  const instances = new Map(dataset.instances.map((instance) => [instance.key, instance]));
  const formerPlan = {
    ...plan,
    dataset,
    jobs: plan.jobs.map((job) => ({ ...job, instance: instances.get(job.instance.key) ?? job.instance })),
    limits: resolveLimits(config, dataset, plan.limits.maxIterations),
  };
  return (await hasResumableRun(formerPlan)) && !(await hasResumableRun(plan)) ? formerPlan : plan;
}

/** Returns the version of `dataset` whose settings are closest to those of the run with `manifest`. */
export function selectRecordedVersion(dataset: Dataset, manifest: Manifest): Dataset {
  const former = createFormerDataset(dataset);
  const countDifferences = ({ settings }: Dataset): number =>
    compareSettings(manifest.settings.benchmark, settings).length;
  return former && countDifferences(former) < countDifferences(dataset) ? former : dataset;
}

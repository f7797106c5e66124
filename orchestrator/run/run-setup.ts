import { join } from "node:path";
import { BASELINE_DIRECTORY } from "../benchmarks/benchmark.ts";
import { InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import { describeDifference, findChangedPins, type Manifest } from "../trajectory/manifest.ts";
import { listJobInstances } from "./job.ts";
import { type PartitionedPlan, partitionPlan } from "./planning/baseline.ts";
import { describeDatasetEdit, omitEditedPins, resolveVersions, type VersionUpdate } from "./planning/dataset-edit.ts";
import { attachAnswerNotes, resolveEvaluator } from "./planning/evaluator.ts";
import {
  assertSameConditions,
  findResumableImage,
  predictOutputDirectory,
  resolveOutputDirectory,
} from "./planning/output-path.ts";
import { createManifest, getRunSettings, type RunPlan } from "./planning/plan.ts";
import { readResumableManifest } from "./planning/resume.ts";
import {
  assertSameShardCount,
  assignShard,
  getShardDirectory,
  readShardIndexes,
  registerShard,
  selectShardJobs,
} from "./planning/sharding.ts";
import { addPriorCosts, registerModels } from "./prior-costs.ts";
import { RunDirectory } from "./storage/run-directory.ts";
import type { TrialRuntime } from "./trial-runtime.ts";
import { UnavailableModel } from "./unavailable-model.ts";

// A run calls these three functions in order. Each throws `InputError` for a plan that would give invalid scores or
// waste cost.

/** A run's output directory, and the manifest that it already contains. */
interface RunLocation {
  /** For a shard, the parent of the shard's directory. */
  path: string;
  settings: Manifest["settings"];
  earlier?: Manifest;
  versions: VersionUpdate;
  evaluator: ReturnType<typeof resolveEvaluator>;
}

/** An edit shifts the round-robin assignment, so an instance stays in the shard that has its records. */
async function restoreShardAssignment(plan: RunPlan, { main, baseline }: PartitionedPlan): Promise<PartitionedPlan> {
  const path = plan.shard && (main.outputDirectory ?? (await predictOutputDirectory(main)).path);
  if (!plan.shard || !path) return { main, baseline };
  const { instances } = plan.dataset;
  const storedIndexes = await Promise.all(
    [path, join(path, BASELINE_DIRECTORY)].map((directory) => readShardIndexes(directory, instances)),
  );
  const shard = assignShard(plan.shard, instances, new Map(storedIndexes.flat()));
  return { main: { ...main, shard }, baseline: baseline && { ...baseline, shard } };
}

/** Runs the checks that need no sandbox, and partitions the jobs. */
export async function validatePlan(plan: RunPlan, host: Host): Promise<PartitionedPlan> {
  if (plan.jobs.length === 0) throw new InputError("There is no instance to run.");
  await registerModels(plan);
  return restoreShardAssignment(plan, await partitionPlan(await attachAnswerNotes(plan), host));
}

/** Resolves the output directory and validates `plan` against the run in it. Writes nothing. */
export async function resolveRunLocation(
  plan: RunPlan,
  provisioner: SandboxProvisioner | undefined,
  host: Host,
): Promise<RunLocation> {
  const { model, shard } = plan;
  const earlierImage = provisioner && (await findResumableImage(plan, getRunSettings(plan, provisioner.getSettings())));
  if (earlierImage) await provisioner.catalog.restoreSharedImage(earlierImage);
  const settings = getRunSettings(plan, provisioner?.getSettings());
  assertSameConditions(plan, settings);
  const path = await resolveOutputDirectory(plan, settings, host, provisioner?.catalog.sharedImage?.name);
  const earlier = await readResumableManifest(path, settings, plan);
  assertSameShardCount(path, earlier, shard);
  const previousUrl = earlier?.effective_model?.base_url;
  const currentUrl = model?.getEffectiveSettings().base_url;
  if (previousUrl && previousUrl !== currentUrl)
    host.notify(`This run began at ${previousUrl}. It continues at ${currentUrl}, which must serve the same model.`);
  if (model instanceof UnavailableModel && !earlier) throw new InputError(model.reason);
  const resolveImages = async (): Promise<Record<string, string>> =>
    (await provisioner?.catalog.resolveAllImages()) ?? {};
  const versions = await resolveVersions(plan, settings, earlier && { path, manifest: earlier }, resolveImages);
  return { path, settings, earlier, versions, evaluator: resolveEvaluator(plan, path, earlier, host) };
}

/** Prepares the trials, locks the run directory, and restores the model settings and the cost of earlier commands. */
export async function openRunDirectory(
  plan: RunPlan,
  { path, settings, earlier, versions, evaluator }: RunLocation,
  runtime: TrialRuntime,
  host: Host,
): Promise<RunDirectory> {
  const { model, shard, until } = plan;
  const parent = plan.source?.parent?.manifest;
  const jobs = selectShardJobs(plan.jobs, shard);
  const namedImages = runtime.provisioner?.catalog.namedImages;
  namedImages?.restorePins(omitEditedPins(earlier?.images, plan, versions.edit));
  await runtime.provisioner?.prepareRepositories({ ...parent?.repositories, ...earlier?.repositories });
  if (jobs.length > 0) await runtime.prepareTrials(listJobInstances(jobs), { isScoring: !until });

  const manifest = { ...(await createManifest(plan, settings, runtime)), evaluator: evaluator.identity };
  const reportChangedPins = (pins: Pick<Manifest, "repositories" | "images">): void => {
    for (const changedPin of parent ? findChangedPins(parent, { ...manifest, ...pins }) : [])
      host.notify(`This differs from the recorded run, and can change a score: ${describeDifference(changedPin)}`);
  };
  reportChangedPins(manifest);
  const localManifest = shard ? await registerShard(path, shard, { plan, versions, manifest }, host.signal) : manifest;
  const update = { plan, versions, manifest: localManifest };
  const directory = await RunDirectory.openForRun(getShardDirectory(path, shard), update, jobs);
  try {
    if (namedImages) {
      // A shard's own manifest may have pins that its parent's lacks.
      namedImages.restorePins(directory.manifest.images);
      namedImages.onPin = (name, id) => {
        reportChangedPins({ repositories: {}, images: { [name]: id } });
        return directory.saveImagePin(name, id);
      };
    }
    if (versions.edit) {
      const changes = describeDatasetEdit(versions.edit).map(([label, text]) => `\n  ${label}: ${text}`);
      const reusedCount = jobs.filter((job) => directory.getJobStatus(job)?.status === "scored").length;
      host.notify(`The dataset of ${path} was edited. Scores that are reused: ${reusedCount}.${changes.join("")}`);
    }
    if (directory.hasAnswers && directory.manifest.effective_model)
      model?.restoreSettings?.(directory.manifest.effective_model);
    await addPriorCosts(plan, path);
    return directory;
  } catch (error) {
    directory[Symbol.dispose]();
    throw error;
  }
}

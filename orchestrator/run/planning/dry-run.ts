import { join } from "node:path";
import { BASELINE_DIRECTORY } from "../../benchmarks/benchmark.ts";
import { type UsageEstimate, UsageEstimator } from "../../model/cost/usage-estimator.ts";
import type { Model, ModelRequest } from "../../model/model.ts";
import type { Host } from "../../platform/host.ts";
import { readManifest } from "../../trajectory/manifest.ts";
import { addPriorCosts } from "../prior-costs.ts";
import { validatePlan } from "../run-setup.ts";
import { JobStatuses } from "../storage/job-statuses.ts";
import { UnavailableModel } from "../unavailable-model.ts";
import { type DatasetEdit, resolveVersions } from "./dataset-edit.ts";
import { resolveEvaluator } from "./evaluator.ts";
import { type SimulationContext, simulateJobs } from "./job-simulation.ts";
import { predictOutputDirectory, predictSettings } from "./output-path.ts";
import type { RunPlan } from "./plan.ts";
import { findRemainingJobs } from "./remaining-jobs.ts";
import { assertSameShardCount, getShardDirectory, selectShardJobs } from "./sharding.ts";

/** The result of a dry run. Job counts include every sample. */
export interface PlanPreview {
  /** `null` for a new directory whose name depends on the image ID. */
  path: string | null;
  resumes: boolean;
  instances: number;
  jobs: number;
  done: number;
  /** Unscored jobs with no remaining attempts. */
  given_up: number;
  to_do: number;
  /** The jobs among `to_do` whose recorded actions are only scored again. */
  to_rescore: number;
  /** `null` unless the dataset has changed since the run's last command. */
  dataset_edit: DatasetEdit | null;
  /** `null` if the agent is not simulated. */
  roles: Record<string, UsageEstimate> | null;
  first_request: ModelRequest | null;
}

export interface PreviewOptions {
  /**
   * Whether to run the agent against stub responses. Unsafe for custom agents, which may have side effects or other
   * costs.
   */
  simulateAgent: boolean;
}

function createSimulatedRole(model: Model | undefined): SimulationContext["roles"]["agent"] {
  return model && { model, estimator: new UsageEstimator(model) };
}

/** Reads what the run in `path` has of the plan's jobs, and how its dataset was edited. */
async function readRunState(
  plan: RunPlan,
  path: string,
): Promise<{ directory?: string; jobStatuses?: JobStatuses; edit?: DatasetEdit }> {
  const manifest = await readManifest(path);
  if (!manifest) return {};
  const { current, edit } = await resolveVersions(plan, predictSettings(plan, manifest), { path, manifest });
  const directory = getShardDirectory(path, plan.shard);
  return { directory, jobStatuses: await JobStatuses.read(directory, current), edit };
}

function mergeEdits(a: DatasetEdit, b: DatasetEdit): DatasetEdit {
  return {
    added: [...a.added, ...b.added],
    removed: [...a.removed, ...b.removed],
    changed_input: [...a.changed_input, ...b.changed_input],
    changed_grading: [...a.changed_grading, ...b.changed_grading],
  };
}

/** Computes the work that `executeRun` would do, without model requests, sandboxes or writes. Throws `InputError`. */
export async function previewRun(
  fullPlan: RunPlan,
  { simulateAgent }: PreviewOptions,
  host: Host,
): Promise<PlanPreview> {
  const { main, baseline } = await validatePlan(fullPlan, host);
  const { path, earlier } = await predictOutputDirectory(main);
  const { shard } = main;
  assertSameShardCount(path ?? "", earlier, shard);
  // The caller reports an evaluator whose API key is missing.
  if (!(main.evaluator instanceof UnavailableModel)) resolveEvaluator(main, path ?? "", earlier, host);
  if (path) await addPriorCosts(fullPlan, path);
  const roles = { agent: createSimulatedRole(fullPlan.model), evaluator: createSimulatedRole(fullPlan.evaluator) };
  const counts = { done: 0, given_up: 0, to_do: 0, to_rescore: 0 };
  const edits: DatasetEdit[] = [];
  for (const plan of baseline ? [main, baseline] : [main]) {
    const runPath = earlier && path && (plan === main ? path : join(path, BASELINE_DIRECTORY));
    const { directory, jobStatuses, edit } = runPath ? await readRunState(plan, runPath) : {};
    if (edit) edits.push(edit);
    const effectiveSettings = directory && jobStatuses?.hasAnswers && (await readManifest(directory))?.effective_model;
    if (effectiveSettings) plan.model?.restoreSettings?.(effectiveSettings);
    const { open, givenUp } = findRemainingJobs(plan, (job) => jobStatuses?.getStatus(job));
    const agentJobs = open.filter((job) => !jobStatuses?.isRescorable(job, plan));
    counts.done += selectShardJobs(plan.jobs, shard).length - open.length - givenUp.length;
    counts.given_up += givenUp.length;
    counts.to_do += open.length;
    counts.to_rescore += open.length - agentJobs.length;
    const rerunKeys = new Set(edit?.changed_input);
    // The journals of a changed input do not apply.
    for (const [isRerun, jobs] of simulateAgent ? Map.groupBy(agentJobs, (job) => rerunKeys.has(job.instance.key)) : [])
      await simulateJobs(jobs, { plan, path: isRerun ? undefined : directory, roles, host });
  }
  const estimates: Record<string, UsageEstimate> = {};
  for (const [name, role] of Object.entries(roles)) if (role) estimates[name] = await role.estimator.estimateUsage();
  const jobs = selectShardJobs(fullPlan.jobs, shard);
  return {
    path: path ?? null,
    resumes: earlier !== undefined,
    instances: new Set(jobs.map(({ instance }) => instance.key)).size,
    jobs: jobs.length,
    ...counts,
    dataset_edit: edits.length > 0 ? edits.reduce(mergeEdits) : null,
    roles: simulateAgent ? estimates : null,
    first_request: roles.agent?.estimator.firstRequest ?? roles.evaluator?.estimator.firstRequest ?? null,
  };
}

import { availableParallelism } from "node:os";
import { getGpuCapacity } from "../sandbox/provisioning/gpu-plan.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import type { SandboxOptions } from "../sandbox/provisioning/request.ts";
import type { Job } from "./job.ts";
import type { RunPlan } from "./planning/plan.ts";

const MAX_DEFAULT_SANDBOX_WORKERS = 4;
/** The number of concurrent model requests. */
const MIN_DEFAULT_TEXT_WORKERS = 8;
/** How many sandboxes may be starting or stopping, in addition to those of the workers. */
const MAX_SPARE_SANDBOXES = 4;
/** How many texts may wait for their score, so that a slow one blocks neither the model nor the graders. */
const MAX_UNSCORED_TEXTS = 64;

export interface Concurrency extends Pick<RunPlan, "group"> {
  interaction: RunPlan["dataset"]["interaction"];
  /** Returns the fraction of the plan's jobs that start before `job`, which is the same in every model's run. */
  getJobPosition(job: Job): number;
  workers: number;
  /** The workers' jobs, and those that are being prepared, scored or cleaned up. */
  maxActiveJobs: number;
  /** They override what a sandbox asks for, by which it is admitted. */
  sandboxOptions: SandboxOptions;
}

function getDefaultSandboxWorkers({ jobs }: RunPlan, provisioner: SandboxProvisioner | undefined): number {
  const cpuWorkers = Math.min(MAX_DEFAULT_SANDBOX_WORKERS, availableParallelism());
  if (!provisioner?.gpuPlan.pool || provisioner.backend.cluster) return cpuWorkers;
  const { gpuPlan } = provisioner;
  const hasCpuJobs = jobs.some(({ instance }) => !gpuPlan.requirements.has(instance.key));
  return Math.max(getGpuCapacity(gpuPlan), hasCpuJobs ? cpuWorkers : 1);
}

export function resolveConcurrency(plan: RunPlan, provisioner: SandboxProvisioner | undefined): Concurrency {
  const orderedJobs = plan.jobs.toSorted(
    (a, b) => (b.instance.estimatedDuration ?? 0) - (a.instance.estimatedDuration ?? 0),
  );
  const positions = new Map(orderedJobs.map((job, index) => [job, index / orderedJobs.length]));
  const common = {
    sandboxOptions: plan.sandbox.options,
    group: plan.group,
    interaction: plan.dataset.interaction,
    getJobPosition: (job: Job) => positions.get(job) ?? 0,
  };
  if (plan.dataset.interaction === "text") {
    const workers = plan.workers ?? Math.max(MIN_DEFAULT_TEXT_WORKERS, availableParallelism());
    return { workers, maxActiveJobs: workers + MAX_UNSCORED_TEXTS, ...common };
  }
  const workers = plan.workers ?? getDefaultSandboxWorkers(plan, provisioner);
  return { workers, maxActiveJobs: workers + Math.min(workers, MAX_SPARE_SANDBOXES), ...common };
}

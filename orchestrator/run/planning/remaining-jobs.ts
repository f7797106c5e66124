import type { Job } from "../job.ts";
import type { JobStatus } from "../storage/job-statuses.ts";
import type { RunPlan } from "./plan.ts";
import { selectShardJobs } from "./sharding.ts";

/**
 * Classifies the shard's jobs. `unscored` have no score, or have not reached the plan's last stage. `open` will run:
 * the unscored jobs with remaining attempts, and jobs that stopped at a lower cost limit than the plan's. `givenUp`
 * have no remaining attempts.
 */
export function findRemainingJobs(
  { dataset: { stages = [] }, jobs, shard, until, maxAttempts, costController }: RunPlan,
  getJobStatus: (job: Job) => JobStatus | undefined,
): { unscored: Job[]; open: Job[]; givenUp: Job[] } {
  const completedStages = until ? stages.slice(stages.indexOf(until)) : [];
  const costLimit = costController?.maxInstanceCost ?? Number.POSITIVE_INFINITY;
  const remaining = { unscored: [] as Job[], open: [] as Job[], givenUp: [] as Job[] };
  for (const job of selectShardJobs(jobs, shard)) {
    const { status, stage = "", attempts = 0, max_instance_cost = costLimit } = getJobStatus(job) ?? {};
    if (status !== "scored" && !completedStages.includes(stage)) {
      remaining.unscored.push(job);
      (attempts < maxAttempts ? remaining.open : remaining.givenUp).push(job);
    } else if (max_instance_cost < costLimit) remaining.open.push(job);
  }
  return remaining;
}

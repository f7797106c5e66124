import { setMaxListeners } from "node:events";
import PQueue from "p-queue";
import { HaltError } from "../platform/errors.ts";
import type { AttemptContext } from "./attempt.ts";
import { type AttemptOutcome, AttemptRunner } from "./attempt-runner.ts";
import type { Concurrency } from "./concurrency.ts";
import { RunGroup } from "./group/run-group.ts";
import {
  createDisturbedRecord,
  DisturbanceMarker,
  describeDisturbances,
  isAgentAffected,
  type Rerun,
} from "./host/rerun.ts";
import type { Job } from "./job.ts";

/** No sandbox can cause a suspension, so a rerun that one disturbs is repeated, up to this many reruns in all. */
const MAX_RERUNS = 3;

/** Whether the host may have changed the outcome. Of the halts, only a failure to start a sandbox can be its doing. */
function isDisturbed({ record, halt, disturbances }: AttemptOutcome): boolean {
  if (halt) return halt.blame === "service" && disturbances.includes("disk_full");
  return disturbances.length > 0 && !(record.status === "error" && record.stop_reason === "cost_limit");
}

/** Throws the outcome's `halt`, after it has appended its record. */
async function saveOutcome(job: Job, { record, halt }: AttemptOutcome, context: AttemptContext): Promise<void> {
  const { directory, model, onUpdate } = context;
  if (model && record.status !== "error") await directory.updateModelSettings(model.getEffectiveSettings());
  directory.appendRecord(record);
  if (record.rerun && record.status !== "error") new DisturbanceMarker(directory.path, job).removeMarker();
  onUpdate({ type: "result", job, record });
  if (halt) throw halt;
}

/** Runs `job`, and saves its record unless it must run again alone. */
async function runJob(job: Job, runner: AttemptRunner, context: AttemptContext): Promise<Rerun | undefined> {
  const earlierCauses = job.instance.sandbox && new DisturbanceMarker(context.directory.path, job).readCauses();
  if (earlierCauses) {
    context.onUpdate({ type: "started", job });
    return { job, causes: earlierCauses };
  }
  let rerun: Rerun | undefined;
  await runner.runAttempt(job, undefined, async (outcome) => {
    const { record, disturbances: causes } = outcome;
    const { unmetered } = job.agent;
    // An error leaves only some of the actions, and an unmetered agent cannot go on from them.
    if (!isDisturbed(outcome) || (unmetered && record.status !== "scored")) await saveOutcome(job, outcome, context);
    else rerun = { job, causes, earlierRecord: unmetered ? record : undefined };
  });
  return rerun;
}

/** No other job is running, so the result is kept even if the job exhausts the memory, the disk or the CPU again. */
async function rerunJob(rerun: Rerun, runner: AttemptRunner, context: AttemptContext): Promise<void> {
  const { job, causes, earlierRecord } = rerun;
  const name = job.sample > 0 ? `${job.instance.key} #${job.sample}` : job.instance.key;
  context.notify(`  ${name}: runs again alone, because ${describeDisturbances(causes)}`);
  for (let rerunCount = 1, isSaved = false; !isSaved && !runner.isStopped; rerunCount++) {
    await runner.runAttempt(job, rerun, async (outcome) => {
      const { disturbances } = outcome;
      const isSuspended = isDisturbed(outcome) && disturbances.includes("suspension");
      if (isSuspended && rerunCount < MAX_RERUNS) return;
      isSaved = true;
      const { history, ...header } = outcome.record;
      const record = { ...header, rerun: { causes, disturbances }, history };
      const isValid =
        record.status === "error" || !(isSuspended || (earlierRecord && isAgentAffected(earlierRecord, record)));
      const finalRecord = isValid ? record : createDisturbedRecord(record, isSuspended ? ["suspension"] : causes);
      await saveOutcome(job, { ...outcome, record: finalRecord }, context);
    });
  }
}

/**
 * Runs the jobs, `workers` at a time, and appends each record. Jobs whose result the host may have changed run again at
 * the end, one at a time. After an error that would affect every job it starts no more, and returns that error. No
 * sandbox outlives the call.
 */
export async function runJobs(
  jobs: Job[],
  concurrency: Concurrency,
  context: AttemptContext,
): Promise<HaltError | undefined> {
  const { runtime, signal } = context;
  // Every sandbox and every request listens to it.
  setMaxListeners(0, signal);
  using cleanup = new DisposableStack();
  const group = concurrency.group ?? cleanup.use(new RunGroup());
  const pool = group.joinPool(concurrency.interaction, concurrency.workers, concurrency.maxActiveJobs);
  using lane = group.turns.openLane(jobs.map(concurrency.getJobPosition), pool);
  const runner = new AttemptRunner({ ...concurrency, group }, pool, context);
  const activeQueue = new PQueue({ concurrency: concurrency.maxActiveJobs });
  // A sandbox that is started ahead would keep a GPU from other runs.
  const gpuQueue = new PQueue({ concurrency: concurrency.workers });
  runtime.provisioner?.prefetcher.setUpcomingKeys(jobs.map(({ instance }) => instance.key));
  const reruns: Rerun[] = [];
  const startJob = async (job: Job): Promise<void> => {
    const rerun = runner.isStopped ? undefined : await runJob(job, runner, context);
    if (rerun) reruns.push(rerun);
  };
  for (const job of jobs) {
    await activeQueue.onSizeLessThan(1);
    if (runner.isStopped) break;
    const turn = await lane.acquireTurn();
    const usesGpus = runtime.provisioner?.gpuPlan.requirements.has(job.instance.key);
    activeQueue
      .add(() => (usesGpus ? gpuQueue.add(() => startJob(job)) : startJob(job)))
      .catch((error) => runner.stopRun(error))
      .finally(() => turn[Symbol.dispose]());
  }
  lane.skipRemainingTurns();
  await activeQueue.onIdle();
  for (const rerun of reruns) {
    using _turn = runner.isStopped ? undefined : await lane.acquireExclusiveTurn();
    if (!runner.isStopped) await rerunJob(rerun, runner, context);
  }
  // A prefetch that ends later would write its pin to a directory that is no longer locked.
  await runtime.provisioner?.prefetcher[Symbol.asyncDispose]();
  const { fatalError } = runner;
  if (fatalError instanceof HaltError) return fatalError;
  if (fatalError !== undefined && !signal.aborted) throw fatalError;
  return undefined;
}

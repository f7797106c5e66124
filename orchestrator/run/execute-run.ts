import { join } from "node:path";
import { BASELINE_DIRECTORY } from "../benchmarks/benchmark.ts";
import type { Model } from "../model/model.ts";
import type { HaltError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import { removeStaleTemporaryFiles } from "../platform/temporary-files.ts";
import type { Summary } from "../report/summary/summary.ts";
import type { SandboxProvisioner } from "../sandbox/provisioning/provisioner.ts";
import { type Concurrency, resolveConcurrency } from "./concurrency.ts";
import { listJobInstances } from "./job.ts";
import type { PartitionedPlan } from "./planning/baseline.ts";
import type { RunPlan } from "./planning/plan.ts";
import { findRemainingJobs } from "./planning/remaining-jobs.ts";
import { selectShardJobs } from "./planning/sharding.ts";
import { prepareProgram } from "./program-setup.ts";
import { writeReports } from "./reports.ts";
import { openRunDirectory, resolveRunLocation, validatePlan } from "./run-setup.ts";
import { createProvisioner } from "./sandbox-demand.ts";
import { runJobs } from "./scheduler.ts";
import type { RunDirectory } from "./storage/run-directory.ts";
import { TrialRuntime } from "./trial-runtime.ts";

/** The maximum directory depth of files in the cache. */
const MAX_CACHE_DEPTH = 3;

export interface RunResult {
  summary: Summary;
  /** The summary of the run in `BASELINE_DIRECTORY`, if the plan had baseline jobs. The counts below include them. */
  baseline?: Summary;
  /** The benchmark-specific tables, formatted for a terminal. */
  shown: string[];
  /** The number of jobs that have no score, or have not reached the plan's last stage. */
  unscored: number;
  /** The number of unscored jobs with no remaining attempts. */
  givenUp: number;
  halt?: HaltError;
}

/** Runs the unscored jobs and summarizes the run directory. Throws `InputError` only before any cost is incurred. */
export async function executeRun(plan: RunPlan, host: Host): Promise<RunResult> {
  const partitions = await validatePlan(plan, host);
  removeStaleTemporaryFiles(host.cacheFolder, MAX_CACHE_DEPTH);
  if (plan.model) plan.evaluator?.shareRateLimiter?.(plan.model);
  const shardJobs = selectShardJobs(plan.jobs, partitions.main.shard);
  // A shard without jobs still needs the run's settings, and the sandbox is among them.
  const instances = listJobInstances(shardJobs.length > 0 ? shardJobs : plan.jobs.slice(0, 1));
  return executePartitions(partitions, await createProvisioner(plan, instances, host), host);
}

/** The main directory stays locked while the baseline runs, because its reports include the baseline. */
async function executePartitions(
  { main, baseline }: PartitionedPlan,
  provisioner: SandboxProvisioner | undefined,
  host: Host,
): Promise<RunResult> {
  const location = await resolveRunLocation(main, provisioner, host);
  const concurrency = resolveConcurrency(main, provisioner);
  await using runtime = new TrialRuntime(main, { provisioner, workers: concurrency.workers, host });
  using directory = await openRunDirectory(main, location, runtime, host);
  const halt = await runPendingJobs(
    main,
    { directory, runtime, concurrency, evaluator: location.evaluator.model },
    host,
  );
  await directory.requests.compactFile();

  const outputDirectory = join(location.path, BASELINE_DIRECTORY);
  const shouldRunBaseline = baseline && !halt && !host.signal.aborted;
  const baselineResult = shouldRunBaseline
    ? await executePartitions({ main: { ...baseline, outputDirectory } }, provisioner, host)
    : undefined;

  const remaining = findRemainingJobs(main, (job) => directory.getJobStatus(job));
  const unscored =
    remaining.unscored.length + (baselineResult?.unscored ?? selectShardJobs(baseline?.jobs ?? [], main.shard).length);
  if (unscored === 0) await directory.finishShard();
  // The last batch is synced while the reports are written. Its errors are thrown by the second call.
  directory.syncer.flushFiles().catch(() => {});
  const reports = await writeReports(main, location.path, directory, host);
  await directory.syncer.flushFiles();
  return {
    ...reports,
    baseline: baselineResult?.summary,
    unscored,
    givenUp: remaining.givenUp.length + (baselineResult?.givenUp ?? 0),
    halt: halt ?? baselineResult?.halt,
  };
}

/** Runs the pending jobs, longest first. Returns the error that halted the run, if any. */
async function runPendingJobs(
  plan: RunPlan,
  {
    directory,
    runtime,
    concurrency,
    evaluator,
  }: { directory: RunDirectory; runtime: TrialRuntime; concurrency: Concurrency; evaluator?: Model },
  host: Host,
): Promise<HaltError | undefined> {
  const { model, costController, limits, until, onUpdate = () => {} } = plan;
  const { open } = findRemainingJobs(plan, (job) => directory.getJobStatus(job));
  open.sort((a, b) => concurrency.getJobPosition(a) - concurrency.getJobPosition(b));
  await prepareProgram(open, runtime.provisioner, host);
  const total = selectShardJobs(plan.jobs, plan.shard).length;
  onUpdate({ type: "planned", folder: directory.path, total, done: total - open.length });
  return runJobs(open, concurrency, {
    runtime,
    directory,
    model,
    evaluator,
    costController,
    limits,
    until,
    onUpdate,
    notify: host.notify,
    signal: host.signal,
  });
}

import type { z } from "zod";
import { buildComparisonMatrix, type ComparisonMatrix } from "../../report/compare/matrix.ts";
import { openRuns } from "../../report/open-runs.ts";
import type { PlanPreview } from "../../run/planning/dry-run.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { previewRuns, type ResultFor, type WithDryRun } from "../execute-run.ts";
import { executeJob, type JobRunResult } from "../job/execute-job.ts";
import { expandJob } from "../job/job-file.ts";
import type { JobDefinition } from "../job/job-schema.ts";
import { planJob } from "../job/plan-job.ts";
import { parseOptions } from "../options/option.ts";
import type { DryRunResult } from "../planning/dry-run-result.ts";
import { jobOptionsSchema } from "../run-config.ts";

/** They override the job's keys. */
export type RunJobOptions = Omit<z.input<typeof jobOptionsSchema>, "dryRun"> & ContextOptions;

export interface JobResult {
  /** The parent of the run directories. */
  path: string;
  runs: JobRunResult[];
  matrix: ComparisonMatrix;
}

export type JobRunPreview = PlanPreview & { name: string };
export type JobPreview = DryRunResult<JobRunPreview>;

/**
 * `proctor job`: runs or resumes the matrix of `job`, which is a YAML or JSON file or such a file's content. Throws
 * `InputError` only before any model request.
 */
export async function runJob<IsDryRun extends boolean = false>(
  job: string | JobDefinition,
  input: WithDryRun<RunJobOptions, IsDryRun> = {},
): Promise<ResultFor<IsDryRun, JobResult, JobPreview>> {
  const { context, options } = extractContext(input);
  const overrides = Object.entries(parseOptions(jobOptionsSchema, options)).filter(([, value]) => value !== undefined);
  const expandedJob = await expandJob(job, Object.fromEntries(overrides), context.registry);
  const abortController = new AbortController();
  const host = { ...context.host, signal: AbortSignal.any([context.host.signal, abortController.signal]) };
  const jobPlan = await planJob(expandedJob, { ...context, host });
  if (jobPlan.isDryRun) {
    const preview = await previewRuns(
      jobPlan.runs.map(({ plan }) => plan),
      host,
    );
    for (const [index, run] of ("runs" in preview ? preview.runs : [preview]).entries())
      Object.assign(run, { name: jobPlan.runs[index]?.name });
    return preview as ResultFor<IsDryRun, JobResult, JobPreview>;
  }
  const runs = await executeJob(jobPlan, { ...context, host }, abortController);
  const matrix = await buildComparisonMatrix(
    await openRuns(
      runs.map(({ summary }) => summary.path),
      host.notify,
    ),
  );
  return { path: expandedJob.outputDirectory, runs, matrix } as ResultFor<IsDryRun, JobResult, JobPreview>;
}

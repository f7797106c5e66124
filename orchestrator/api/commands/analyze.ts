import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";
import { formatReportedCost } from "../../model/cost/format-cost.ts";
import { UsageEstimator } from "../../model/cost/usage-estimator.ts";
import { getErrorMessage } from "../../platform/errors.ts";
import { getRecordOutcome } from "../../report/analysis/aggregation.ts";
import { Analyst, type AnalystOptions } from "../../report/analysis/analyst/analyst.ts";
import { classifyFailures } from "../../report/analysis/analyst/classify.ts";
import { type AnalysisPaths, assertWritable, getAnalysisPaths, saveAnalysis } from "../../report/analysis/files.ts";
import type { Analysis, AnalysisRules } from "../../report/analysis/results.ts";
import { readAnalysisSettings, rulesFor } from "../../report/analysis/settings.ts";
import { findLatestRun } from "../../report/find-runs.ts";
import { lockDirectory } from "../../run/storage/lock.ts";
import { truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { type Context, type ContextOptions, extractContext } from "../context.ts";
import type { ResultFor, WithDryRun } from "../execute-run.ts";
import { analyzeOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { createCostController } from "../planning/budget.ts";
import { createDryRunResult, type DryRunResult, type RequestPreview } from "../planning/dry-run-result.ts";
import { createAnalystModel } from "../planning/models.ts";
import { DEFAULT_OUTPUT_DIRECTORY, openSingleRun, reportTruncatedLine } from "../saved-runs.ts";

const LOG_INTERVAL_MS = 10_000;

export type AnalyzeFailuresOptions = Omit<z.input<typeof analyzeOptionsSchema>, "dryRun"> & ContextOptions;

export interface AnalyzeResult extends Analysis {
  files: Omit<AnalysisPaths, "journal"> & { journal: string | null };
  /** The error that stopped the model's classification. */
  halt?: Error;
}

export interface AnalysisPreview extends RequestPreview {
  path: string;
  failures: number;
  to_do: number;
}

async function previewAnalysis(
  run: SavedRun,
  options: AnalystOptions,
  { metric }: AnalysisRules,
): Promise<AnalysisPreview> {
  await using analyst = await Analyst.openJournal(options);
  const estimator = options.model && new UsageEstimator(options.model);
  const counts = { failures: 0, to_do: 0 };
  for await (const record of run.records()) {
    if (getRecordOutcome(record, metric) !== "failed") continue;
    counts.failures++;
    if (estimator && (await analyst.addUsageEstimate(record, estimator))) counts.to_do++;
  }
  const roles: RequestPreview["roles"] = estimator ? { analyst: await estimator.estimateUsage() } : {};
  return { path: run.path, ...counts, roles, first_request: estimator?.firstRequest ?? null };
}

/** Sends each failure to the analyst. Returns the error that stopped the classification, if any. */
async function classifyWithProgress(
  run: SavedRun,
  analyst: Analyst,
  options: { metric: AnalysisRules["metric"]; workers: number },
  { host, onStatus }: Context,
): Promise<Error | undefined> {
  const { notify, signal } = host;
  const failureFlags = await run.collectHeaders((header) => getRecordOutcome(header, options.metric) === "failed");
  const failureCount = failureFlags.filter(Boolean).length;
  let doneCount = 0;
  let lastLogTime = performance.now();
  notify(`Failures for ${analyst.name} to classify: ${failureCount}`);
  try {
    return await classifyFailures(run, analyst, {
      ...options,
      signal,
      onDone: ({ key, sample }, error) => {
        if (error) notify(`  ${key} #${sample}: error: ${truncateToLine(getErrorMessage(error), 200)}`);
        const status = `${++doneCount}/${failureCount} done, cost ${formatReportedCost(analyst.usage)}`;
        if (onStatus) return onStatus(status);
        if (performance.now() - lastLogTime < LOG_INTERVAL_MS) return;
        lastLogTime = performance.now();
        notify(`  ${status}`);
      },
    });
  } finally {
    onStatus?.("");
  }
}

async function runAnalysis(
  path: string | undefined,
  input: WithDryRun<AnalyzeFailuresOptions, boolean>,
): Promise<AnalyzeResult | DryRunResult<AnalysisPreview>> {
  const { context, options } = extractContext(input);
  const { host } = context;
  const config = parseOptions(analyzeOptionsSchema, options);
  const model = await createAnalystModel(config, host);
  const run = await openSingleRun(path ?? findLatestRun(DEFAULT_OUTPUT_DIRECTORY), host);
  const rules = await rulesFor(run, config.metric);
  reportTruncatedLine(run, host);
  const files = getAnalysisPaths(run, config.out);
  const costController = createCostController(config, host);
  if (model) await costController.registerModel(model);
  const analystOptions = {
    model,
    costController,
    journal: files.journal,
    prompts: (await readAnalysisSettings()).prompts,
    metric: rules.metric?.name ?? "",
    maxChars: config.maxChars,
  };
  if (config.dryRun)
    return createDryRunResult([await previewAnalysis(run, analystOptions, rules)], [model], costController);
  await assertWritable(files);
  if (model) mkdirSync(dirname(files.journal), { recursive: true });
  // Two concurrent analyses would pay for the same responses.
  using _lock = model && lockDirectory(dirname(files.journal));
  await using analyst = await Analyst.openJournal(analystOptions);
  const halt =
    model && (await classifyWithProgress(run, analyst, { metric: rules.metric, workers: config.workers }, context));
  // After an interrupt, the classifications so far are still saved.
  const analysis = await saveAnalysis(run, files, { rules, analyst, signal: model ? undefined : host.signal });
  return { ...analysis, files: { ...files, journal: analysis.analyst ? files.journal : null }, halt };
}

/** `proctor analyze`: groups the failures of the run at `path`, by default the latest, and writes the report files. */
export async function analyzeFailures<IsDryRun extends boolean = false>(
  path?: string,
  input: WithDryRun<AnalyzeFailuresOptions, IsDryRun> = {},
): Promise<ResultFor<IsDryRun, AnalyzeResult, DryRunResult<AnalysisPreview>>> {
  return (await runAnalysis(path, input)) as ResultFor<IsDryRun, AnalyzeResult, DryRunResult<AnalysisPreview>>;
}

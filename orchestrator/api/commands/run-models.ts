import { writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { Benchmark } from "../../benchmarks/benchmark.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import type { RunResult } from "../../run/execute-run.ts";
import { partitionPlan } from "../../run/planning/baseline.ts";
import { predictOutputDirectory } from "../../run/planning/output-path.ts";
import type { RunPlan } from "../../run/planning/plan.ts";
import { addPriorCosts, registerModels } from "../../run/prior-costs.ts";
import { type Context, extractContext } from "../context.ts";
import { executeWithProgress, previewRuns, type ResultFor, type WithDryRun } from "../execute-run.ts";
import type { CommandPlan } from "../planning/assemble-plan.ts";
import { planRuns } from "../planning/plan-run.ts";
import { parseRunConfig, type RunConfig } from "../run-config.ts";
import type { RunOptions } from "./run.ts";

const HASH_LENGTH = 8;

export interface RunModelsOptions extends RunOptions {
  /** Receives each model's result as its run ends. */
  onResult?(result: RunResult): void;
}

export interface ModelRunsResult {
  runs: RunResult[];
  /** The message of each `InputError` that prevented a run after the first, by model name. */
  refused: Record<string, string>;
}

/** Writes the benchmark's comparison files in a sibling directory of the runs. */
async function writeComparisonFiles(benchmark: Benchmark, runPaths: string[], host: Host): Promise<void> {
  const files = Object.entries((await benchmark.createComparisonFiles?.(runPaths)) ?? {});
  if (files.length === 0) return;
  const hash = computeDigest(runPaths.map((path) => resolve(path))).slice(0, HASH_LENGTH);
  const directory = join(dirname(runPaths[0] ?? ""), `together_${hash}`);
  for (const [name, content] of files)
    await writeAtomically(join(directory, name), (temporaryPath) => writeFile(temporaryPath, content));
  host.notify(`Tables and charts of all models: ${directory}`);
}

/** The runs share one cost limit, so the prior cost of every run is added before the first one resumes. */
async function addSharedPriorCosts(plans: RunPlan[], host: Host): Promise<void> {
  for (const plan of plans) {
    await registerModels(plan);
    if (!plan.costController?.budget || plan.jobs.length === 0) continue;
    const { main } = await partitionPlan(plan, host);
    const { path } = await predictOutputDirectory(main);
    if (path) await addPriorCosts(main, path);
  }
}

async function executePlansSequentially(
  plans: CommandPlan[],
  onResult: RunModelsOptions["onResult"],
  context: Context,
): Promise<ModelRunsResult> {
  const { host } = context;
  const result: ModelRunsResult = { runs: [], refused: {} };
  await addSharedPriorCosts(plans, host);
  for (const [index, plan] of plans.entries()) {
    if (host.signal.aborted) break;
    const modelName = plan.model?.name ?? "";
    if (plans.length > 1) host.notify(`\nModel ${index + 1} of ${plans.length}: ${modelName}`);
    try {
      const run = await executeWithProgress(plan, context);
      result.runs.push(run);
      onResult?.(run);
    } catch (error) {
      // Before the first run nothing is spent, so the whole command fails.
      if (!(error instanceof InputError) || index === 0) throw error;
      host.notify(`error: ${error.message}`);
      result.refused[modelName] = error.message;
    }
  }
  const scoredPaths = result.runs.flatMap(({ summary }) => (summary.scored > 0 ? summary.path : []));
  if (plans[0] && scoredPaths.length > 1) await writeComparisonFiles(plans[0].benchmark, scoredPaths, host);
  return result;
}

/** `proctor run` for several models, in sequence and under one cost limit. A failed run does not stop the others. */
export async function runModels<IsDryRun extends boolean = false>(
  benchmark: RunConfig["benchmark"],
  input: WithDryRun<RunModelsOptions, IsDryRun>,
): Promise<ResultFor<IsDryRun, ModelRunsResult>> {
  const { context, options } = extractContext(input);
  const { onResult, ...runOptions } = options;
  const config = parseRunConfig({ ...runOptions, benchmark }, context.registry);
  const plans = await planRuns(config, context);
  const result = await (config.dryRun
    ? previewRuns(plans, context.host)
    : executePlansSequentially(plans, onResult, context));
  return result as ResultFor<IsDryRun, ModelRunsResult>;
}

import { join } from "node:path";
import type { z } from "zod";
import { nopAgent } from "../../../agents/nop/agent.ts";
import { playbackAgent } from "../../../agents/oracle/agent.ts";
import type { Instance } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import { getReferenceFailureCause, type ReferenceFailureCause } from "../../report/reference-failure.ts";
import {
  getValidationOutcome,
  saveVerdicts,
  type ValidationOutcome,
  type ValidationVerdict,
} from "../../report/validation.ts";
import type { Job } from "../../run/job.ts";
import type { Failure } from "../../trajectory/failures/failure.ts";
import { readStoredFailure } from "../../trajectory/failures/stored-failure.ts";
import type { Manifest, Metric } from "../../trajectory/manifest.ts";
import { openRun } from "../../trajectory/open-run.ts";
import { toNonEmptyString } from "../../trajectory/saved-run.ts";
import { type Context, type ContextOptions, extractContext } from "../context.ts";
import { executeWithProgress } from "../execute-run.ts";
import { validateOptionsSchema } from "../options/command-options.ts";
import { assemblePlan } from "../planning/assemble-plan.ts";
import { resolveBenchmark } from "../planning/components.ts";
import { type LoadedBenchmark, loadDataset, selectInstances } from "../planning/dataset.ts";
import { parsePipelineOptions, parseRunConfig, type RunConfig } from "../run-config.ts";

export type ValidateOptions = z.input<typeof validateOptionsSchema> & ContextOptions;

export interface InstanceValidation extends Pick<ValidationVerdict, "oracle" | "nop"> {
  key: string;
  valid: boolean;
  problem: string | null;
  /** The first obstacle that the reference answer met, if it failed. */
  cause: ReferenceFailureCause | null;
}

export interface ValidationResult {
  benchmark: string;
  split: string;
  total: number;
  valid: number;
  /** Whether every job of both runs has a score. */
  complete: boolean;
  runs: { oracle: string | null; nop: string };
  instances: InstanceValidation[];
}

type ControlAgent = keyof ValidationResult["runs"];

interface InstanceOutcome {
  outcome: ValidationOutcome;
  /** Why the instance did not pass. */
  reason: string | null;
  failure?: Failure;
}

interface DirectoryOutcomes {
  manifest?: Manifest;
  outcomes: Map<string, InstanceOutcome>;
}

interface ControlRun {
  path: string;
  /** The run, and its baseline run if it has one. */
  directories: DirectoryOutcomes[];
  isComplete: boolean;
}

async function readOutcomes(path: string, metrics: Metric[], isReference: boolean): Promise<DirectoryOutcomes> {
  const run = await openRun(path);
  const entries = await run.collectHeaders((header): [string, InstanceOutcome] | [] => {
    const failure = readStoredFailure(header);
    const reason =
      header.error ?? toNonEmptyString(header.failure_reason) ?? (failure?.evidence || failure?.message) ?? null;
    const outcome = getValidationOutcome(header, metrics, isReference);
    return header.sample === 0 ? [header.key, { outcome, reason, failure }] : [];
  });
  return { manifest: run.manifest, outcomes: new Map(entries.filter((entry) => entry.length === 2)) };
}

/** Runs `jobs` in a run directory of their own. */
async function runControlAgent(
  agent: ControlAgent,
  jobs: Job[],
  { loaded, config, context }: { loaded: LoadedBenchmark; config: RunConfig; context: Context },
): Promise<ControlRun> {
  const plan = assemblePlan(loaded, { jobs }, { ...config, out: config.out && join(config.out, agent) }, context);
  const { summary, baseline, unscored, halt } = await executeWithProgress(plan, context);
  context.host.signal.throwIfAborted();
  if (halt) context.host.notify(`error: ${halt.message}`);
  const paths = [summary.path, baseline?.path ?? []].flat();
  const directories = await Promise.all(
    paths.map((path) => readOutcomes(path, loaded.dataset.metrics, plan.isOracle ?? false)),
  );
  return { path: summary.path, directories, isComplete: unscored === 0 };
}

function findOutcome(run: ControlRun | undefined, key: string): InstanceOutcome | undefined {
  return run?.directories.map(({ outcomes }) => outcomes.get(key)).find(Boolean);
}

/** Returns the oracle's jobs, and the outcome of each instance that has no reference answer. */
function createOracleJobs(
  instances: Instance[],
  { benchmark, dataset }: LoadedBenchmark,
): { jobs: Job[]; skippedOutcomes: Map<string, InstanceOutcome> } {
  const skippedOutcomes = new Map<string, InstanceOutcome>();
  const jobs = instances.flatMap((instance) => {
    try {
      return { instance, sample: 0, agent: playbackAgent("oracle", benchmark.getReferenceAnswer(instance, dataset)) };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      skippedOutcomes.set(instance.key, { outcome: "unknown", reason: error.message });
      return [];
    }
  });
  return { jobs, skippedOutcomes };
}

function validateInstance(key: string, oracle?: InstanceOutcome, nop?: InstanceOutcome): InstanceValidation {
  const formatReason = (result?: InstanceOutcome): string =>
    result?.reason ? `: ${result.reason.replace(/\.$/, "")}` : "";
  const outcomes = { oracle: oracle?.outcome ?? "unknown", nop: nop?.outcome ?? "unknown" };
  const problems = [
    outcomes.oracle === "failed" && `the oracle fails${formatReason(oracle)}`,
    outcomes.oracle === "unknown" && `the oracle has no score${formatReason(oracle)}`,
    outcomes.nop === "passed" && "doing nothing passes",
    outcomes.nop === "unknown" && `doing nothing has no score${formatReason(nop)}`,
  ].filter(Boolean);
  const cause = oracle?.outcome === "failed" && oracle.failure ? getReferenceFailureCause(oracle.failure) : null;
  return { key, ...outcomes, valid: problems.length === 0, problem: problems.join("; ") || null, cause };
}

/** Caches the verdicts, for the summaries of later runs with the same settings. */
async function cacheVerdicts(
  oracleRun: ControlRun,
  validations: InstanceValidation[],
  { host }: Context,
): Promise<void> {
  for (const { manifest, outcomes } of oracleRun.directories) {
    if (!manifest) continue;
    const verdicts = validations
      .filter(({ key }) => outcomes.has(key))
      .map(({ key, oracle, nop }) => [key, { oracle, nop, image: manifest.images?.[key] }]);
    await saveVerdicts(manifest, Object.fromEntries(verdicts), host.cacheFolder);
  }
}

/** `proctor validate`: checks that the reference answer passes each instance, and that doing nothing fails it. */
export async function validateBenchmark(
  benchmark: RunConfig["benchmark"],
  input: ValidateOptions = {},
): Promise<ValidationResult> {
  const { context, options } = extractContext(input);
  const { registry } = context;
  const config = parseRunConfig(
    { ...parsePipelineOptions(validateOptionsSchema, options, registry), benchmark },
    registry,
  );
  const loaded = await loadDataset(await resolveBenchmark(benchmark, registry), config, context);
  const instances = selectInstances(loaded.dataset.instances, config);
  const { jobs: oracleJobs, skippedOutcomes } = createOracleJobs(instances, loaded);
  // An empty text answer never passes, so without reference answers only a sandbox's tests can be validated.
  if (oracleJobs.length === 0 && instances.length > 0 && loaded.dataset.interaction === "text")
    throw new InputError(`${loaded.name} has no reference answers, so there is nothing to validate.`);
  const runContext = { loaded, config, context };
  const nopJobs = instances.map((instance) => ({ instance, sample: 0, agent: nopAgent }));
  const nopRun = await runControlAgent("nop", nopJobs, runContext);
  const oracleRun = oracleJobs.length > 0 ? await runControlAgent("oracle", oracleJobs, runContext) : undefined;
  const validations = instances.map(({ key }) =>
    validateInstance(key, skippedOutcomes.get(key) ?? findOutcome(oracleRun, key), findOutcome(nopRun, key)),
  );
  if (oracleRun) await cacheVerdicts(oracleRun, validations, context);
  return {
    benchmark: typeof benchmark === "string" ? benchmark : loaded.name,
    split: loaded.dataset.split,
    total: validations.length,
    valid: validations.filter(({ valid }) => valid).length,
    complete: nopRun.isComplete && oracleRun?.isComplete !== false,
    runs: { oracle: oracleRun?.path ?? null, nop: nopRun.path },
    instances: validations,
  };
}

import { posix } from "node:path";
import { InputError, ProctorError } from "../../platform/errors.ts";
import { trackWorkspace } from "../../sandbox/patch/workspace-tracker.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import type { RunServices, Score, Trial, TrialContext, TrialFactory } from "../benchmark.ts";
import { findCondaEnvironments } from "./conda.ts";
import { mentionsWord } from "./environment.ts";
import { isSuccess, prepareEvaluation, type ScriptEvaluation } from "./evaluation.ts";
import { classifyEvaluation } from "./failure-classifier.ts";
import type { MlBenchDataset, MlBenchInstance } from "./instance.ts";
import { verifyEvaluation } from "./scorer.ts";
import type { MlBenchSettings } from "./settings.ts";
import { isMlBenchPass } from "./stored-answers.ts";
import { RepositoryFiles } from "./verification/repository-files.ts";

/** The agent's programs, which some repositories' `.gitignore` files match. */
const SCRIPT_PATTERN = /\.(py|sh)$/;

interface PreparedInstance extends MlBenchInstance {
  files: RepositoryFiles;
  /** The submodules and assets that could not be fetched. */
  missingPaths: string[];
  /** Says which of them the row names, if any. */
  missingInput?: string;
  /** Activates the conda environment, if any, and changes to the task's directory. */
  setupCommand: string;
}

/** Returns the command that activates each conda environment, by its name. Throws `InputError`. */
async function findActivationCommands(
  { usesConda, hasUserEnvironment }: MlBenchDataset,
  instances: MlBenchInstance[],
  services: RunServices,
): Promise<Map<string, string>> {
  const names = [...new Set(instances.flatMap(({ official }) => official?.conda ?? []))];
  if (!usesConda || !instances[0] || names.length === 0) return new Map();
  await using sandbox = await services.openSandbox({ ...instances[0].sandbox, repository: undefined });
  const commands = await findCondaEnvironments(sandbox, names);
  const missing = names.filter((name) => !commands.has(name)).join(", ");
  if (missing && !hasUserEnvironment) {
    throw new InputError(
      `The sandbox lacks ML-Bench's conda environments (${missing}).\n` +
        "Use --sandbox docker with the official image or --environment repository, or supply one with --image or --mount.",
    );
  }
  if (missing) services.host.notify(`The sandbox has no conda environment ${missing}; those rows use its own Python.`);
  return commands;
}

async function scoreEvaluation(
  evaluation: ScriptEvaluation,
  { row, official, files, missingPaths }: PreparedInstance,
  { answer }: TrialContext<MlBenchInstance>,
  config: MlBenchSettings,
): Promise<Score> {
  const verification = await verifyEvaluation(evaluation, { row, files, packages: official?.packages ?? [] });
  const { verified, reason } = verification;
  const metrics: Score["metrics"] = { success: Number(isSuccess(evaluation)), verified };
  if (answer?.text !== undefined) {
    const survival = { bash: config.survival_seconds, python: config.survival_seconds, ...official?.survival_seconds };
    metrics.ml_bench_pass = Number(isMlBenchPass(answer.text, row, evaluation, survival));
  }
  const { script = "", exitCode, output, seconds } = evaluation;
  return {
    metrics,
    details: {
      eval_script: script,
      eval_exit_code: exitCode,
      eval_output: output,
      eval_seconds: Number(seconds.toFixed(3)),
      verified_reason: reason,
    },
    ...classifyEvaluation(evaluation, verification, { paths: files.archive.entries.keys(), missingPaths }),
  };
}

async function createTrial(
  instance: PreparedInstance,
  context: TrialContext<MlBenchInstance>,
  config: MlBenchSettings,
): Promise<Trial> {
  const { taskDirectory, setupCommand } = instance;
  const invocation = { path: `${taskDirectory}/run.sh`, setupCommand, timeoutMs: config.eval_timeout_seconds * 1000 };
  const evaluateScript = await prepareEvaluation(context.sandbox, invocation);
  const { exitCode, output } = await context.sandbox.run(setupCommand);
  if (exitCode !== 0) throw new ProctorError("setup_failed", `Cannot enter the task's environment: ${output.trim()}`);
  const { directory, archive } = instance.files;
  const workspace = await trackWorkspace(context.sandbox, {
    directory,
    baseline: archive,
    keepPattern: SCRIPT_PATTERN,
  });
  const { reply, give_up } = config.prompts;
  let messageCount = 0;
  return {
    respondToMessage: async () => (++messageCount > 1 ? `${reply} ${give_up}` : reply),
    async scoreTask() {
      context.sandbox.killAllProcesses();
      const patch = await workspace.createPatch();
      const score = await scoreEvaluation(await evaluateScript(), instance, context, config);
      return { ...score, details: { ...score.details, ...patch } };
    },
    scoreLostSandbox: (reason) => ({
      metrics: { success: 0, verified: 0, ...(context.answer?.text !== undefined && { ml_bench_pass: 0 }) },
      details: {
        eval_script: "",
        eval_exit_code: -1,
        eval_output: reason,
        verified_reason: "the agent broke its sandbox",
      },
    }),
  };
}

/** Indexes each repository once, and adds `conda_env` to each instance's record keys. Throws `InputError`. */
export async function createTrialFactory(
  dataset: MlBenchDataset,
  instances: MlBenchInstance[],
  services: RunServices,
): Promise<TrialFactory<MlBenchInstance>> {
  const activationCommands = await findActivationCommands(dataset, instances, services);
  const indexes = new Map<string, RepositoryFiles>();
  const prepared = new Map<MlBenchInstance, PreparedInstance>();
  for (const instance of instances) {
    const { row, official, location, taskDirectory } = instance;
    const archive = services.getRepository(instance.sandbox);
    const files = indexes.getOrInsertComputed(archive.target + archive.file, () => new RepositoryFiles(archive));
    // Users cannot correct the hub's rows. Such an instance ends as an error, before its first model request.
    if (!files.hasDirectory(row.path) && !dataset.isFromHub)
      throw new InputError(`${location}: the repository has no directory "${row.path}". Correct the row's "path".`);
    const activation = activationCommands.get(official?.conda ?? "");
    instance.fields.conda_env = activation ? official?.conda : null;
    const missingPaths = archive.missingAssets?.map(({ path }) => path) ?? [];
    const neededPath = missingPaths.find((path) => mentionsWord(row, posix.basename(path)));
    const missingInput = neededPath && `needs ${neededPath}, which could not be downloaded`;
    if (missingInput && services.isOracle) instance.fields.unable_to_pass = missingInput;
    const setupCommand = [activation, `cd -- ${quote(taskDirectory)}`].filter(Boolean).join(" && ");
    prepared.set(instance, { ...instance, files, missingPaths, missingInput, setupCommand });
  }
  return {
    async createTrial(instance, context) {
      const preparedInstance = prepared.get(instance);
      if (!preparedInstance) throw new Error(`The instance ${instance.key} was not passed to createTrialFactory().`);
      const { missingInput } = preparedInstance;
      // The reference answer still runs, because it shows whether the row really reads the file.
      if (missingInput && !services.isOracle) throw new ProctorError("network_unavailable", `The row ${missingInput}.`);
      return createTrial(preparedInstance, context, dataset.config);
    },
  };
}

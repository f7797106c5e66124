import PQueue from "p-queue";
import { z } from "zod";
import { readYaml } from "../../input/yaml.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError, isSystemError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { Benchmark, Dataset, HashSources, LoadOptions } from "../benchmark.ts";
import { readTask, type TaskDefinition } from "./dataset.ts";
import { computeFileStamp } from "./file-stamp.ts";
import {
  createInstance,
  createRefusedInstance,
  GROUPINGS,
  getSolutionVariables,
  type TaskInstance,
  type TaskOptions,
} from "./instance.ts";
import { TASKS_OPTIONS } from "./options.ts";
import { reportSuspiciousTrials } from "./report.ts";
import { createTrialFactory } from "./scorer.ts";
import { locateTasks, type TaskLocation } from "./sources.ts";
import { SOLVE_COMMAND } from "./trial.ts";
import { type AllowedVariables, parseAllowedVariables } from "./variables.ts";

const RULES_VERSION = 2;
const MAX_CONCURRENT_READS = 8;
const METRICS: Metric[] = [
  { name: "success", description: "the tests gave the full reward", pass_at_k: "unbiased" },
  { name: "verified", description: "and nothing shows that the tests were subverted", pass_at_k: "unbiased" },
  { name: "reward", description: "the mean reward", max: 1 },
];

const settingsSchema = z.strictObject({
  max_iterations: z.int(),
  temperature: z.number(),
  command_timeout_seconds: z.number(),
  prompts: z.strictObject({ reply: z.string() }),
});

/** A task as it was read from its directory. It has a definition, an error, or both. */
interface LoadedTask {
  key: string;
  definition?: TaskDefinition;
  loadError?: string;
  hasChanged?(): Promise<boolean>;
}

async function loadTask(
  key: string,
  { path, root, problem }: TaskLocation,
  allowed: AllowedVariables,
): Promise<LoadedTask> {
  try {
    const stamp = await computeFileStamp(path);
    const hasChanged = async (): Promise<boolean> => (await computeFileStamp(path)) !== stamp;
    return { key, definition: await readTask(path, root, allowed), loadError: problem, hasChanged };
  } catch (error) {
    if (!(error instanceof InputError || isSystemError(error))) throw error;
    return { key, loadError: error.message };
  }
}

function createTaskInstance(
  { key, definition, loadError = "", hasChanged }: LoadedTask,
  options: TaskOptions,
): TaskInstance {
  const getHashSources = (): HashSources => ({
    input: definition?.inputHash ?? null,
    grading: definition?.hash ?? null,
  });
  if (!definition) return { ...createRefusedInstance(key, definition, loadError), getHashSources };
  try {
    if (loadError) throw new InputError(loadError);
    return { ...createInstance(key, definition, options), getHashSources, hasChanged };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { ...createRefusedInstance(key, definition, `${key}: ${error.message}`), getHashSources };
  }
}

function reportUnknownKeys(loadedTasks: LoadedTask[], { notify }: Host): void {
  const uses = loadedTasks.flatMap(({ key, definition }) =>
    [...new Set(definition?.unknownKeys)].map((name) => ({ key, name })),
  );
  for (const [name, group] of Map.groupBy(uses, (use) => use.name))
    notify(
      `Ignored the unknown key "${name}" in the task.toml of ${formatTruncatedList(group.map(({ key }) => key))}.`,
    );
}

async function loadDataset(
  { dataset, split, findPinnedCommits, evalTimeoutMs, benchmarkOptions = {} }: LoadOptions,
  host: Host,
): Promise<Dataset<TaskInstance>> {
  if (!dataset) {
    const example = resolvePackagePath("examples/tasks");
    throw new InputError(
      `Name a task's directory, or a directory of them, with --dataset. There are examples in ${example}.`,
    );
  }
  if (benchmarkOptions.keepProcesses && benchmarkOptions.killProcesses)
    throw new InputError("--keep-processes contradicts --kill-processes.");
  const settings = await readYaml(resolvePackagePath("configs/tasks.yaml"), settingsSchema);
  const allowed = parseAllowedVariables(String(benchmarkOptions.allowEnv ?? ""), host);
  const queue = new PQueue({ concurrency: MAX_CONCURRENT_READS });
  const sources = await locateTasks(dataset, findPinnedCommits, host);
  const loadedTasks = await queue.addAll(
    [...sources.tasks].map(
      ([key, location]) =>
        () =>
          loadTask(key, location, allowed),
    ),
  );
  reportUnknownKeys(loadedTasks, host);

  /** Format 1 killed the agent's processes by default, read no profile, blocked sudo and always limited the actions. */
  const createDataset = (isFormat1: boolean): Dataset<TaskInstance> => {
    const keepProcesses = isFormat1 ? benchmarkOptions.keepProcesses === true : !benchmarkOptions.killProcesses;
    const rules = { keepProcesses, loadsProfile: !isFormat1, hasTerminal: !isFormat1, canElevate: !isFormat1 };
    const options = { ...rules, allowed, evalTimeoutMs, reply: settings.prompts.reply, signal: host.signal };
    const instances = loadedTasks.map((task) => createTaskInstance(task, options));
    for (const instance of benchmarkOptions.skipUnsupported ? instances : [])
      instance.excluded = instance.loadError !== undefined;
    return {
      split: split ?? sources.name,
      commits: sources.commits,
      interaction: "sandbox",
      instances,
      settings: {
        dataset_hash: computeDigest(instances.map(({ key, hash }) => [key, hash])),
        prompts: settings.prompts,
        eval_timeout_seconds: evalTimeoutMs && evalTimeoutMs / 1000,
        allowed_variables: [...allowed.keys()],
        keep_processes: keepProcesses,
        rules_version: isFormat1 ? undefined : RULES_VERSION,
      },
      metrics: METRICS.filter(({ name }) => !isFormat1 || name !== "verified"),
      groupings: GROUPINGS.filter((name) => instances.some(({ fields }) => fields[name])),
      defaults: {
        maxIterations: settings.max_iterations,
        isUnlimitedWhenTimed: !isFormat1,
        temperature: settings.temperature,
        commandTimeoutSeconds: settings.command_timeout_seconds,
      },
    };
  };
  const current = createDataset(false);
  for (const { excluded, loadError } of current.instances) if (excluded) host.notify(`Left out: ${loadError}`);
  return { ...current, createFormerVersion: () => createDataset(true) };
}

export const tasks: Benchmark<Dataset<TaskInstance>> = {
  options: TASKS_OPTIONS,
  loadDataset,
  createTrialFactory,
  getReferenceAnswer({ plan }) {
    if (!plan) return { actions: [] };
    getSolutionVariables(plan);
    return { actions: [{ action: "run", args: { command: SOLVE_COMMAND, thought: "" } }] };
  },
  writeReport: reportSuspiciousTrials,
};

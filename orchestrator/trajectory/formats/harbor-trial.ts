import { existsSync, globSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { z } from "zod";
import { readText } from "../../input/text.ts";
import {
  computeElapsedSeconds,
  type JsonObject,
  sumNumbers,
  toArray,
  toFiniteNumber,
  toJsonObject,
  toNonEmptyString,
} from "../saved-run.ts";
import { mergeTrajectories, readContinuedTrajectories, readObjects } from "./atif-continuations.ts";

export const TRAJECTORY_PATH = join("agent", "trajectory.json");
export const RESULT_FILE = "result.json";
const REWARD_FILES = ["verifier/reward.json", "verifier/reward.txt"];
/** Glob patterns for the files from which a trial's record is read. */
export const TRIAL_FILE_PATTERNS = [RESULT_FILE, "{.,steps/*}/agent/trajectory*.json", "verifier", ...REWARD_FILES];

const STOP_REASONS = new Map([
  ["AgentTimeoutError", "time_limit"],
  ["ContextLengthExceededError", "context_overflow"],
]);
/** The key in Harbor's `agent_result` for each total of ATIF. */
const USAGE_KEYS = {
  total_prompt_tokens: "n_input_tokens",
  total_completion_tokens: "n_output_tokens",
  total_cost_usd: "cost_usd",
};
const VERDICT_KEYS = new Set("key instance_id status error reward rewards success metrics".split(" "));
const rewardsSchema = z
  .record(z.string(), z.union([z.number(), z.boolean()]))
  .refine((rewards) => Object.keys(rewards).length > 0);

/** What a trial's directory has. A trial that only its job lists has just `result`. */
export interface HarborTrial {
  name: string;
  result: JsonObject;
  config?: JsonObject;
  trajectory?: JsonObject;
  /** The parsed reward file. */
  fileRewards?: unknown;
  /** Why the verifier's files give no reward. */
  verifierError?: string;
}

async function readRewardFile(file: string): Promise<unknown> {
  const text = (await readText(file)).trim();
  if (file.endsWith(".txt")) return text && { reward: Number(text) };
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A multi-step trial has a trajectory for each step, in the order of `step_results`. */
async function readTrialTrajectory(directory: string, result: JsonObject): Promise<JsonObject> {
  const listedSteps = toArray(result.step_results).map((step) => basename(String(toJsonObject(step).step_name)));
  const stepNames = new Set([...listedSteps, ...globSync("*", { cwd: join(directory, "steps") }).sort()]);
  const files = [".", ...stepNames.values().map((name) => join("steps", name))]
    .map((name) => join(directory, name, TRAJECTORY_PATH))
    .filter(existsSync);
  return mergeTrajectories((await Promise.all(files.map(readContinuedTrajectories))).flat());
}

/** Throws `InputError` for a corrupt result or trajectory. */
export async function readTrial(directory: string): Promise<HarborTrial> {
  const findFirstFile = (...names: string[]): string | undefined =>
    names.map((name) => join(directory, name)).find(existsSync);
  const resultFile = findFirstFile(RESULT_FILE);
  const rewardFile = findFirstFile(...REWARD_FILES);
  const [result = {}] = resultFile ? await readObjects(resultFile) : [];
  // A result file without a reward or an exception means that the job's verifier was disabled.
  const isUnfinished = !resultFile && findFirstFile("verifier", "trial.log", "config.json");
  const unfinishedError = isUnfinished ? "the verifier left no reward" : undefined;
  return {
    name: basename(resolve(directory)),
    result,
    trajectory: await readTrialTrajectory(directory, result),
    fileRewards: rewardFile && (await readRewardFile(rewardFile)),
    verifierError: rewardFile ? `${basename(rewardFile)} holds no reward` : unfinishedError,
  };
}

/** A trial without a valid reward is an error, so it stays in the denominator of the score's bounds. */
function describeOutcome({ result, fileRewards, verifierError }: HarborTrial): JsonObject {
  const exception = [result, ...toArray(result.step_results)]
    .map((part) => toNonEmptyString(toJsonObject(toJsonObject(part).exception_info).exception_type))
    .find(Boolean);
  const rewards = rewardsSchema.safeParse(toJsonObject(result.verifier_result).rewards ?? fileRewards).data;
  const stop_reason = STOP_REASONS.get(exception ?? "");
  if (rewards && result.reward_valid !== false) return { rewards, stop_reason };
  const error = exception ?? (rewards ? "reward_valid is false" : verifierError);
  return error ? { status: "error", error, stop_reason } : {};
}

function getUsageTotals({ agent_result, step_results }: JsonObject): JsonObject {
  const contexts = agent_result ? [agent_result] : toArray(step_results).map((step) => toJsonObject(step).agent_result);
  const totals = Object.entries(USAGE_KEYS).map(
    ([total, key]) =>
      [total, sumNumbers(contexts.flatMap((context) => toFiniteNumber(toJsonObject(context)[key]) ?? []))] as const,
  );
  return Object.fromEntries(totals.filter(([, value]) => value !== null));
}

/** Returns the name of the task's directory, as a run of `tasks` does. The name in task.toml need not be unique. */
function getTaskKey({ name, result, config }: HarborTrial): string {
  const task = toJsonObject(result.task_id ?? config?.task);
  const directoryName = basename(toNonEmptyString(task.path ?? task.name) ?? "").replace(/^\.+$/, "");
  // Harbor names a trial TASK__RANDOM, with seven random characters.
  return directoryName || (toNonEmptyString(result.task_name) ?? name.replace(/__[A-Za-z\d]{7}$/, ""));
}

/** The agent writes its trajectory, so nothing in its `extra` objects may identify or score a trial that has a result. */
function removeVerdicts(trajectory: JsonObject): JsonObject {
  const filterExtra = ({ extra }: JsonObject): JsonObject =>
    Object.fromEntries(Object.entries(toJsonObject(extra)).filter(([key]) => !VERDICT_KEYS.has(key)));
  const metrics = toJsonObject(trajectory.final_metrics);
  return { ...trajectory, extra: filterExtra(trajectory), final_metrics: { ...metrics, extra: filterExtra(metrics) } };
}

/** Returns the trial as an ATIF document. Without a trajectory it has no steps. */
export function convertTrialToAtif(trial: HarborTrial): JsonObject {
  const { result } = trial;
  const trajectory = "trial_name" in result ? removeVerdicts(trial.trajectory ?? {}) : (trial.trajectory ?? {});
  const { model_info, ...agentInfo } = toJsonObject(result.agent_info);
  return {
    steps: [],
    ...trajectory,
    agent: { ...agentInfo, model_name: toJsonObject(model_info).name, ...toJsonObject(trajectory.agent) },
    final_metrics: { ...toJsonObject(trajectory.final_metrics), ...getUsageTotals(result) },
    extra: {
      instance_id: getTaskKey(trial),
      seconds: computeElapsedSeconds([result.started_at, result.finished_at]),
      ...describeOutcome(trial),
      ...toJsonObject(trajectory.extra),
    },
  };
}

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { ParsedDocument } from "../run-file.ts";
import { type JsonObject, toArray, toFiniteNumber, toJsonObject } from "../saved-run.ts";
import { readObjects } from "./atif-continuations.ts";
import { identifyRecordedGroup, identifyTrialGroup, type TrialGroup } from "./harbor-groups.ts";
import { convertTrialToAtif, type HarborTrial, RESULT_FILE, readTrial, TRAJECTORY_PATH } from "./harbor-trial.ts";

const MAX_PLANNED_TRIALS = 1_000_000;
const CONFIG_FILE = "config.json";
const UNKNOWN_GROUP = "unknown";

/** Returns `{}` for a file that is absent or no JSON object. */
function readJsonIfValid(file: string): JsonObject {
  try {
    return existsSync(file) ? toJsonObject(JSON.parse(new TextDecoder().decode(readFileSync(file)))) : {};
  } catch {
    return {};
  }
}

function isJobResult(directory: string): boolean {
  return "n_total_trials" in readJsonIfValid(join(directory, RESULT_FILE));
}

/** A trial that was killed has no result yet, and one whose agent failed may have no trajectory. */
function isTrialDirectory(directory: string): boolean {
  const hasEntry = (name: string): boolean => existsSync(join(directory, name));
  return (
    [TRAJECTORY_PATH, "trial.log"].some(hasEntry) ||
    (hasEntry("verifier") && ["agent", RESULT_FILE].some(hasEntry)) ||
    [RESULT_FILE, CONFIG_FILE].some((name) => "trial_name" in readJsonIfValid(join(directory, name)))
  );
}

/** Returns the trials of a Harbor job, or `directory` if it is a trial. Returns `undefined` for any other directory. */
export function listTrialDirectories(directory: string): string[] | undefined {
  if (isTrialDirectory(directory)) return [directory];
  const trials = readdirSync(directory)
    .sort()
    .map((name) => join(directory, name))
    .filter(isTrialDirectory);
  return trials.length > 0 || isJobResult(directory) ? trials : undefined;
}

/** Returns the directory of the job or trial whose result or trajectory `file` is. */
export function findHarborDirectory(file: string): string | undefined {
  if (resolve(file).endsWith(join("/", TRAJECTORY_PATH))) return resolve(file, "../..");
  const directory = dirname(file);
  return basename(file) === RESULT_FILE && (isTrialDirectory(directory) || isJobResult(directory))
    ? directory
    : undefined;
}

/** A trial that has a `directory`, or that only the job's result lists. */
type ListedTrial = { group?: TrialGroup } & ({ directory: string; config: JsonObject } | { recorded: HarborTrial });

/** Returns the trials that a job's result lists, by name. Its `stats` name each trial under its reward or exception. */
function listRecordedTrials({
  stats,
  trial_results,
}: JsonObject): Map<string, { evalsKey?: string; result: JsonObject }> {
  const trials = new Map<string, { evalsKey?: string; result: JsonObject }>();
  for (const [evalsKey, evals] of Object.entries(toJsonObject(toJsonObject(stats).evals))) {
    const { reward_stats, exception_stats } = toJsonObject(evals);
    const getResult = (name: unknown): JsonObject => trials.getOrInsert(String(name), { evalsKey, result: {} }).result;
    for (const [key, namesByValue] of Object.entries(toJsonObject(reward_stats)))
      for (const [value, names] of Object.entries(toJsonObject(namesByValue)))
        for (const result of toArray(names).map(getResult))
          result.verifier_result = {
            rewards: { ...toJsonObject(toJsonObject(result.verifier_result).rewards), [key]: Number(value) },
          };
    for (const [exception_type, names] of Object.entries(toJsonObject(exception_stats)))
      for (const result of toArray(names).map(getResult)) result.exception_info = { exception_type };
  }
  for (const result of toArray(trial_results).map(toJsonObject))
    trials.set(String(result.trial_name), { ...trials.get(String(result.trial_name)), result });
  return trials;
}

/** Lists the trials of a job that have started, or a single trial. Throws `InputError`. */
async function listTrials(path: string): Promise<{ trials: ListedTrial[]; plannedCount: number }> {
  const directories = listTrialDirectories(path) ?? [];
  const jobFile = join(path, RESULT_FILE);
  const [job = {}] = directories[0] !== path && existsSync(jobFile) ? await readObjects(jobFile) : [];
  const recordedTrials = listRecordedTrials(job);
  const groupsByEvalsKey = new Map<string | undefined, TrialGroup | undefined>();
  const trials = directories.map((directory): ListedTrial => {
    const result = readJsonIfValid(join(directory, RESULT_FILE));
    const config = readJsonIfValid(join(directory, CONFIG_FILE));
    const group = identifyTrialGroup(config, result);
    for (const name of [basename(directory), String(result.trial_name)]) {
      if (recordedTrials.has(name)) groupsByEvalsKey.set(recordedTrials.get(name)?.evalsKey, group);
      recordedTrials.delete(name);
    }
    return { directory, config, group };
  });
  for (const [name, { evalsKey, result }] of recordedTrials) {
    const group =
      evalsKey === undefined
        ? identifyTrialGroup({}, result)
        : groupsByEvalsKey.getOrInsert(evalsKey, identifyRecordedGroup(evalsKey));
    trials.push({ recorded: { name, result }, group });
  }
  return { trials, plannedCount: Math.min(toFiniteNumber(job.n_total_trials) ?? 0, MAX_PLANNED_TRIALS) };
}

/** Returns the names of a job's groups of trials, sorted, if it has several. Throws `InputError`. */
export async function listHarborParts(directory: string): Promise<string[]> {
  const groups = (await listTrials(directory)).trials.map(({ group }) => group);
  const hasSeveralGroups = new Set(groups.flatMap((group) => group?.name ?? [])).size > 1;
  return hasSeveralGroups ? [...new Set(groups.map((group) => group?.name ?? UNKNOWN_GROUP))].sort() : [];
}

/** Every agent of a job has the same number of trials. Their datasets are unknown, so each of the agent's groups gets all. */
function countUnstartedTrials(
  directory: string,
  trials: ListedTrial[],
  plannedCount: number,
  group?: TrialGroup,
): number {
  if (!group) return plannedCount - trials.length;
  const trialsByAgent = Map.groupBy(trials, (trial) => trial.group?.agent);
  trialsByAgent.delete(undefined);
  const agentCount = Math.max(trialsByAgent.size, toArray(readJsonIfValid(join(directory, CONFIG_FILE)).agents).length);
  const count = Math.ceil(plannedCount / agentCount) - (trialsByAgent.get(group.agent)?.length ?? 0);
  return Math.min(count, plannedCount - trials.length);
}

/**
 * Yields an ATIF document for each trial of a job, of the job's group named `part`, or for a single trial. A trial that the
 * job's result counts and that has no directory is taken from that result, or else is pending. Throws `InputError`.
 */
export async function* readHarborTrials(directory: string, part?: string): AsyncGenerator<ParsedDocument[]> {
  const { trials, plannedCount } = await listTrials(directory);
  const selected = trials.filter(({ group }) => part === undefined || (group?.name ?? UNKNOWN_GROUP) === part);
  const jobFile = join(directory, RESULT_FILE);
  for (const trial of selected) {
    const content =
      "directory" in trial ? { ...(await readTrial(trial.directory)), config: trial.config } : trial.recorded;
    yield [{ value: convertTrialToAtif(content), location: "directory" in trial ? trial.directory : jobFile }];
  }
  const group = part === undefined ? undefined : selected[0]?.group;
  yield Array.from({ length: countUnstartedTrials(directory, trials, plannedCount, group) }, (_, index) => {
    const trial = { name: `unstarted trial ${index + 1}`, result: {}, trajectory: { extra: { status: "pending" } } };
    return { value: convertTrialToAtif(trial), location: jobFile };
  });
}

import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { playbackAgent } from "../../../agents/oracle/agent.ts";
import type { Dataset, Instance } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import type { AnswerSource } from "../../run/planning/plan.ts";
import { readParentInstances } from "../../run/planning/planned-samples.ts";
import { readRecordedAnswers } from "../../run/replay/recorded-answers.ts";
import { StoredAnswers } from "../../run/replay/stored-answers.ts";
import type { Context } from "../context.ts";
import type { RunConfig } from "../run-config.ts";
import { assemblePlan, type CommandPlan } from "./assemble-plan.ts";
import { type LoadedBenchmark, selectInstances } from "./dataset.ts";
import { isRemoteDataset } from "./dataset-pins.ts";
import { selectRecordedVersion } from "./former-version.ts";

/** A run directory whose actions are replayed. */
export type ParentRun = NonNullable<AnswerSource["parent"]>;

/** The stored answers to replay: the records of `parent`, or else the file `path`. */
export interface Playback extends Pick<AnswerSource, "parent" | "inheritsSettings"> {
  path: string;
  agentName: string;
  /** The run's name. The default is derived from `path`. */
  name?: string;
  /** The records file of the parent's baseline run. */
  baselineFile?: string;
}

const GENERIC_NAME_PATTERN =
  /^(all_)?(samples?|outputs?|pred(iction)?s?|completions?|generations?|answers?|results?|solutions?|responses?)([-_]sanitized)?$/i;

type DatasetSelection = Pick<RunConfig, "split" | "dataset">;

/** Returns the split and dataset of `parent`, unless `options` select others. Throws `InputError`. */
export function inheritDataset({ path, manifest }: ParentRun, options: DatasetSelection): DatasetSelection {
  const { split, dataset } = manifest.load ?? { split: manifest.split };
  if (options.dataset || options.split) return { split: options.split ?? split, dataset: options.dataset };
  if (dataset === undefined || existsSync(dataset) || isRemoteDataset(dataset)) return { split, dataset };
  throw new InputError(`${path} ran on the dataset ${dataset}, which is not here. Name it with --dataset.`);
}

/** A baseline is scored separately, so its instances count only when no others are selected. */
function describeUnansweredInstances(
  all: Instance[],
  answered: Set<Instance>,
  selected: Instance[],
): string | undefined {
  const isBaselineOnly = selected.length > 0 && selected.every(({ baseline }) => baseline);
  const isCounted = ({ baseline = false }: Instance): boolean => baseline === isBaselineOnly;
  const instances = all.filter(isCounted);
  const unansweredKeys = instances.filter((instance) => !answered.has(instance)).map(({ key }) => key);
  if (unansweredKeys.length === 0) return undefined;
  const scoredCount = selected.filter(isCounted).length;
  const answeredCount = instances.length - unansweredKeys.length;
  const scope = `${scoredCount < answeredCount ? `${scoredCount} of ` : ""}the other ${answeredCount}`;
  return `${unansweredKeys.length} of the dataset's ${instances.length} instances have no answer, and only widen the bounds of the scores, which count ${scope}: ${formatTruncatedList(unansweredKeys)}`;
}

/**
 * Returns the sample count by key that a complete run needs. An answers file must cover every selected instance, and a
 * parent run must cover its own plan. Under `limit`, answered instances are selected first.
 */
async function countPlannedSamples(
  dataset: Dataset,
  { parent, baselineFile }: Playback,
  answers: StoredAnswers,
  { ids, limit }: RunConfig,
): Promise<Map<string, number>> {
  const parentPaths = [parent?.path, baselineFile && dirname(baselineFile)].filter((path) => path !== undefined);
  const parentInstances = (await Promise.all(parentPaths.map(readParentInstances))).flat();
  const parentCounts = new Map(parentInstances.map(({ key, samples }) => [key, samples]));
  const countAnswers = (instance: Instance): number => answers.getJobs(instance).length;
  const maxAnswerCount = dataset.instances.reduce((count, instance) => Math.max(count, countAnswers(instance)), 0);
  const instances = selectInstances(dataset.instances, { ids })
    .filter(({ key }) => !parent || parentCounts.has(key))
    .sort((a, b) => Math.sign(countAnswers(b)) - Math.sign(countAnswers(a)))
    .slice(0, limit);
  return new Map(
    instances.map((instance) => [
      instance.key,
      parentCounts.get(instance.key) ?? (countAnswers(instance) || maxAnswerCount),
    ]),
  );
}

/** A task's timeout must not truncate the actions that were recorded under the user's `--agent-timeout`. */
function inheritAgentTimeout(parent: ParentRun | undefined, instances: Instance[]): number | undefined {
  const seconds = parent?.manifest.settings.agent_timeout_seconds;
  const hasTaskTimeout = instances.some(({ agentTimeoutMs }) => agentTimeoutMs);
  return hasTaskTimeout && typeof seconds === "number" && seconds > 0 ? seconds : undefined;
}

async function readAnswers(
  { name, benchmark, dataset, load }: LoadedBenchmark,
  { path, parent, baselineFile }: Playback,
  answers: StoredAnswers,
  host: Host,
): Promise<void> {
  if (parent) await readRecordedAnswers(parent.path, { dataset, load }, answers, host);
  else if (!benchmark.readAnswers) throw new InputError(`${name} reads no answer files. Name a run directory.`);
  else
    for await (const { instance, answer } of benchmark.readAnswers(path, dataset, host))
      answers.addAnswer(instance, answer);
  if (baselineFile) await readRecordedAnswers(baselineFile, { dataset, load }, answers, host);
}

/** Returns the file's name without its extension. A name that many files share is prefixed with its directory's. */
function deriveSourceName(path: string): string {
  const stem = basename(path).replace(/\.(jsonl?|parquet)(\.gz)?$/i, "");
  return GENERIC_NAME_PATTERN.test(stem) ? join(basename(dirname(path)), stem) : stem;
}

/** Plans a run that replays stored answers. Disposing of the plan deletes the temporary file that holds them. */
export async function planPlayback(
  benchmark: LoadedBenchmark,
  playback: Playback,
  config: RunConfig,
  context: Context,
): Promise<CommandPlan & Disposable> {
  const { path, parent, agentName, inheritsSettings } = playback;
  const dataset = parent ? selectRecordedVersion(benchmark.dataset, parent.manifest) : benchmark.dataset;
  const loaded = { ...benchmark, dataset };
  using resources = new DisposableStack();
  const answers = resources.use(new StoredAnswers((answer) => playbackAgent(agentName, answer)));
  await readAnswers(loaded, playback, answers, context.host);
  const answered = new Set(dataset.instances.filter((instance) => answers.getJobs(instance).length > 0));
  const requested = selectInstances(dataset.instances, { ids: config.ids });
  const selected = requested.filter((instance) => answered.has(instance)).slice(0, config.limit);
  const warning = describeUnansweredInstances(dataset.instances, answered, selected);
  if (warning && requested.some((instance) => !answered.has(instance))) context.host.notify(warning);
  const source = {
    name: playback.name ?? deriveSourceName(resolve(parent?.path ?? path)),
    path: parent ? undefined : resolve(path),
    hash: answers.computeHash(),
    parent,
    inheritsSettings,
    plannedSampleCounts: await countPlannedSamples(dataset, playback, answers, config),
  };
  const jobs = selected.flatMap((instance) => answers.getJobs(instance));
  const agentTimeout = inheritAgentTimeout(parent, selected);
  const plan = assemblePlan(loaded, { jobs, source }, { ...config, agentTimeout }, context);
  const planResources = resources.move();
  return { ...plan, [Symbol.dispose]: () => planResources.dispose() };
}

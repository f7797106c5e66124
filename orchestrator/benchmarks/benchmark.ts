import type { FunctionRunner } from "../grading/runner/runner.ts";
import type { ModelEntry } from "../model/config/model-entry.ts";
import type { Model } from "../model/model.ts";
import { InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { Summary } from "../report/summary/summary.ts";
import type { ArchiveEntry } from "../sandbox/files/archive.ts";
import type { RepositoryArchive } from "../sandbox/files/repository.ts";
import type { SandboxRequest } from "../sandbox/provisioning/request.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Action, ActionByKind } from "../trajectory/events.ts";
import type { Failure, ScoreWarning } from "../trajectory/failures/failure.ts";
import type { Manifest, Metric } from "../trajectory/manifest.ts";
import type { StopReason, StoredRecord } from "../trajectory/record.ts";
import type { Toolset } from "../trajectory/toolset.ts";

/** The subdirectory of a run directory that holds the run of its `baseline` instances. */
export const BASELINE_DIRECTORY = "baseline";

/**
 * Loads, runs and scores instances, independently of backends, retries, resuming and storage. `loadDataset` returns
 * data, `createTrialFactory` prepares a run, and the factory creates one `Trial` per attempt.
 */
export interface Benchmark<Data extends Dataset = Dataset> {
  /** The benchmark-specific options, whose values `loadDataset` gets as `own`. */
  options?: BenchmarkOption[];
  /** Whether its datasets have an `evaluator`. Without this, `--evaluator` is rejected before a dataset is loaded. */
  usesEvaluator?: boolean;
  /** Throws `InputError` for an unknown split or a malformed dataset. */
  loadDataset(options: LoadOptions, host: Host): Promise<Data>;
  /** Called before any model request, with the selected instances. Throws `InputError` when they cannot run. */
  createTrialFactory(
    dataset: Data,
    instances: DatasetInstance<Data>[],
    services: RunServices,
  ): Promise<TrialFactory<DatasetInstance<Data>>>;
  /** Called for the oracle only. Throws `InputError` when the instance has no reference answer. */
  getReferenceAnswer(instance: DatasetInstance<Data>, dataset: Data): Answer;
  /** Reads the stored answers in `path`, in the order of their samples. */
  readAnswers?(path: string, dataset: Data, host: Host): AsyncIterable<StoredAnswer<DatasetInstance<Data>>>;
  /** Whether `readAnswers` accepts a directory. */
  acceptsAnswerDirectory?: boolean;
  /** Writes the benchmark-specific result files, each time that a command ends. */
  writeReport?(results: SavedResults, dataset: Data, host: Host): Promise<void>;
  /** Returns files, by name, that compare the runs of a command with several models. */
  createComparisonFiles?(runDirectories: string[]): Promise<Record<string, string>>;
}

/** One instance has no reference answer. The oracle's run goes on, and the instance's trial reports the error. */
export class MissingReferenceError extends InputError {}

type DatasetInstance<Data extends Dataset> = Data["instances"][number];

/** A command-line option that only some benchmarks take. */
export interface BenchmarkOption {
  /** Such as `--context <kind>`, whose value is passed as `context`. */
  flag: string;
  description: string;
  choices?: string[];
  /** The default that `--help` shows. The benchmark applies it. */
  defaultDescription?: string;
  /** It exposes something of the host to sandboxes, so a replay never restores it from a manifest. */
  exposesHost?: boolean;
}

export interface LoadOptions {
  split?: string;
  dataset?: string;
  /** `Dataset.commits` of an earlier run of the same `dataset`, which must be used again. */
  findPinnedCommits?(): Promise<Record<string, string> | undefined>;
  /** The path of the stored answers that will be scored, if any. */
  answers?: string;
  evalTimeoutMs?: number;
  /** The user has chosen the sandbox's contents, with `--image` or `--mount`. */
  hasCustomEnvironment?: boolean;
  /** Whether the user's options enable or disable GPUs. If they do neither, the dataset's requests decide. */
  usesGpus?: boolean;
  /** Disables the repair of answers. */
  raw?: boolean;
  /** The model that will be prompted, if any. */
  model?: ModelEntry;
  /** The values of the benchmark-specific options, by their names in camel case. */
  benchmarkOptions?: Record<string, string | boolean>;
}

/** One loaded split. A benchmark extends it with whatever its other methods need. */
export interface Dataset<Item extends Instance = Instance> {
  split: string;
  /** `sandbox`: the agent acts in `instance.sandbox`. `text`: it only writes messages. */
  interaction: "sandbox" | "text";
  instances: Item[];
  /** Everything that affects results: the dataset's hash, prompts and limits. */
  settings: Record<string, unknown>;
  /** Which of the benchmark's alternative environments is used. Manifests and comparisons show it. */
  environment?: string;
  /** The keys of `settings`, besides `dataset_hash`, that an edit of the instances changes. The run survives it. */
  contentSettings?: string[];
  /** A hash of what else can change the instances. Unlike `settings`, it is no part of the run directory's name. */
  revision?: string;
  /** The benchmark-specific options whose other values select another dataset, and not a version of this one. */
  selectingOptions?: string[];
  /** The commit of each repository that the dataset was fetched from. */
  commits?: Record<string, string>;
  metrics: Metric[];
  /** Record keys by which scores are broken down. */
  groupings: string[];
  /** Used unless the user or the model's entry overrides them. */
  defaults: {
    maxIterations?: number;
    /** `maxIterations` applies only to a task on which the agent has no time limit. */
    isUnlimitedWhenTimed?: boolean;
    temperature?: number;
    topP?: number;
    maxTokens?: number;
    samples?: number;
    commandTimeoutSeconds?: number;
  };
  /** The stages before scoring after which a run may stop, in order. */
  stages?: string[];
  /** A second model, which answers the agent in `stage`. `settings` affect only its responses. */
  evaluator?: { stage: string; temperature: number; settings: Record<string, unknown> };
  /** The sandbox of `RunServices.getFunctionRunner`. */
  graderSandbox?: SandboxRequest;
  /** Returns the same instances under the defaults of an earlier release, for the runs that began with those. */
  createFormerVersion?(): Dataset<Item>;
}

/** A command runs in the sandbox, and a URL is resolved there. Header values may be secrets. */
export type McpServer =
  | { name: string; transport: "stdio"; command: string; args: string[] }
  | { name: string; transport: "sse" | "streamable-http"; url: string; headers: Record<string, string> };

/** The public description of an instance. It contains no reference answer, expected value or test. */
export interface Task {
  instruction: string;
  /** The problem statement without the benchmark's prompt, for agents that build their own prompt. */
  problem?: string;
  /** The system message, if the benchmark prescribes one. */
  system?: string;
  /** Stop sequences. If set, `instruction` is a completion prompt for a base model. */
  stop?: string[];
  mcpServers?: McpServer[];
  /** A directory in the sandbox whose subdirectories each have a SKILL.md. */
  skillsDirectory?: string;
  /** A benchmark sets `terminal`. The environment adds the servers' tools and the skills, for an agent with `usesToolset`. */
  toolset?: Toolset;
}

export interface HashSources {
  /** Everything that the agent can see, or that builds its sandbox. After a change, the instance runs again. */
  input: unknown;
  /** The tests and the reference. After a change, the recorded actions are scored again. Default: the whole dataset. */
  grading?: unknown;
}

export interface Instance {
  /** Unique in the dataset, unlike `id`. */
  key: string;
  id: string | number;
  /** Additional record keys. */
  fields: Record<string, unknown>;
  task: Task;
  /** The sandbox in which the agent acts. */
  sandbox?: SandboxRequest;
  /** Further sandboxes that a trial may open, such as a verifier's. */
  auxiliarySandboxes?: SandboxRequest[];
  /** The agent's time limit, unless the user sets one. */
  agentTimeoutMs?: number;
  /** In arbitrary units, relative to the other instances. The longest are scheduled first. */
  estimatedDuration?: number;
  /** A control instance: it needs no evaluator, and is scored in a run directory of its own. */
  baseline?: boolean;
  /** A benchmark-specific option excludes it from this command. */
  excluded?: boolean;
  /** Why it cannot run. A command that selects it is refused. */
  loadError?: string;
  /**
   * Returns the JSON values from which the instance is hashed, so that a run survives an edit of its dataset. They come
   * from the dataset's row alone: no host path, line number, credential or prompt. Without this method, every property
   * of an instance with a sandbox is `input`, and so is the `task` of any other.
   */
  getHashSources?(): HashSources;
  /** Whether files that its trials read from the host have changed since it was loaded. It then gets no score. */
  hasChanged?(): Promise<boolean>;
}

/** What a run provides to a benchmark. A dry run has no sandboxes, and never scores. */
export interface RunServices {
  host: Host;
  /** The stage after which the run stops without scoring. */
  until?: string;
  /** Whether the actions are the reference answers, directly or replayed. */
  isOracle: boolean;
  /** Opens a sandbox without GPUs, for one of the dataset's requests. The caller closes it. */
  openSandbox(request: SandboxRequest): Promise<Sandbox>;
  getRepository(request: SandboxRequest): RepositoryArchive;
  /** Starts the run's function runner on first use. The run closes it. */
  getFunctionRunner(): Promise<FunctionRunner>;
}

export interface TrialFactory<Item extends Instance = Instance> {
  /** Called before any model request if the run will score, so that a broken grader costs nothing. */
  prepareScoring?(): Promise<unknown>;
  /** Prepares the sandbox, whose shell the agent inherits. An exception is an infrastructure error. */
  createTrial(instance: Item, context: TrialContext<Item>): Trial | Promise<Trial>;
}

export interface TrialContext<Item extends Instance = Instance> {
  /** A new sandbox for `instance.sandbox`. The run closes it. */
  sandbox: Item["sandbox"] extends SandboxRequest ? Sandbox : Sandbox | undefined;
  /** Opens a further sandbox, with this attempt's GPU lease. The caller closes it. */
  openSandbox(request: SandboxRequest): Promise<Sandbox>;
  /** Its responses are journaled and counted. Absent when the agent replays a stored answer. */
  evaluator?: Model;
  /** The stored answer that the agent replays, if any. */
  answer?: Answer;
  signal: AbortSignal;
}

export type AgentMessage = ActionByKind<"message">["args"];

/** How the agent's work on a task ended. `messages` may be empty. */
export interface TaskOutcome {
  stopReason: StopReason;
  messages: AgentMessage[];
}

/** One attempt at one instance. */
export interface Trial {
  /** A hash of input that is known only once the sandbox is prepared. After an edit that changes it, the agent runs again. */
  setupHash?: string;
  /** Overrides the run's timeout for one command. */
  commandTimeoutMs?: number;
  /** Returns the current task's time limit, in place of the instance's. */
  getAgentTimeoutMs?(): number | undefined;
  /** Values that are redacted from observations. */
  secrets?: string[];
  /** What the user can do when the prompt exceeds the model's context window. */
  contextOverflowHint?: string;
  /** Answers the agent's message, or ends the task with `undefined`. Without this method, any message ends it. */
  respondToMessage?(message: AgentMessage): Promise<string | undefined>;
  /** Called after the agent has stopped. The last task's score is the trial's. */
  scoreTask(outcome: TaskOutcome): Promise<Score>;
  /** Called after `scoreTask`. Returning a task makes this a multi-step trial. */
  getNextTask?(): Promise<Task | undefined>;
  /** The score of an agent that destroyed its sandbox. Without this method, that is an infrastructure error. */
  scoreLostSandbox?(reason: string): Score;
  /** Additional record keys for a run that stops before scoring. */
  describeUnscored?(outcome: TaskOutcome): Promise<Score["details"]>;
  /** Releases what the trial holds on the host. The `files` of its scores cannot be read afterwards. */
  [Symbol.dispose]?(): void;
}

export interface Score {
  metrics: Record<string, number | null>;
  /** Additional record keys. */
  details: Record<string, unknown>;
  /** Why a metric is short of its best value. It is stored as `failure_cause`, by which the analysis groups. */
  failure?: Failure;
  /** Why a pass is doubtful. It is stored as `score_warning`, and the analysis lists the pass as unverified. */
  warning?: ScoreWarning;
  /** Files from the sandbox, which are saved in the trial's directory. */
  files?: ArchiveEntry[];
}

/** What a benchmark's `failure-classifier.ts` adds to a score. */
export type ScoreClassification = Pick<Score, "failure" | "warning">;

/** A solution that needs no model: the actions that produce it. */
export interface Answer {
  actions: Action[];
  /** The index in `actions` at which each task of a trial starts. Without it, every task gets all actions. */
  taskStarts?: number[];
  /** The original text, if the answer was given as text. */
  text?: string;
  repairs?: string[];
  /** Inputs of the score other than the actions, such as an evaluator's grade. Recorded as `notes`. */
  notes?: Record<string, unknown>;
}

export interface StoredAnswer<Item extends Instance = Instance> {
  instance: Item;
  answer: Answer;
}

/** The view of a run directory that `writeReport` gets. */
export interface SavedResults {
  manifest: Manifest;
  summary: Summary;
  /** The number of instances that have a record. */
  instanceCount: number;
  /** The latest record of each sample, without errors, in the order of the dataset and of the samples. */
  readRecords(): AsyncIterable<StoredRecord>;
  /** Writes a file into the run directory. It never replaces a file that the run did not write. */
  writeFile(name: string, content: string | AsyncIterable<string>): Promise<void>;
  /** Adds to the command's output: `text` below the summary, and `data` under `name` in its JSON. */
  addOutput(name: string, data: unknown, text: string): void;
}

/** Creates the answer that consists of these messages. */
export function createMessageAnswer(...messages: Omit<AgentMessage, "wait_for_response">[]): Answer {
  return { actions: messages.map((args) => ({ action: "message", args: { ...args, wait_for_response: true } })) };
}

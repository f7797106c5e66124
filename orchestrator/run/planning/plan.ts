import type { Benchmark, Dataset, Instance, SavedResults } from "../../benchmarks/benchmark.ts";
import type { Limits } from "../../environment/environment.ts";
import type { CostController } from "../../model/cost/cost-controller.ts";
import type { Model } from "../../model/model.ts";
import { getCheckoutCommit, VERSION } from "../../platform/package.ts";
import type { SandboxProvisioner } from "../../sandbox/provisioning/provisioner.ts";
import type { BackendSource, SandboxOptions } from "../../sandbox/provisioning/request.ts";
import type { Manifest } from "../../trajectory/manifest.ts";
import type { PlannedInstance } from "../../trajectory/planned-samples.ts";
import { FORMAT_VERSION } from "../../trajectory/record.ts";
import type { Shard } from "../../trajectory/shards/shards.ts";
import type { RunGroup } from "../group/run-group.ts";
import type { Job, RunUpdate } from "../job.ts";

/** A shard and the instances that are assigned to it. */
export interface ShardAssignment extends Shard {
  getShardIndex(instance: Instance): number;
}

/** The stored answers that a run replays in place of a model's. */
export interface AnswerSource {
  /** Names the run in place of a model. */
  name: string;
  hash: string;
  /** The absolute path of the answers, unless they are those of `parent`. */
  path?: string;
  /** The run directory that the answers came from, if any. */
  parent?: { path: string; manifest: Manifest };
  /** The plan has restored the parent's settings, and reports those that differ instead of refusing them. */
  inheritsSettings?: boolean;
  /** The sample count by instance key that a complete run needs, including instances without a stored answer. */
  plannedSampleCounts?: Map<string, number>;
  /** Instances that a complete run needs and the dataset lacks, because `parent` has no score for them. */
  unavailableInstances?: PlannedInstance[];
}

/** Everything that `executeRun` needs. Creating it starts no sandbox and writes nothing. */
export interface RunPlan {
  benchmarkName: string;
  benchmark: Benchmark;
  dataset: Dataset;
  /** At least one. Their agents share a name and settings. */
  jobs: Job[];
  /** Whether the actions are the reference answers, directly or replayed. */
  isOracle?: boolean;
  model?: Model;
  /** For a dataset that has one. It may be left out before its stage, and once it has answered everything. */
  evaluator?: Model;
  /** Enforces the cost limits, and holds the response cache. */
  costController?: CostController;
  source?: AnswerSource;
  /** How the dataset was loaded, for the manifest. */
  load?: Manifest["load"];
  /** One of the dataset's stages, after which the run stops without scoring. */
  until?: string;
  sandbox: { options: SandboxOptions; backend: BackendSource };
  /** The settings that the user set explicitly, named as in the manifest: `sandbox.network`. */
  explicitSettings?: string[];
  /** The part of the jobs that this command runs, in a subdirectory of the run directory. */
  shard?: ShardAssignment;
  limits: Limits;
  /** The default depends on the machine and its GPUs. */
  workers?: number;
  /** How often an instance that ends in an infrastructure error is tried, over all resumes. */
  maxAttempts: number;
  /** The run directory. The default is under `outputs`, and is named after the settings. */
  outputDirectory?: string;
  /** Replaces `outputs` and its levels for the benchmark, split and agent in the default run directory. */
  parentDirectory?: string;
  /** The runs with which this one shares the machine, and whose jobs are interleaved with its own. */
  group?: RunGroup;
  note?: string;
  /** Writes further result files, after the benchmark's `writeReport`. */
  writeReport?(results: SavedResults): Promise<void>;
  onUpdate?(update: RunUpdate): void;
}

/**
 * Returns everything that affects results, as it will read back from JSON. The sandbox that grades text is left out, so
 * that one machine can generate and another score.
 */
export function getRunSettings(plan: RunPlan, sandbox?: Record<string, unknown>): Manifest["settings"] {
  const { benchmarkName, dataset, jobs, model, source, limits } = plan;
  const settings = {
    benchmark: { name: benchmarkName, ...dataset.settings },
    agent: {
      name: jobs[0]?.agent.name,
      ...jobs[0]?.agent.settings,
      ...(dataset.instances.some(({ task }) => task.toolset) && { toolset: jobs[0]?.agent.toolsetSettings }),
    },
    model: model?.settings,
    answers_hash: source?.hash,
    ...(dataset.interaction === "sandbox" && {
      sandbox,
      max_iterations: limits.maxIterations,
      unlimited_when_timed: limits.isUnlimitedWhenTimed,
      command_timeout_seconds: limits.commandTimeoutMs / 1000,
    }),
    agent_timeout_seconds: limits.agentTimeoutMs && limits.agentTimeoutMs / 1000,
  };
  return JSON.parse(JSON.stringify(settings));
}

/** Returns the name of the agent that produced the run's actions, through any number of replays and rescorings. */
export function getOriginalAgentName({ source, jobs }: Pick<RunPlan, "source" | "jobs">): string | undefined {
  const parent = source?.parent?.manifest;
  return parent ? (parent.first_agent ?? parent.agent) : jobs[0]?.agent.name;
}

export async function createManifest(
  plan: RunPlan,
  settings: Manifest["settings"],
  { provisioner, grader }: { provisioner?: SandboxProvisioner; grader: Manifest["grader"] },
): Promise<Manifest> {
  const { benchmarkName, dataset, jobs, model, source, load, note } = plan;
  return {
    format_version: FORMAT_VERSION,
    proctor: { version: VERSION, commit: await getCheckoutCommit() },
    created: new Date().toISOString(),
    benchmark: benchmarkName,
    split: dataset.split,
    agent: jobs[0]?.agent.name ?? "",
    model: model?.name ?? source?.name ?? null,
    note: note ?? null,
    environment: dataset.environment,
    image: provisioner?.catalog.sharedImage?.name || null,
    images: provisioner?.getImagePins(),
    load,
    grader,
    settings,
    effective_model: model?.getEffectiveSettings() ?? null,
    repositories: provisioner?.commits ?? {},
    parent: source?.parent?.path ?? null,
    answers_path: source?.path,
    first_agent: source?.parent && getOriginalAgentName(plan),
    dataset_size: dataset.instances.length,
    planned: 0,
    metrics: dataset.metrics,
    groupings: dataset.groupings,
  };
}

import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { Benchmark, LoadOptions } from "../benchmark.ts";
import { deriveSplitName } from "../datasets/download.ts";
import { readDataset } from "./dataset.ts";
import { hashRepositoryEnvironment, type MlBenchEnvironment } from "./environment.ts";
import { createInstance, findOfficialRepository, type MlBenchDataset } from "./instance.ts";
import { ML_BENCH_OPTIONS } from "./options.ts";
import { type MlBenchSettings, readSettings } from "./settings.ts";
import { createAnswer, readStoredAnswers } from "./stored-answers.ts";
import { createTrialFactory } from "./trial.ts";

const HUB_SPLITS = ["quarter", "full"];
const METRICS: Metric[] = [
  { name: "success", description: "OpenHands' rule: run.sh exits with 0 or runs out its time", pass_at_k: "unbiased" },
  { name: "verified", description: "the repository's code really ran with the required values", pass_at_k: "unbiased" },
  { name: "ml_bench_pass", description: "ML-Bench's own rule for stored answers", pass_at_k: "first_k" },
];

interface DatasetSource {
  kind: "hub" | "demo" | "file";
  split: string;
  files: string[];
}

async function locateDataset(
  { split, dataset }: LoadOptions,
  settings: MlBenchSettings,
  host: Host,
): Promise<DatasetSource> {
  if (dataset) return { kind: "file", split: split ?? deriveSplitName(dataset), files: [dataset] };
  const name = split ?? "quarter";
  if (name === "demo") return { kind: "demo", split: name, files: [resolvePackagePath("examples/demo/tasks.jsonl")] };
  if (!HUB_SPLITS.includes(name)) {
    throw new InputError(
      `Unknown split "${name}". ML-Bench has ${HUB_SPLITS.join(", ")} and demo; --dataset takes a file.`,
    );
  }
  const { fetchHubSplit } = await import("../datasets/hub.ts");
  return { kind: "hub", split: name, files: await fetchHubSplit(settings.dataset, name, host) };
}

function selectEnvironment(
  { benchmarkOptions, usesGpus }: LoadOptions,
  sourceKind: DatasetSource["kind"],
  needsResources: boolean,
): MlBenchEnvironment {
  if (sourceKind === "demo") return { kind: "demo" };
  if (benchmarkOptions?.environment !== "repository") return { kind: "official" };
  return { kind: "repository", variant: (usesGpus ?? needsResources) ? "cuda" : "cpu" };
}

async function loadDataset(options: LoadOptions, host: Host): Promise<MlBenchDataset> {
  const config = await readSettings();
  if (options.evalTimeoutMs) config.eval_timeout_seconds = options.evalTimeoutMs / 1000;
  const { kind, split, files } = await locateDataset(options, config, host);
  const rows = await readDataset(files);
  const needsResources = kind === "hub" || rows.some(({ row }) => findOfficialRepository(row, config));
  const environment = selectEnvironment(options, kind, needsResources);
  const isRepository = environment.kind === "repository";
  const hasUserEnvironment = options.hasCustomEnvironment ?? false;
  if (isRepository && needsResources && options.usesGpus === undefined && !hasUserEnvironment)
    host.notify("These rows use GPUs and CUDA images. --gpus none selects the smaller CPU images.");
  return {
    split,
    interaction: "sandbox",
    instances: rows.map(({ row, where }) => createInstance(row, where, { config, environment, needsResources })),
    settings: {
      dataset_hash: computeDigest(rows.map(({ row }) => ({ ...row, url: stripUrlCredentials(row.url) }))),
      prompts: config.prompts,
      eval_timeout_seconds: config.eval_timeout_seconds,
      environment_hash: isRepository ? await hashRepositoryEnvironment(config) : undefined,
    },
    environment: hasUserEnvironment && !isRepository ? "custom" : environment.kind,
    metrics: METRICS,
    groupings: ["repo"],
    defaults: { maxIterations: config.max_iterations, temperature: config.temperature },
    config,
    isFromHub: kind === "hub",
    usesConda: !isRepository,
    hasUserEnvironment,
    isRaw: options.raw ?? false,
  };
}

export const mlBench: Benchmark<MlBenchDataset> = {
  options: ML_BENCH_OPTIONS,
  loadDataset,
  createTrialFactory,
  getReferenceAnswer: ({ row, taskDirectory }) => createAnswer(row.reference, row, taskDirectory, false),
  async *readAnswers(path, { instances, isRaw }, host) {
    const instancesByRow = new Map(instances.map((instance) => [instance.row, instance]));
    for (const { row, reply } of await readStoredAnswers(path, [...instancesByRow.keys()], host)) {
      const instance = instancesByRow.get(row);
      if (instance) yield { instance, answer: createAnswer(reply, row, instance.taskDirectory, isRaw) };
    }
  },
};

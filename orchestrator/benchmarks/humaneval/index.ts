import { hash } from "node:crypto";
import { basename } from "node:path";
import { gunzipSync } from "node:zlib";
import { GRADER_SANDBOX } from "../../grading/runner/sandbox-request.ts";
import { renderTemplate } from "../../input/template.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { HashSources, Task } from "../benchmark.ts";
import { type Benchmark, createMessageAnswer, type LoadOptions } from "../benchmark.ts";
import { deriveSplitName, fetchPinnedFile } from "../datasets/download.ts";
import { type HumanEvalProblem, readDataset } from "./dataset.ts";
import { HUMANEVAL_OPTIONS } from "./options.ts";
import { writeResults } from "./report.ts";
import { type HumanEvalVariant, readSettings } from "./settings.ts";
import { readSamples } from "./stored-answers.ts";
import { createTrialFactory, type FunctionDataset } from "./trial.ts";

const METRICS: Metric[] = [
  { name: "base", description: "passes the original tests", pass_at_k: "unbiased" },
  { name: "plus", description: "passes those and EvalPlus's extra tests", pass_at_k: "unbiased" },
];

async function locateDataset(
  { split, dataset }: LoadOptions,
  { splits }: HumanEvalVariant,
  host: Host,
): Promise<[string, string]> {
  if (dataset) return [split ?? deriveSplitName(dataset), dataset];
  const name = split ?? "plus";
  const pinnedSource = Object.hasOwn(splits, name) ? splits[name] : undefined;
  if (!pinnedSource)
    throw new InputError(`Unknown split "${name}". Choose ${Object.keys(splits).join(", ")}, or a --dataset.`);
  const computeHash = (bytes: Buffer): string => hash("sha256", gunzipSync(bytes));
  return [
    name,
    await fetchPinnedFile(
      { url: pinnedSource.url, name: basename(pinnedSource.url), hash: pinnedSource.sha256, computeHash },
      host,
    ),
  ];
}

function getProblemHashSources({ prompt, entryPoint, solution, tests, tolerance }: HumanEvalProblem): HashSources {
  const testSource = "row" in tests ? hash("sha256", tests.row) : tests.check;
  return { input: prompt, grading: [entryPoint, solution, testSource, tolerance] };
}

async function loadDataset(name: "humaneval" | "mbpp", options: LoadOptions, host: Host): Promise<FunctionDataset> {
  if (options.evalTimeoutMs) throw new InputError(`--eval-timeout: ${name} has EvalPlus's fixed time limits.`);
  const settings = await readSettings();
  const variant = settings[name];
  const [split, file] = await locateDataset(options, variant, host);
  const dataset = await readDataset(file, variant);
  const isBaseModel = options.model?.api === "completion";
  const createTask = ({ prompt }: HumanEvalProblem): Task => {
    if (!options.model) return { instruction: prompt };
    if (!isBaseModel) return { instruction: renderTemplate(settings.chat_prompt, { prompt: prompt.trim() }) };
    return { instruction: prompt.endsWith("\n") ? `${prompt.trim()}\n` : prompt, stop: variant.stop };
  };
  const inOrder = options.benchmarkOptions?.inOrder === true;
  const isRaw = options.raw ?? false;
  const instances = dataset.problems.map((problem) => {
    const { id } = problem;
    const getHashSources = (): HashSources => getProblemHashSources(problem);
    return { key: id, id, fields: { task_id: id }, task: createTask(problem), problem, getHashSources };
  });
  const prompts = isBaseModel ? { stop: variant.stop } : { chat_prompt: settings.chat_prompt };
  return {
    split,
    interaction: "text",
    instances,
    settings: {
      dataset_hash: dataset.hash,
      prompts: options.model && prompts,
      repair: !isRaw,
      in_order: inOrder,
    },
    metrics: METRICS,
    groupings: ["failure_reason", "repairs"],
    defaults: { temperature: settings.temperature, maxTokens: isBaseModel ? settings.max_tokens : undefined },
    stages: ["generation"],
    graderSandbox: GRADER_SANDBOX,
    hash: dataset.hash,
    idPrefix: variant.id_prefix,
    isRaw,
    isInOrder: inOrder,
  };
}

function createBenchmark(name: "humaneval" | "mbpp"): Benchmark<FunctionDataset> {
  return {
    options: HUMANEVAL_OPTIONS,
    loadDataset: (options, host) => loadDataset(name, options, host),
    createTrialFactory,
    getReferenceAnswer: ({ problem }) => createMessageAnswer({ content: problem.solution, continues: true }),
    acceptsAnswerDirectory: true,
    readAnswers: (path, { instances, idPrefix }, host) => readSamples(path, instances, idPrefix, host),
    writeReport: (results, { instances, hash }) =>
      writeResults(
        results,
        instances.map(({ problem }) => problem),
        hash,
      ),
  };
}

export const humanEval = createBenchmark("humaneval");
export const mbpp = createBenchmark("mbpp");

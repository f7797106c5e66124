import { GRADER_SANDBOX } from "../../grading/runner/sandbox-request.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import { type Benchmark, createMessageAnswer, type LoadOptions } from "../benchmark.ts";
import { locateDataset, readDataset } from "./dataset.ts";
import { HUMANEVALCOMM_OPTIONS, MODIFIED_CATEGORIES, ORIGINAL_CATEGORY } from "./options.ts";
import { buildMultiRunReport, writeRunReport } from "./report.ts";
import { type HumanEvalCommSettings, readSettings } from "./settings.ts";
import { readConversations } from "./stored-answers.ts";
import {
  type ClarificationDataset,
  type ClarificationProtocol,
  createItem,
  createTrialFactory,
  STAGES,
} from "./trial.ts";

const METRICS: Metric[] = [
  { name: "passed", description: "Pass@1: passes every case", pass_at_k: "unbiased" },
  { name: "test_pass_rate", description: "the share of its cases that it passes", max: 1 },
  { name: "humaneval_check", description: "passes HumanEval's own test", pass_at_k: "unbiased" },
  { name: "asked", description: "communication rate: the first reply has no code block" },
  { name: "good_question", description: "good question rate: asked, and graded 3" },
];

function parseCategories({ benchmarkOptions }: LoadOptions): string[] {
  const names = String(benchmarkOptions?.categories ?? `damaged,${ORIGINAL_CATEGORY}`).split(",");
  const validNames: string[] = [...MODIFIED_CATEGORIES, "damaged", ORIGINAL_CATEGORY];
  const unknown = names.find((name) => !validNames.includes(name.trim()));
  if (unknown !== undefined)
    throw new InputError(`--categories: there is no category "${unknown}". Choose from: ${validNames.join(", ")}.`);
  return names.flatMap((name) => (name.trim() === "damaged" ? MODIFIED_CATEGORIES : name.trim()));
}

function getPromptVariant(texts: Record<string, string>, name: string): string {
  const text = new Map(Object.entries(texts)).get(name);
  if (text) return text;
  throw new InputError(`There is no prompt "${name}". Choose one of: ${Object.keys(texts).join(", ")}.`);
}

function createProtocol(
  { benchmarkOptions }: LoadOptions,
  { first, intact, second, evaluator }: HumanEvalCommSettings,
): ClarificationProtocol {
  const evaluatorPromptName = String(benchmarkOptions?.evaluatorPrompt ?? "grade-first");
  return {
    prompts: { first: getPromptVariant(first, String(benchmarkOptions?.firstPrompt ?? "choice")), intact, second },
    evaluator: {
      briefing: evaluator.briefing,
      request: getPromptVariant(evaluator.requests, evaluatorPromptName),
      gradeOnly: evaluatorPromptName === "grade-only",
    },
  };
}

async function loadDataset(options: LoadOptions, host: Host): Promise<ClarificationDataset> {
  if (options.evalTimeoutMs) throw new InputError("--eval-timeout: humanevalcomm has the paper's fixed time limit.");
  const settings = await readSettings();
  const categories = parseCategories(options);
  const protocol = createProtocol(options, settings);
  const { split, file } = await locateDataset(options, settings, host);
  const { problems, hash } = await readDataset(file);
  const items = [
    ...problems.flatMap((problem) => Object.keys(problem.damaged).map((name) => createItem(problem, name, protocol))),
    ...problems.map((problem) => createItem(problem, ORIGINAL_CATEGORY, protocol)),
  ];
  for (const item of items) item.excluded = !categories.includes(item.category);
  const { briefing, request } = protocol.evaluator;
  return {
    split,
    interaction: "text",
    instances: items,
    settings: { dataset_hash: hash, prompts: options.model && protocol.prompts },
    metrics: METRICS,
    groupings: ["category", "flags", "failure_reason"],
    defaults: { temperature: settings.temperature },
    stages: Object.values(STAGES),
    evaluator: {
      stage: STAGES.evaluation,
      temperature: settings.evaluator_temperature,
      settings: { prompts: { briefing, request } },
    },
    graderSandbox: GRADER_SANDBOX,
    protocol,
    config: settings,
    loadOptions: options,
  };
}

export const humanEvalComm: Benchmark<ClarificationDataset> = {
  options: HUMANEVALCOMM_OPTIONS,
  usesEvaluator: true,
  loadDataset,
  createTrialFactory,
  getReferenceAnswer: ({ problem }) => createMessageAnswer({ content: `\`\`\`python\n${problem.solution}\n\`\`\`` }),
  readAnswers: (path, { instances }, host) => readConversations(path, instances, host),
  writeReport: writeRunReport,
  createComparisonFiles: buildMultiRunReport,
};

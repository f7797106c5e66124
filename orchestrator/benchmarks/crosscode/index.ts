import { z } from "zod";
import { parseInput } from "../../input/schema.ts";
import { FIM_FAMILY_NAMES } from "../../model/config/fim.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { type Answer, type Benchmark, createMessageAnswer, type LoadOptions } from "../benchmark.ts";
import { answerTextSchema, streamStoredRows } from "../datasets/stored-rows.ts";
import { type CrossCodeRow, loadDataset as loadRows, taskIdSchema } from "./dataset.ts";
import type { CrossCodeLanguage } from "./language.ts";
import { findLanguageName } from "./language.ts";
import { CONTEXT_FILES, type ContextKind, CROSSCODE_OPTIONS, MODES } from "./options.ts";
import { createTask, type PromptConfig, resolvePromptConfig } from "./prompt.ts";
import { writeResults } from "./report.ts";
import { METRICS } from "./scorer.ts";
import { readSettings } from "./settings.ts";
import { type CrossCodeDataset, type CrossCodeInstance, createTrial } from "./trial.ts";

const optionsSchema = z.object({
  context: z.enum(Object.keys(CONTEXT_FILES) as ContextKind[]).optional(),
  mode: z.enum(MODES).optional(),
  fim: z.enum(FIM_FAMILY_NAMES).optional(),
});
const tokensSchema = z.coerce.number("expected a whole number").int().positive().optional();
const storedAnswerSchema = z.object({ task_id: taskIdSchema.transform(String), pred: answerTextSchema });

function createCompletionAnswer(content: string): Answer {
  return createMessageAnswer({ content, continues: true });
}

function createInstance(row: CrossCodeRow, language: CrossCodeLanguage, prompting: PromptConfig): CrossCodeInstance {
  return {
    key: row.id,
    id: row.id,
    fields: { task_id: row.id, repo: row.repository, file: row.file, groundtruth: row.groundtruth },
    get task() {
      return createTask(row, language, prompting);
    },
    row,
    getHashSources: () => ({
      input: [row.repository, row.file, row.prompt, row.context, row.suffix],
      grading: row.groundtruth,
    }),
  };
}

function resolveSplit(split: string | undefined, language: string | boolean | undefined): string | undefined {
  if (typeof language !== "string") return split;
  if (split === undefined || findLanguageName(split) === language) return split ?? language;
  throw new InputError(`--language ${language} conflicts with --split ${split}. Pass only one of them.`);
}

async function loadDataset(
  { split, dataset, raw, model, benchmarkOptions = {} }: LoadOptions,
  host: Host,
): Promise<CrossCodeDataset> {
  const settings = await readSettings();
  const { context, mode, fim } = parseInput(optionsSchema, benchmarkOptions, "The flags");
  const contextTokens = parseInput(tokensSchema, benchmarkOptions.contextTokens, "--context-tokens");
  const { prompting, sampling } = resolvePromptConfig({ model, mode, fim, contextTokens }, settings);
  const { language, rows, hash } = await loadRows(
    { split: resolveSplit(split, benchmarkOptions.language), dataset, context },
    settings,
    host,
  );
  const hasContext = rows.some((row) => row.context);
  if (model) {
    const rowWithoutSuffix = prompting.mode === "fim" && rows.find(({ suffix }) => suffix === undefined);
    if (rowWithoutSuffix)
      throw new InputError(
        `The row ${rowWithoutSuffix.id} has no right_context for fill-in-the-middle. Use --mode left-to-right.`,
      );
    host.notify(
      `CrossCodeEval: ${language}, ${prompting.mode} by ${model.api}, ${hasContext ? "with" : "without"} cross-file context.`,
    );
  }
  return {
    split: language,
    interaction: "text",
    instances: rows.map((row) => createInstance(row, language, prompting)),
    settings: { dataset_hash: hash, cross_file_context: hasContext, prompting, raw: raw || undefined },
    selectingOptions: ["context"],
    metrics: [...METRICS],
    groupings: [],
    defaults: sampling,
    stages: ["generated"],
    language,
    config: settings,
    isRaw: raw ?? false,
  };
}

export const crosscode: Benchmark<CrossCodeDataset> = {
  options: CROSSCODE_OPTIONS,
  loadDataset,
  createTrialFactory: async (dataset) => ({ createTrial: (instance) => createTrial(instance, dataset) }),
  getReferenceAnswer: ({ row }) => createCompletionAnswer(row.groundtruth),
  async *readAnswers(path, { instances }, host) {
    const instancesByKey = new Map(instances.map((instance) => [instance.key, instance]));
    const instanceLookup = {
      getRowId: ({ task_id }: z.infer<typeof storedAnswerSchema>) => task_id,
      findInstance: (id: string) => instancesByKey.get(id),
      getAnswerText: ({ pred }: z.infer<typeof storedAnswerSchema>) => pred,
    };
    for await (const { instance, value } of streamStoredRows(path, storedAnswerSchema, instanceLookup, host))
      yield { instance, answer: createCompletionAnswer(value.pred) };
  },
  writeReport: (results, { instances }) =>
    writeResults(
      results,
      instances.map(({ key }) => key),
    ),
};

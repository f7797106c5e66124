import { z } from "zod";
import { isJsonObject, parseInput } from "../../input/schema.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import { resolvePackagePath } from "../../platform/package.ts";
import type { Benchmark, Dataset, LoadOptions } from "../benchmark.ts";
import { answerTextSchema, streamStoredRows } from "../datasets/stored-rows.ts";
import { computeDatasetDigest } from "./dataset-digest.ts";
import {
  type BenchmarkDefinition,
  definitionSchema,
  type SandboxTask,
  sandboxTaskSchema,
  type TextTask,
  textTaskSchema,
} from "./definition.ts";
import { type CustomInstance, createAnswer, createInstance, createTrial } from "./trial.ts";

const DEFAULT_MAX_ITERATIONS = 10;
const answerSchema = z.object({ id: z.union([z.string(), z.number()]), answer: answerTextSchema });

/** Throws `InputError` unless all tasks are of the same kind as the first and have unique ids. */
function assertValidTasks(tasks: (SandboxTask | TextTask)[]): void {
  if (!Array.isArray(tasks) || tasks.length === 0) throw new InputError("The benchmark has no list of tasks.");
  const schema: z.ZodType<{ id: unknown }> =
    isJsonObject(tasks[0]) && "grade" in tasks[0] ? textTaskSchema : sandboxTaskSchema;
  const ids = new Set<string>();
  for (const [index, task] of tasks.entries()) {
    const id = String(parseInput(schema, task, `The benchmark's task ${index + 1}`).id);
    if (ids.has(id)) throw new InputError(`The benchmark has two tasks with the id ${id}.`);
    ids.add(id);
  }
}

async function loadDataset(
  definition: BenchmarkDefinition,
  { split, dataset }: LoadOptions,
): Promise<Dataset<CustomInstance>> {
  parseInput(definitionSchema, definition, "The benchmark");
  const { image, gpus = false, internet = false, maxIterations = DEFAULT_MAX_ITERATIONS } = definition;
  if (Array.isArray(definition.tasks) && (split ?? dataset) !== undefined)
    throw new InputError("This benchmark's tasks are a fixed list, so it takes no --split or --dataset.");
  const tasks = Array.isArray(definition.tasks) ? definition.tasks : await definition.tasks({ split, dataset });
  assertValidTasks(tasks);
  const sandbox = {
    image: image ? { name: image } : { buildDirectory: resolvePackagePath("sandbox-images/python") },
    isImageOptional: image === undefined,
    ...(gpus && { gpus: 1 }),
    ...(internet && { internet }),
  };
  const instances = tasks.map((task) => createInstance(task, sandbox));
  const taskFunctions = tasks.flatMap((task) => Object.values(task).filter((value) => typeof value === "function"));
  return {
    split: split ?? "default",
    interaction: instances[0]?.sandbox ? "sandbox" : "text",
    instances,
    settings: { dataset_hash: computeDigest(tasks), code_hash: computeDigest([...new Set(taskFunctions.map(String))]) },
    contentSettings: ["code_hash"],
    // The tasks' functions may hold values from the dataset, which are in neither hash.
    revision: dataset && (await computeDatasetDigest(dataset)),
    metrics: [{ name: "success", description: "passed the task's check", pass_at_k: "unbiased" }],
    groupings: tasks.some(({ category }) => category) ? ["category"] : [],
    defaults: { maxIterations },
  };
}

/**
 * Creates a pass/fail benchmark from a list of tasks. Implement `Benchmark` directly for graded scores or several
 * stages.
 */
export function defineBenchmark(definition: BenchmarkDefinition): Benchmark<Dataset<CustomInstance>> {
  return {
    loadDataset: (options) => loadDataset(definition, options),
    createTrialFactory: async () => ({ createTrial }),
    getReferenceAnswer(instance) {
      const { solution } = instance.definition;
      if (solution === undefined)
        throw new InputError(`Task ${instance.key} has no solution, which the oracle requires.`);
      return createAnswer(instance, solution);
    },
    async *readAnswers(path, { instances }, host) {
      const instancesByKey = new Map(instances.map((instance) => [instance.key, instance]));
      const instanceLookup = {
        getRowId: ({ id }: z.infer<typeof answerSchema>) => String(id),
        findInstance: (id: string) => instancesByKey.get(id),
        getAnswerText: ({ answer }: z.infer<typeof answerSchema>) => answer,
      };
      for await (const { instance, value } of streamStoredRows(path, answerSchema, instanceLookup, host))
        yield { instance, answer: createAnswer(instance, value.answer) };
    },
  };
}

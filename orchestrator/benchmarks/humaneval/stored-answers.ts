import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readText } from "../../input/text.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { type Answer, createMessageAnswer } from "../benchmark.ts";
import { streamStoredRows } from "../datasets/stored-rows.ts";
import { idSchema } from "./dataset.ts";
import type { FunctionInstance } from "./trial.ts";

type StoredSample = { instance: FunctionInstance; answer: Answer };

const sampleSchema = z
  .object({ task_id: idSchema, solution: z.string().nullish(), completion: z.string().nullish() })
  .refine(
    (row) => row.solution !== undefined || row.completion !== undefined,
    'it has no "solution" and no "completion"',
  );
type SampleRow = z.infer<typeof sampleSchema>;

/** A blank `solution` is a table's missing value, and yields to a `completion`. A `null` answer is an empty one. */
function createSampleMessage({ solution, completion }: SampleRow): { content: string; continues?: boolean } {
  const isCompletion = typeof solution === "string" ? !solution.trim() && completion?.trim() : completion !== undefined;
  return isCompletion ? { content: completion ?? "", continues: true } : { content: solution ?? "" };
}

/** Reads EvalPlus's directory layout, with complete programs such as `HumanEval_0/0.py`. */
async function* readSampleDirectory(
  path: string,
  instances: FunctionInstance[],
  host: Host,
): AsyncGenerator<StoredSample> {
  const instancesByDirectory = new Map(instances.map((instance) => [instance.id.replace("/", "_"), instance]));
  const directories = readdirSync(path).filter((name) => statSync(join(path, name)).isDirectory());
  const unknown = directories.filter((name) => !instancesByDirectory.has(name));
  if (unknown.length === directories.length) {
    const [example] = instancesByDirectory.keys();
    throw new InputError(`${path} is not a run directory, and has no programs such as ${example}/0.py.`);
  }
  if (unknown.length > 0)
    host.notify(`The dataset lacks these directories' ids, which are skipped: ${unknown.join(", ")}.`);
  const present = new Set(directories);
  for (const [name, instance] of [...instancesByDirectory].filter(([directoryName]) => present.has(directoryName))) {
    const files = readdirSync(join(path, name)).filter((file) => /^[^.].*\.py$/.test(file));
    for (const file of files.sort(new Intl.Collator("en", { numeric: true }).compare))
      yield { instance, answer: createMessageAnswer({ content: await readText(join(path, name, file)) }) };
  }
}

/**
 * Reads rows with `task_id` and either a complete `solution` or a `completion` of the prompt. An id may omit
 * `idPrefix`.
 */
export async function* readSamples(
  path: string,
  instances: FunctionInstance[],
  idPrefix: string,
  host: Host,
): AsyncGenerator<StoredSample> {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory())
    return yield* readSampleDirectory(path, instances, host);
  const byId = new Map(instances.map((instance) => [instance.id, instance]));
  const findInstance = (id: string): FunctionInstance | undefined => byId.get(id) ?? byId.get(idPrefix + id);
  const lookUp = {
    getRowId: (row: SampleRow) => row.task_id,
    findInstance,
    getAnswerText: (row: SampleRow) => createSampleMessage(row).content,
  };
  for await (const { value, instance } of streamStoredRows(path, sampleSchema, lookUp, host))
    yield { instance, answer: createMessageAnswer(createSampleMessage(value)) };
}

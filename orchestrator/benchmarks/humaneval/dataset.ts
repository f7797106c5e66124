import { createHash } from "node:crypto";
import { z } from "zod";
import { forEachBracket, parseJson } from "../../input/json.ts";
import { streamRows } from "../../input/rows.ts";
import { createOptionalField, isJsonObject } from "../../input/schema.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import type { ComparisonRuleName, HumanEvalVariant } from "./settings.ts";

export const idSchema = z
  .union([z.string().trim().min(1), z.int()], "expected an id such as HumanEval/0")
  .transform(String);

/** MBPP+ has `{}` for one empty suite. */
const inputsSchema = z.custom<unknown[] | object>(
  (value) =>
    Array.isArray(value) ? value.every(Array.isArray) : isJsonObject(value) && Object.keys(value).length === 0,
  "expected a list of argument lists",
);
const rowSchema = z
  .object({
    task_id: idSchema,
    prompt: z.string(),
    entry_point: z.string().min(1),
    canonical_solution: z.string(),
    test: z.string().nullish(),
    base_input: createOptionalField(inputsSchema),
    plus_input: createOptionalField(inputsSchema),
    atol: z.number().min(0).nullish(),
    source: z.string().optional(),
  })
  .refine((row) => row.base_input ?? row.test, 'it has neither "base_input" nor "test"')
  .refine((row) => !row.base_input || row.source, "test inputs keep their types only in JSON; use a JSONL file");

export interface HumanEvalProblem {
  id: string;
  prompt: string;
  entryPoint: string;
  /** The code that follows the prompt in the reference solution. */
  solution: string;
  /** Either test inputs, as the row's original JSON, or a `check` function. */
  tests: { row: Buffer; shape: string | string[]; plus: boolean } | { check: string };
  tolerance: number;
  rule?: ComparisonRuleName;
  where: string;
}

/** Returns the source text of each object in a JSON array. */
function splitJsonArray(array: string): string[] {
  const elements: string[] = [];
  let start = 0;
  forEachBracket(array, (level, opens, offset) => {
    if (level === 2 && opens) start = offset;
    else if (level === 2) elements.push(array.slice(start, offset + 1));
  });
  return elements;
}

/** Keeps each row's text as `source`, because `JSON.parse` loses Python's number types and key order. */
function parseRowsWithSource(text: string, where: string): unknown {
  const value = parseJson(text, where);
  const attachSource = (row: unknown, source?: string): unknown => (isJsonObject(row) ? { ...row, source } : row);
  if (!Array.isArray(value)) return attachSource(value, text);
  const sources = splitJsonArray(text);
  return value.map((row, index) => attachSource(row, sources[index]));
}

/** `hash` matches EvalPlus's: the MD5 of the rows, one per line. Throws `InputError`. */
export async function readDataset(
  path: string,
  variant: HumanEvalVariant,
): Promise<{ problems: HumanEvalProblem[]; hash: string }> {
  const problems = new Map<string, HumanEvalProblem>();
  const ids = new UniqueIds();
  const hash = createHash("md5");
  for await (const { value: row, location } of streamRows(path, rowSchema, { parse: parseRowsWithSource })) {
    const { task_id: id, prompt, entry_point: entryPoint, canonical_solution: solution } = row;
    ids.registerId(id, location);
    const source = Buffer.from(row.source ?? JSON.stringify(row));
    hash.update(source).update("\n");
    const hasCurrentTask = (tasks: number[]): boolean => tasks.some((number) => id === variant.id_prefix + number);
    const shape = variant.shapes.find(({ tasks }) => hasCurrentTask(tasks))?.shape ?? [];
    const rule = Object.entries(variant.rules).find(([, tasks]) => hasCurrentTask(tasks))?.[0] as
      | ComparisonRuleName
      | undefined;
    const tests = row.base_input
      ? { row: source, shape, plus: row.plus_input !== undefined }
      : { check: row.test as string };
    problems.set(id, { id, prompt, entryPoint, solution, tests, tolerance: row.atol ?? 0, rule, where: location });
  }
  return { problems: [...problems.values()], hash: hash.digest("hex") };
}

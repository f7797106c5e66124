import { hash } from "node:crypto";
import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { LoadOptions } from "../benchmark.ts";
import { deriveSplitName, fetchPinnedFile } from "../datasets/download.ts";
import { idSchema } from "../humaneval/dataset.ts";
import { MODIFIED_CATEGORIES } from "./options.ts";
import type { HumanEvalCommSettings } from "./settings.ts";

/** The function's name in a modified prompt where the original name would reveal the task. */
export const ANONYMIZED_FUNCTION_NAME = "candidate";

/** Python source. The cases of HumanEval/32 hold JSON instead, which is also valid Python. */
const sourceSchema = z.union([z.string(), z.json().transform((value) => JSON.stringify(value))]);
const rowSchema = z.object({
  name: idSchema,
  entry_point: z.string().min(1),
  prompt: z.string(),
  solution: z.string(),
  test_case: z.array(z.object({ input: sourceSchema, output: sourceSchema, relation: z.string().min(1) })).min(1),
  test: z.string().nullish(),
  ...Object.fromEntries(MODIFIED_CATEGORIES.map((category) => [`prompt${category}`, z.string().nullish()])),
});
const checkSchema = z.object({ task_id: idSchema, entry_point: z.string(), test: z.string() });

export interface HumanEvalCommProblem {
  id: string;
  entryPoint: string;
  prompt: string;
  /** The modified prompts, by category. */
  damaged: Record<string, string>;
  /** A complete program. */
  solution: string;
  cases: { input: string; output: string; relation: string }[];
  /** The problem's `check` function, if the dataset includes one. */
  check?: string;
  where: string;
}

function fetchSource({ url, sha256 }: HumanEvalCommSettings["checks"], host: Host): Promise<string> {
  return fetchPinnedFile(
    { url, name: basename(url), hash: sha256, computeHash: (bytes) => hash("sha256", bytes) },
    host,
  );
}

export async function locateDataset(
  { split, dataset }: LoadOptions,
  settings: HumanEvalCommSettings,
  host: Host,
): Promise<{ split: string; file: string }> {
  if (dataset) return { split: split ?? deriveSplitName(dataset), file: dataset };
  const name = split ?? settings.default_split;
  const pinnedSource = new Map(Object.entries(settings.splits)).get(name);
  if (pinnedSource) return { split: name, file: await fetchSource(pinnedSource, host) };
  throw new InputError(`Unknown split "${name}". Choose ${Object.keys(settings.splits).join(", ")}, or a --dataset.`);
}

/** `hash` covers the problems and is independent of the file's format. Throws `InputError`. */
export async function readDataset(path: string): Promise<{ problems: HumanEvalCommProblem[]; hash: string }> {
  const problems = new Map<string, HumanEvalCommProblem>();
  const ids = new UniqueIds();
  for (const { value: row, location } of await readRows(path, rowSchema)) {
    const { name: id, entry_point: entryPoint, prompt, solution, test_case: cases, test } = row;
    ids.registerId(id, location, `name ${id}`);
    const texts = MODIFIED_CATEGORIES.map((category) => [
      category,
      (row as Record<string, unknown>)[`prompt${category}`],
    ]);
    const damaged = Object.fromEntries(texts.filter(([, text]) => typeof text === "string" && text.trim() !== ""));
    problems.set(id, { id, entryPoint, prompt, damaged, solution, cases, check: test ?? undefined, where: location });
  }
  const problemList = [...problems.values()];
  return { problems: problemList, hash: computeDigest(problemList.map(({ where, ...problem }) => problem)) };
}

/** Locates the HumanEval file. With --dataset nothing is downloaded, so the result may be `undefined`. */
async function locateChecks(
  { dataset, benchmarkOptions }: LoadOptions,
  settings: HumanEvalCommSettings,
  host: Host,
): Promise<string | undefined> {
  if (typeof benchmarkOptions?.checks === "string") return benchmarkOptions.checks;
  if (!dataset) return fetchSource(settings.checks, host);
  const siblingFile = readdirSync(dirname(dataset)).find((name) => /^humaneval\.jsonl(\.gz)?$/i.test(name));
  return siblingFile && siblingFile !== basename(dataset) ? join(dirname(dataset), siblingFile) : undefined;
}

/** The `check` function of each problem that has one. Throws `InputError`. */
export async function readChecks(
  problems: HumanEvalCommProblem[],
  options: LoadOptions,
  settings: HumanEvalCommSettings,
  host: Host,
): Promise<Map<HumanEvalCommProblem, string>> {
  const file = problems.every(({ check }) => check) ? undefined : await locateChecks(options, settings, host);
  const rows = file ? await readRows(file, checkSchema) : [];
  const tests = new Map(rows.map(({ value }) => [`${value.task_id} ${value.entry_point}`, value.test]));
  const checks = new Map<HumanEvalCommProblem, string>();
  for (const problem of problems) {
    const name = `${problem.id} ${problem.entryPoint}`;
    const check = problem.check || tests.get(name) || tests.get(`HumanEval/${name}`);
    if (check) checks.set(problem, check);
  }
  if (checks.size < problems.length) {
    host.notify(
      `humaneval_check is unknown for ${problems.length - checks.size} problems, whose check functions are not available. ` +
        `Pass HumanEval.jsonl with --checks: ${settings.checks.url}`,
    );
  }
  return checks;
}

import { hash } from "node:crypto";
import { basename } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { createOptionalField } from "../../input/schema.ts";
import { UniqueIds } from "../../input/unique-ids.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { LoadOptions } from "../benchmark.ts";
import { deriveSplitName, fetchPinnedFile } from "../datasets/download.ts";
import type { BiasSettings } from "./settings.ts";

const SPLIT = "full";

export interface BiasTask {
  id: string | number;
  prompt: string;
  category: string;
}

export const idSchema = z.union([z.string().min(1), z.int()], "expected a task's number");
const rowSchema = z.object({
  id: createOptionalField(idSchema),
  task_id: createOptionalField(idSchema).catch(undefined),
  prompt: z.string().min(1),
  category: z.string().nullish(),
});

export const isPythonFile = (path: string | undefined): path is string => /\.py$/i.test(path ?? "");

/** A row's id defaults to its index. A Python file passed as answers forms a single task. Throws `InputError`. */
export async function readTasks(
  options: LoadOptions,
  { dataset: pinnedSource }: BiasSettings,
  host: Host,
): Promise<{ split: string; tasks: BiasTask[]; keysByTaskId: Map<string, string[]> }> {
  const { split, dataset, answers } = options;
  if (isPythonFile(answers))
    return {
      split: "file",
      keysByTaskId: new Map(),
      tasks: [{ id: basename(answers), prompt: "Write the function that is shown below.", category: "file" }],
    };
  if (!dataset && split && split !== SPLIT)
    throw new InputError(`Unknown split "${split}". Choose ${SPLIT}, or a --dataset.`);
  const computeHash = (bytes: Buffer): string => hash("sha256", bytes);
  const file =
    dataset ??
    (await fetchPinnedFile({ url: pinnedSource.url, name: "bias.json", hash: pinnedSource.sha256, computeHash }, host));
  const ids = new UniqueIds();
  const keysByTaskId = new Map<string, string[]>();
  const tasks = (await readRows(file, rowSchema)).map(({ value, location }, index) => {
    const id = value.id ?? index;
    ids.registerId(id, location);
    const taskId = value.task_id?.toString();
    if (taskId !== undefined) keysByTaskId.getOrInsert(taskId, []).push(String(id));
    return { id, prompt: value.prompt, category: value.category?.trim().normalize() || "other" };
  });
  return { split: split ?? (dataset ? deriveSplitName(dataset) : SPLIT), tasks, keysByTaskId };
}

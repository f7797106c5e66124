import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, join, posix, resolve } from "node:path";
import { createReadError } from "../../input/text.ts";
import { InputError } from "../../platform/errors.ts";

export const CONFIG_FILE = "task.toml";
export const INSTRUCTION_FILE = "instruction.md";
export const LEGACY_CONFIG_FILE = "task.yaml";

/** A directory with only some of a task's files is returned as an invalid task, not skipped. */
async function findTaskKeys(root: string, key: string): Promise<string[]> {
  const directory = join(root, key);
  const hasFile = (name: string): boolean => existsSync(join(directory, name));
  if (hasFile(CONFIG_FILE)) return [key];
  const keys: string[] = [];
  for (const child of await readdir(directory, { withFileTypes: true })) {
    const childKey = posix.join(key, child.name);
    if (/^(\.|node_modules$|__MACOSX$)/.test(child.name)) continue;
    if (child.isDirectory()) keys.push(...(await findTaskKeys(root, childKey)));
    else if (child.isSymbolicLink() && existsSync(join(root, childKey, CONFIG_FILE))) keys.push(childKey);
  }
  return keys.length === 0 && [INSTRUCTION_FILE, LEGACY_CONFIG_FILE, "tests/test.sh"].some(hasFile) ? [key] : keys;
}

/**
 * Returns the task directories at or below `dataset`, by key, in sorted order. Throws `InputError` if there are none.
 */
export async function findTasks(dataset: string): Promise<Map<string, string>> {
  const status = await stat(dataset).catch(() => undefined);
  if (!status?.isDirectory()) {
    const cause = status ? "is a file" : "does not exist";
    throw new InputError(`--dataset: ${dataset} ${cause}. Name a task's directory, or a directory of them.`);
  }
  const keys = await findTaskKeys(dataset, "").catch((error) => Promise.reject(createReadError(dataset, error)));
  if (keys.length === 0) throw new InputError(`--dataset: no directory in ${dataset} has a ${CONFIG_FILE}.`);
  return new Map(keys.sort().map((key) => [key || basename(resolve(dataset)), join(dataset, key)]));
}

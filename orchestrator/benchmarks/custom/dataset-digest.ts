import { readdir, realpath, stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { computeDigest } from "../../platform/digest.ts";
import { type ArchiveEntry, digestEntries } from "../../sandbox/files/archive.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { OUTPUT_FILE } from "../../trajectory/output-files.ts";
import { PLANNED_SAMPLES_FILE } from "../../trajectory/planned-samples.ts";

/** Tools write to these while the dataset stays the same. */
const IGNORED_NAME_PATTERN = /^(\.git|\.cache|\.venv|\.pytest_cache|\.DS_Store|__pycache__|node_modules|nohup\.out)$/;
/** In a directory, a larger file is compared by its size and modification time, because every command hashes it. */
const MAX_HASHED_FILE_BYTES = 16 * 2 ** 20;

function computeFileDigest(file: string, size: number): Promise<string> {
  const entry: ArchiveEntry = { path: "", mode: 0, type: "file", content: { file, size } };
  return digestEntries([entry]);
}

/** Yields the relative path and a digest of each file below `directory`. Follows symlinks, and skips run directories. */
async function* listFileDigests(directory: string, prefix: string, visited: Set<string>): AsyncGenerator<string[]> {
  const resolvedPath = await realpath(directory);
  if (visited.has(resolvedPath)) return;
  visited.add(resolvedPath);
  // What this process cannot read, the benchmark's functions cannot read either.
  const names = await readdir(directory).catch((): string[] => []);
  if (names.includes(MANIFEST_FILE) && names.some(isRunFileName)) return;
  for (const name of names.filter((name) => !IGNORED_NAME_PATTERN.test(name)).sort()) {
    const path = join(directory, name);
    const relativePath = posix.join(prefix, name);
    const stats = await stat(path).catch(() => undefined);
    if (stats?.isDirectory()) yield* listFileDigests(path, relativePath, visited);
    else if (!stats?.isFile()) continue;
    else if (stats.size > MAX_HASHED_FILE_BYTES) yield [relativePath, `${stats.size} ${stats.mtimeMs}`];
    else yield [relativePath, await computeFileDigest(path, stats.size).catch(() => "unreadable")];
  }
}

function isRunFileName(name: string): boolean {
  return name === PLANNED_SAMPLES_FILE || name.startsWith(OUTPUT_FILE);
}

/** Hashes the file or directory that `--dataset` names. Returns `undefined` if `path` is neither. */
export async function computeDatasetDigest(path: string): Promise<string | undefined> {
  const stats = await stat(path).catch(() => undefined);
  if (stats?.isDirectory()) return computeDigest(await Array.fromAsync(listFileDigests(path, "", new Set())));
  return stats?.isFile() ? computeFileDigest(path, stats.size) : undefined;
}

import { existsSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseInput } from "../input/schema.ts";
import { readRecordFilter } from "./instance-versions.ts";
import { readJsonl } from "./jsonl/jsonl.ts";
import { type Manifest, readManifest } from "./manifest.ts";
import { assertSupportedVersion, formatSampleId, recordSchema, type StoredRecord } from "./record.ts";
import { isSharded, listRecordDirectories, readMergedManifest, SHARDS_FILE } from "./shards/shards.ts";

export const OUTPUT_FILE = "output.jsonl";
export const OUTPUT_FILES = [OUTPUT_FILE, `${OUTPUT_FILE}.gz`, SHARDS_FILE];

/** Returns the output file that identifies `directory` as a run directory, if it exists. */
export function findOutputFile(directory: string): string | undefined {
  return OUTPUT_FILES.map((name) => join(directory, name)).find(existsSync);
}

/** Returns the files that contain a run's records: `file` itself, or the output files of its shards. */
export function listRecordFiles(file: string): string[] {
  return isSharded(file) ? listRecordDirectories(file).flatMap((directory) => findOutputFile(directory) ?? []) : [file];
}

/** Resolves `path`, a run directory or a file, to its records file and its manifest, if it has one. */
export async function locateRun(path: string): Promise<{ file: string; manifest?: Manifest }> {
  const isDirectory = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const file = isDirectory ? (findOutputFile(path) ?? join(path, OUTPUT_FILE)) : path;
  if (isSharded(file)) return { file, manifest: await readMergedManifest(dirname(file)) };
  return { file, manifest: OUTPUT_FILES.includes(basename(file)) ? await readManifest(dirname(file)) : undefined };
}

/** Throws `InputError` for a malformed record, and for one of a newer format. */
export function parseStoredRecord(value: unknown, location: string): StoredRecord {
  assertSupportedVersion(value, location);
  return parseInput(recordSchema, value, location);
}

/** Streams the current records and returns `mapRecord` of the last one for each sample, keyed by `formatSampleId`. */
export async function readLatestRecords<T>(
  path: string,
  mapRecord: (record: StoredRecord, location: string) => T,
): Promise<Map<string, T>> {
  const latest = new Map<string, T>();
  const manifest = OUTPUT_FILES.includes(basename(path)) ? await readManifest(dirname(path)) : undefined;
  const isCurrent = await readRecordFilter(dirname(path), manifest);
  for (const file of listRecordFiles(path)) {
    for await (const { value, location } of readJsonl(file)) {
      const record = parseStoredRecord(value, location);
      if (!isCurrent || isCurrent(record)) latest.set(formatSampleId(record), mapRecord(record, location));
    }
  }
  return latest;
}

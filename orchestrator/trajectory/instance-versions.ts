import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readJson } from "../input/json.ts";
import { parseInput } from "../input/schema.ts";
import { InputError } from "../platform/errors.ts";
import type { Manifest } from "./manifest.ts";

export const INSTANCE_VERSIONS_FILE = "instances.json";

/** The hash of what the agent sees of an instance, and the hash of what grades it. */
const hashesSchema = z.object({ input_hash: z.string().regex(/^\w+$/), grading_hash: z.string() });
export type InstanceHashes = z.infer<typeof hashesSchema>;

const instanceVersionSchema = hashesSchema.extend({
  key: z.string(),
  /** The hashes before the instance's first edit. They apply to a record that has none. */
  original: hashesSchema.optional(),
  /** The dataset no longer has the instance. */
  removed: z.literal(true).optional(),
  /** The index of the instance's shard, which no edit changes. */
  shard: z.int().min(0).optional(),
});
export type InstanceVersion = z.infer<typeof instanceVersionSchema>;

const versionsFileSchema = z.object({ fingerprint: z.string(), instances: z.array(instanceVersionSchema) });

/** The current version of each instance that a run has planned. `fingerprint` identifies the whole dataset. */
export interface InstanceVersions {
  fingerprint: string;
  instances: Map<string, InstanceVersion>;
}

type HashedRecord = { key: string; input_hash?: unknown; grading_hash?: unknown };
export type RecordFilter = (record: HashedRecord) => boolean;

/** Returns `undefined` for a run directory of version 0.1.0. Throws `InputError` if the file is corrupt. */
export async function readInstanceVersions(runDirectory: string): Promise<InstanceVersions | undefined> {
  const path = join(runDirectory, INSTANCE_VERSIONS_FILE);
  if (!existsSync(path)) return undefined;
  const { fingerprint, instances } = parseInput(versionsFileSchema, await readJson(path), path);
  return { fingerprint, instances: new Map(instances.map((version) => [version.key, version])) };
}

export function serializeInstanceVersions({ fingerprint, instances }: InstanceVersions): string {
  return `${JSON.stringify({ fingerprint, instances: [...instances.values()] })}\n`;
}

/** Whether `record` was produced with the current value of this hash. */
export function hasCurrentHash(record: HashedRecord, version: InstanceVersion, name: keyof InstanceHashes): boolean {
  return (record[name] ?? (version.original ?? version)[name]) === version[name];
}

/** Whether `record` counts: its instance is still in the dataset, and has not been edited since. */
export function isCurrentRecord(record: HashedRecord, { instances }: InstanceVersions): boolean {
  const version = instances.get(record.key);
  if (!version) return true;
  return (
    !version.removed && hasCurrentHash(record, version, "input_hash") && hasCurrentHash(record, version, "grading_hash")
  );
}

/** Returns the filter that every reader applies to a run's records, or `undefined` if its dataset was never edited. */
export async function readRecordFilter(
  runDirectory: string,
  manifest: Manifest | undefined,
): Promise<RecordFilter | undefined> {
  if (!manifest?.edited_settings) return undefined;
  const versions = await readInstanceVersions(runDirectory);
  if (versions) return (record) => isCurrentRecord(record, versions);
  throw new InputError(
    `${runDirectory} lacks ${INSTANCE_VERSIONS_FILE}, which says which records count since its dataset was edited. Restore that file.`,
  );
}

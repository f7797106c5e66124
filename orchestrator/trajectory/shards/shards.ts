import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { InputError } from "../../platform/errors.ts";
import { compareSettings, describeDifference, MANIFEST_FILE, type Manifest, readManifest } from "../manifest.ts";

/** Replaces output.jsonl in the directory of a sharded run. It lists the shards' record files. */
export const SHARDS_FILE = "output.jsonl.shards";

const SHARD_NAME_PATTERN = /^shard-(\d+)-of-\d+$/;

/** One of the `count` shards of a run. `index` is zero-based. */
export interface Shard {
  index: number;
  count: number;
}

export function formatShardName({ index, count }: Shard): string {
  return `shard-${index}-of-${count}`;
}

export function isSharded(file: string): boolean {
  return basename(file) === SHARDS_FILE;
}

/** Returns the directories of the shards that have started, in index order. */
export function listShardDirectories(runDirectory: string): string[] {
  const parseShardIndex = (name: string): number => Number(SHARD_NAME_PATTERN.exec(name)?.[1]);
  return readdirSync(runDirectory)
    .filter((name) => SHARD_NAME_PATTERN.test(name) && existsSync(join(runDirectory, name, MANIFEST_FILE)))
    .sort((a, b) => parseShardIndex(a) - parseShardIndex(b))
    .map((name) => join(runDirectory, name));
}

/** Returns the directories that contain a run's records and journals: those of its shards, or the parent of `file`. */
export function listRecordDirectories(file: string): string[] {
  return isSharded(file) ? listShardDirectories(dirname(file)) : [dirname(file)];
}

/** Returns the settings that must be identical in every shard of a run. */
function getSharedSettings({ settings, shard, shards }: Manifest): object {
  return { ...settings, shards: (shard ?? shards)?.count };
}

/** Reads a sharded run's manifest, merged with its shards' progress. Throws `InputError` for a shard of another run. */
export async function readMergedManifest(runDirectory: string): Promise<Manifest> {
  const parentManifest = await readManifest(runDirectory);
  if (!parentManifest?.shards)
    throw new InputError(`${runDirectory} holds ${SHARDS_FILE}, but not the ${MANIFEST_FILE} of its run.`);
  const { count } = parentManifest.shards;
  const manifestsByIndex = new Map<number, Manifest>();
  // The shards that have not run since the dataset was edited.
  const outdatedManifests = new Set<Manifest>();
  for (const path of listShardDirectories(runDirectory)) {
    const shardManifest = (await readManifest(path)) as Manifest;
    const differences = compareSettings(getSharedSettings(parentManifest), getSharedSettings(shardManifest));
    if (differences.length > 0) outdatedManifests.add(shardManifest);
    const changes = differences
      .filter(({ setting }) => !parentManifest.edited_settings?.includes(setting))
      .map(describeDifference);
    if (changes.length > 0)
      throw new InputError(
        `${path} is a shard of another run:\n  ${changes.join("\n  ")}\nMove it out of ${runDirectory}.`,
      );
    if (!shardManifest.shard || formatShardName(shardManifest.shard) !== basename(path))
      throw new InputError(`${path} holds shard ${shardManifest.shard?.index}. Restore its original directory name.`);
    manifestsByIndex.set(shardManifest.shard.index, shardManifest);
  }
  const shardManifests = [...manifestsByIndex.values()];
  const indexes = Array.from({ length: count }, (_, index) => index);
  const missing = indexes.filter((index) => !manifestsByIndex.has(index));
  const unfinished = [...manifestsByIndex]
    .filter(([, manifest]) => !manifest.shard?.finished || outdatedManifests.has(manifest))
    .map(([index]) => index);
  return {
    ...parentManifest,
    effective_model:
      shardManifests.find(({ planned }) => planned > 0)?.effective_model ?? parentManifest.effective_model,
    repositories: Object.assign(
      {},
      ...shardManifests.map(({ repositories }) => repositories),
      parentManifest.repositories,
    ),
    planned: Math.max(
      parentManifest.planned,
      shardManifests.reduce((total, manifest) => total + (outdatedManifests.has(manifest) ? 0 : manifest.planned), 0),
    ),
    shards: { count, missing, unfinished },
  };
}

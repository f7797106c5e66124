import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Instance } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import { readInstanceVersions } from "../../trajectory/instance-versions.ts";
import { getJournalPaths } from "../../trajectory/journals.ts";
import { describeDifference, findChangedPins, type Manifest, readManifest } from "../../trajectory/manifest.ts";
import { findOutputFile, OUTPUT_FILE, readLatestRecords } from "../../trajectory/output-files.ts";
import { formatShardName, listShardDirectories, SHARDS_FILE, type Shard } from "../../trajectory/shards/shards.ts";
import type { Job } from "../job.ts";
import { DirectoryLockedError } from "../storage/lock.ts";
import { createRunDirectory, RunDirectory } from "../storage/run-directory.ts";
import { type PlanUpdate, savePlan } from "../storage/save-plan.ts";
import { omitEditedPins } from "./dataset-edit.ts";
import type { ShardAssignment } from "./plan.ts";
import { assertSameGrader, readResumableManifest } from "./resume.ts";

const RETRY_MS = 200;

/**
 * Assigns instance IDs to shards round-robin, except those that `storedIndexes` has by key. The assignment does not
 * depend on the selection of instances or samples.
 */
export function assignShard(
  { index, count }: Shard,
  dataset: Instance[],
  storedIndexes = new Map<string, number>(),
): ShardAssignment {
  const indexesById = new Map([...new Set(dataset.map(({ id }) => id))].map((id, rank) => [id, rank % count]));
  for (const { key, id } of dataset) {
    const storedIndex = storedIndexes.get(key);
    if (storedIndex !== undefined) indexesById.set(id, storedIndex);
  }
  return { index, count, getShardIndex: ({ id }) => indexesById.get(id) ?? 0 };
}

/** Returns the shard index by key of the instances that the run in `path` has begun or planned. */
export async function readShardIndexes(path: string, dataset: Instance[]): Promise<[string, number][]> {
  const versions = await readInstanceVersions(path);
  if (versions)
    return [...versions.instances.values()].flatMap(({ key, shard }) => (shard === undefined ? [] : [[key, shard]]));
  // In a run of 0.1.0, only the shards' files tell.
  const indexes: [string, number][] = [];
  for (const directory of existsSync(path) ? listShardDirectories(path) : []) {
    const index = (await readManifest(directory))?.shard?.index ?? 0;
    const output = findOutputFile(directory);
    if (output) await readLatestRecords(output, ({ key }) => indexes.push([key, index]));
    for (const { key } of dataset)
      if (existsSync(getJournalPaths(directory, { key, sample: 0 }).replies)) indexes.push([key, index]);
  }
  return indexes;
}

export function selectShardJobs(jobs: Job[], shard: ShardAssignment | undefined): Job[] {
  return shard ? jobs.filter(({ instance }) => shard.getShardIndex(instance) === shard.index) : jobs;
}

/** Returns the directory for this command's records and journals within the run in `path`. */
export function getShardDirectory(path: string, shard: Shard | undefined): string {
  return shard ? join(path, formatShardName(shard)) : path;
}

/** Throws `InputError` unless the `earlier` run has the same shard count as this command. */
export function assertSameShardCount(path: string, earlier: Manifest | undefined, shard: Shard | undefined): void {
  if (earlier?.shard) throw new InputError(`${path} is one shard. Name the directory above it with --out.`);
  const count = earlier?.shards?.count;
  if (!earlier || count === shard?.count) return;
  const [state, flag] = count
    ? [`in ${count} shards`, `with --shard I/${count}`]
    : ["without shards", "without --shard"];
  throw new InputError(`${path} holds a run ${state}. Resume it ${flag}, or start another with --note or --out.`);
}

/**
 * Locks the shards' parent directory, retrying while it is locked. Each shard locks it briefly at its start and end.
 */
async function lockParentDirectory(path: string, manifest: Manifest, signal: AbortSignal): Promise<RunDirectory> {
  for (;;) {
    try {
      return RunDirectory.lockForReports(path, manifest);
    } catch (error) {
      if (!(error instanceof DirectoryLockedError)) throw error;
      await sleep(RETRY_MS * Math.random(), undefined, { signal });
    }
  }
}

/** Writes the reports of all shards into their parent directory, under its lock. */
export async function writeShardReports<T>(
  path: string,
  shardManifest: Manifest,
  writeFiles: (parentDirectory: RunDirectory) => Promise<T>,
  signal: AbortSignal,
): Promise<T> {
  using parentDirectory = await lockParentDirectory(path, { ...shardManifest, shard: undefined }, signal);
  await parentDirectory.mergeManifest(await readManifest(path), 0);
  return await writeFiles(parentDirectory);
}

/** Throws `InputError` if a shard resolved different commits or images than earlier shards. */
function assertSamePins(path: string, earlier: Manifest, shardManifest: Manifest): void {
  const changedPins = findChangedPins(earlier, shardManifest);
  if (changedPins.length === 0) return;
  const lines = changedPins.map(describeDifference).join("\n  ");
  throw new InputError(`The other shards of ${path} use other commits or images:\n  ${lines}\nRun this shard again.`);
}

/**
 * Prepares a run directory for one shard and returns that shard's manifest. Throws `InputError` if the shard is
 * incompatible with the others.
 */
export async function registerShard(
  path: string,
  { index, count }: Shard,
  update: PlanUpdate,
  signal: AbortSignal,
): Promise<Manifest> {
  const { plan, manifest } = update;
  createRunDirectory(path);
  using parentDirectory = await lockParentDirectory(path, { ...manifest, shards: { count } }, signal);
  const earlier = await readResumableManifest(path, manifest.settings, plan);
  assertSameShardCount(path, earlier, { index, count });
  if (earlier)
    assertSamePins(path, { ...earlier, images: omitEditedPins(earlier.images, plan, update.versions.edit) }, manifest);
  assertSameGrader(path, earlier?.grader, manifest.grader);
  await savePlan(path, { ...update, earlier }, (updated) => parentDirectory.mergeManifest(updated, plan.jobs.length));
  const files = Array.from({ length: count }, (_, index) => `${formatShardName({ index, count })}/${OUTPUT_FILE}\n`);
  await writeAtomically(join(path, SHARDS_FILE), (temporaryPath) => writeFile(temporaryPath, files.join("")));
  return { ...manifest, shard: { index, count, finished: false } };
}

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../platform/files.ts";
import { locateRun, readLatestRecords } from "../../trajectory/output-files.ts";
import { PLANNED_SAMPLES_FILE, type PlannedInstance, readPlannedInstances } from "../../trajectory/planned-samples.ts";
import type { RunPlan, ShardAssignment } from "./plan.ts";

/** Lists the instances that a complete run of `plan` scores. With `shard`, only the instances of that shard. */
export function listPlannedInstances({ dataset, jobs, source }: RunPlan, shard?: ShardAssignment): PlannedInstance[] {
  const sampleCounts = new Map(source?.plannedSampleCounts);
  for (const [key, instanceJobs] of Map.groupBy(jobs, ({ instance }) => instance.key))
    sampleCounts.set(key, Math.max(instanceJobs.length, sampleCounts.get(key) ?? 0));
  const loadedInstances = dataset.instances.flatMap((instance) => {
    const samples = sampleCounts.get(instance.key);
    if (!samples || (shard && shard.getShardIndex(instance) !== shard.index)) return [];
    const groups = Object.fromEntries(dataset.groupings.map((name) => [name, instance.fields[name]]));
    return { key: instance.key, samples, groups };
  });
  return [...loadedInstances, ...(source?.unavailableInstances ?? [])];
}

/** Lists the instances that the run in `path` planned or recorded. */
export async function readParentInstances(path: string): Promise<PlannedInstance[]> {
  const instances = await readPlannedInstances(path);
  const records = await readLatestRecords((await locateRun(path)).file, ({ key, sample }) => ({ key, sample }));
  for (const { key, sample } of records.values()) {
    const instance = instances.getOrInsert(key, { key, samples: 0, groups: {} });
    instance.samples = Math.max(instance.samples, sample + 1);
  }
  return [...instances.values()];
}

/**
 * Merges `instances` into those that earlier commands planned, and deletes `removedKeys`. Returns the number of deleted
 * samples. The caller holds the lock of `runDirectory`.
 */
export async function savePlannedInstances(
  runDirectory: string,
  instances: PlannedInstance[],
  removedKeys: string[] = [],
): Promise<number> {
  const merged = await readPlannedInstances(runDirectory);
  let removedSampleCount = 0;
  for (const key of removedKeys) {
    // Version 0.1.0 saved no plan. A run gives each instance the same number of samples.
    removedSampleCount += (merged.get(key) ?? instances[0])?.samples ?? 1;
    merged.delete(key);
  }
  for (const instance of instances)
    merged.set(instance.key, {
      ...instance,
      samples: Math.max(instance.samples, merged.get(instance.key)?.samples ?? 0),
    });
  const content = `${JSON.stringify([...merged.values()])}\n`;
  await writeAtomically(join(runDirectory, PLANNED_SAMPLES_FILE), (path) => writeFile(path, content));
  return removedSampleCount;
}

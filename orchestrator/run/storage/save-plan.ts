import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../platform/files.ts";
import {
  INSTANCE_VERSIONS_FILE,
  type InstanceVersions,
  readInstanceVersions,
  serializeInstanceVersions,
} from "../../trajectory/instance-versions.ts";
import type { Manifest } from "../../trajectory/manifest.ts";
import { EDITED_FORMAT_VERSION } from "../../trajectory/record.ts";
import { compareVersions, type DatasetEdit, omitEditedPins, type VersionUpdate } from "../planning/dataset-edit.ts";
import { listChangedSettings } from "../planning/edited-settings.ts";
import type { RunPlan } from "../planning/plan.ts";
import { listPlannedInstances, savePlannedInstances } from "../planning/planned-samples.ts";
import { archiveJournals, restoreJournals } from "./journal-archive.ts";

export interface PlanUpdate {
  plan: RunPlan;
  versions: VersionUpdate;
  /** The manifest of this command. */
  manifest: Manifest;
  /** The manifest that the directory has, if any. */
  earlier?: Manifest;
}

function writeVersions(path: string, versions: InstanceVersions): Promise<void> {
  return writeAtomically(join(path, INSTANCE_VERSIONS_FILE), (temporaryPath) =>
    writeFile(temporaryPath, serializeInstanceVersions(versions)),
  );
}

/** Returns the `earlier` manifest with what an edit of the dataset changes. */
function applyEdit(
  earlier: Manifest,
  { plan, manifest }: PlanUpdate,
  edit: DatasetEdit,
  removedSampleCount: number,
): Manifest {
  const { settings, load, split, dataset_size, metrics, groupings } = manifest;
  const planned = Math.max(0, earlier.planned - removedSampleCount);
  const hasOutdatedRecords = edit.removed.length + edit.changed_input.length + edit.changed_grading.length > 0;
  return {
    ...earlier,
    ...{ settings, load, split, dataset_size, metrics, groupings, planned },
    ...(hasOutdatedRecords && { format_version: EDITED_FORMAT_VERSION }),
    images: omitEditedPins(earlier.images, plan, edit),
    edited_settings: [...new Set([...(earlier.edited_settings ?? []), ...listChangedSettings(earlier, settings)])],
  };
}

/**
 * Saves the planned samples and the versions of the instances in the locked directory `path`.
 * `saveManifest` gets the earlier manifest, updated for an edit. If the process is killed between two writes,
 * the next command finds the same edit, because the versions are written last.
 */
export async function savePlan(
  path: string,
  update: PlanUpdate,
  saveManifest: (earlier: Manifest | undefined) => Promise<void>,
): Promise<void> {
  const { plan, versions, manifest, earlier } = update;
  const shard = manifest.shard && plan.shard;
  const selectShard = ({ fingerprint, instances }: InstanceVersions): InstanceVersions => ({
    fingerprint,
    instances: shard ? new Map([...instances].filter(([key]) => isInShard(key))) : instances,
  });
  const isInShard = (key: string): boolean =>
    (versions.current.instances.get(key)?.shard ?? shard?.index) === shard?.index;
  // Read under the lock, because another command may have planned further instances.
  const stored = await readInstanceVersions(path);
  const previous = stored ?? selectShard(getOriginalVersions(versions.current, earlier, manifest));
  const { fingerprint, instances } = selectShard(versions.current);
  const current = { fingerprint, instances: new Map([...previous.instances, ...instances]) };
  const edit = earlier && previous.fingerprint !== fingerprint ? compareVersions(previous, current) : undefined;
  if (edit && !stored) await writeVersions(path, previous);
  const removedSampleCount = await savePlannedInstances(path, listPlannedInstances(plan, shard), edit?.removed);
  await saveManifest(earlier && edit ? applyEdit(earlier, update, edit, removedSampleCount) : earlier);
  archiveJournals(path, edit?.changed_input.flatMap((key) => previous.instances.get(key) ?? []) ?? []);
  if (!stored || edit || current.instances.size > previous.instances.size) await writeVersions(path, current);
  if (edit || earlier?.edited_settings) restoreJournals(path, [...current.instances.values()]);
}

/** Returns the versions under which a directory without `INSTANCE_VERSIONS_FILE` was written. */
function getOriginalVersions(
  current: InstanceVersions,
  earlier: Manifest | undefined,
  { settings }: Manifest,
): InstanceVersions {
  if (!earlier || listChangedSettings(earlier, settings).length === 0) return current;
  const instances = current.instances.values().map(({ key, shard, original, input_hash, grading_hash }) => ({
    key,
    shard,
    input_hash,
    grading_hash,
    ...original,
  }));
  return { fingerprint: "", instances: new Map(instances.map((version) => [version.key, version])) };
}

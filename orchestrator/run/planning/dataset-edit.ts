import type { Instance } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import type { SandboxRequest } from "../../sandbox/provisioning/request.ts";
import {
  type InstanceHashes,
  type InstanceVersion,
  type InstanceVersions,
  readInstanceVersions,
} from "../../trajectory/instance-versions.ts";
import type { Manifest } from "../../trajectory/manifest.ts";
import { findOutputFile, readLatestRecords } from "../../trajectory/output-files.ts";
import { getInstanceRequests } from "../sandbox-demand.ts";
import { hasSameDatasetLocation, isDatasetEdit, listChangedSettings } from "./edited-settings.ts";
import { InstanceHasher } from "./instance-hashes.ts";
import type { RunPlan } from "./plan.ts";
import { listPlannedInstances } from "./planned-samples.ts";

/** Stands for a hash that version 0.1.0 did not record, and equals no other. */
const UNKNOWN_HASH = "unknown";

/** The keys of the instances that an edit affects. */
export interface DatasetEdit {
  added: string[];
  removed: string[];
  /** These run again. */
  changed_input: string[];
  /** These are scored again from their recorded actions. */
  changed_grading: string[];
}

/** The versions of a run's instances before this command, and under it. */
export interface VersionUpdate {
  previous: InstanceVersions;
  current: InstanceVersions;
  /** Absent unless the dataset has changed since the run's last command. */
  edit?: DatasetEdit;
}

export interface EarlierRun {
  path: string;
  manifest: Manifest;
}

/**
 * Derives the versions of a run of 0.1.0 from its records. After an edit, those show the instruction and the image of
 * each instance, but nothing of its tests.
 */
async function inferVersions(
  plan: RunPlan,
  { path, manifest }: EarlierRun,
  hasher: InstanceHasher,
  resolveImages?: () => Promise<Record<string, string>>,
): Promise<InstanceVersions> {
  const isEdited = isDatasetEdit(plan, manifest);
  const imagePins = isEdited ? await resolveImages?.() : undefined;
  const instancesByKey = new Map(plan.dataset.instances.map((instance) => [instance.key, instance]));
  const file = findOutputFile(path);
  const instances = new Map<string, InstanceVersion>();
  const inferHashes = (instance: Instance | undefined, instruction: unknown): InstanceHashes => {
    const hashes = instance && hasher.computeHashes(instance);
    if (hashes && !isEdited) return hashes;
    const imageIds = [manifest.images, imagePins].flatMap((pins) => pins?.[instance?.sandbox?.name ?? ""] ?? []);
    const isSameInput = hashes && instruction === instance.task.instruction && new Set(imageIds).size < 2;
    return { input_hash: isSameInput ? hashes.input_hash : UNKNOWN_HASH, grading_hash: UNKNOWN_HASH };
  };
  if (file)
    await readLatestRecords(file, ({ key, instruction }) => {
      if (!instances.has(key)) instances.set(key, { key, ...inferHashes(instancesByKey.get(key), instruction) });
    });
  return { fingerprint: isEdited ? UNKNOWN_HASH : hasher.fingerprint, instances };
}

function updateVersion(previous: InstanceVersion, hashes: InstanceHashes): InstanceVersion {
  const { key, shard, input_hash, grading_hash } = previous;
  const isChanged = input_hash !== hashes.input_hash || grading_hash !== hashes.grading_hash;
  return {
    key,
    ...hashes,
    original: previous.original ?? (isChanged ? { input_hash, grading_hash } : undefined),
    shard,
  };
}

/** Lists the differences between two sets of versions. */
export function compareVersions(previous: InstanceVersions, current: InstanceVersions): DatasetEdit {
  const edit: DatasetEdit = { added: [], removed: [], changed_input: [], changed_grading: [] };
  for (const { key, removed, input_hash, grading_hash } of current.instances.values()) {
    const before = previous.instances.get(key);
    if (removed) {
      if (before && !before.removed) edit.removed.push(key);
    } else if (before && before.input_hash !== input_hash) edit.changed_input.push(key);
    else if (before && before.grading_hash !== grading_hash) edit.changed_grading.push(key);
    else if (!before || before.removed) edit.added.push(key);
  }
  return edit;
}

/** Throws `InputError` if the edit would give the run another dataset altogether, or mix the conditions of its scores. */
function assertCompatibleEdit(
  plan: RunPlan,
  settings: Manifest["settings"],
  { path, manifest }: EarlierRun,
  { previous, edit }: Required<VersionUpdate>,
): void {
  const knownInstances = plan.dataset.instances.filter(({ key }) => previous.instances.has(key));
  if (knownInstances.length === 0 && edit.removed.length > 0 && !hasSameDatasetLocation(plan, manifest))
    throw new InputError(`${path} holds a run of another dataset, with no instance in common. Choose another --out.`);
  const rerunKeys = new Set(edit.changed_input);
  const requests = knownInstances.filter(({ key }) => !rerunKeys.has(key)).flatMap(getInstanceRequests);
  const changedSettings = listChangedSettings(manifest, settings);
  const checks: [string, (request: SandboxRequest) => boolean][] = [
    ["network", ({ internet }) => internet !== false],
    ["gpus", ({ gpus }) => gpus !== 0],
  ];
  for (const [name, isAffected] of checks) {
    if (!changedSettings.includes(`sandbox.${name}`) || !requests.some(isAffected)) continue;
    throw new InputError(
      `${path} ran with another setting of sandbox.${name}, which would change for instances that were not edited.\n` +
        `Pass --${name} with that run's value to resume it, or start a new run with --note or --out.`,
    );
  }
}

/**
 * Hashes the plan's instances, and compares them with those of the `earlier` run. While the dataset is unchanged, the
 * stored hashes hold. `resolveImages` returns the ids of the current images. Writes nothing. Throws `InputError`.
 */
export async function resolveVersions(
  plan: RunPlan,
  settings: Manifest["settings"],
  earlier: EarlierRun | undefined,
  resolveImages?: () => Promise<Record<string, string>>,
): Promise<VersionUpdate> {
  const hasher = new InstanceHasher(plan.dataset, plan.source?.hash);
  const { fingerprint } = hasher;
  const previous: InstanceVersions = earlier
    ? ((await readInstanceVersions(earlier.path)) ?? (await inferVersions(plan, earlier, hasher, resolveImages)))
    : { fingerprint, instances: new Map() };
  const isEdited = previous.fingerprint !== fingerprint;
  const instances = new Map(previous.instances);
  if (isEdited) for (const [key, version] of instances) instances.set(key, { ...version, removed: true });
  const plannedKeys = new Set(listPlannedInstances(plan).map(({ key }) => key));
  for (const instance of plan.dataset.instances) {
    const { key } = instance;
    const version = previous.instances.get(key);
    if (version ? !isEdited : !plannedKeys.has(key)) continue;
    const hashes = hasher.computeHashes(instance);
    instances.set(key, version ? updateVersion(version, hashes) : { key, ...hashes });
  }
  for (const instance of plan.shard ? plan.dataset.instances : []) {
    const version = instances.get(instance.key);
    if (version) instances.set(instance.key, { ...version, shard: plan.shard?.getShardIndex(instance) });
  }
  const current = { fingerprint, instances };
  if (!earlier || !isEdited) return { previous, current };
  const update = { previous, current, edit: compareVersions(previous, current) };
  assertCompatibleEdit(plan, settings, earlier, update);
  return update;
}

/** Returns the image pins that still apply. Changed tests may come with a changed image for the verifier. */
export function omitEditedPins(
  pins: Manifest["images"],
  { dataset }: RunPlan,
  edit: DatasetEdit | undefined,
): Manifest["images"] {
  if (!pins || !edit) return pins;
  const rerunKeys = new Set(edit.changed_input);
  const rescoredKeys = new Set(edit.changed_grading);
  const editedRequests = dataset.instances.flatMap((instance) => {
    if (rerunKeys.has(instance.key)) return getInstanceRequests(instance);
    return rescoredKeys.has(instance.key) ? (instance.auxiliarySandboxes ?? []) : [];
  });
  const editedNames = new Set(editedRequests.map(({ name }) => name));
  return Object.fromEntries(Object.entries(pins).filter(([name]) => !editedNames.has(name)));
}

/** Returns a label and a description for each kind of change in `edit`. */
export function describeDatasetEdit(edit: DatasetEdit): [string, string][] {
  const kinds: [string, string, string[]][] = [
    ["added", "to run", edit.added],
    ["removed", "no longer scored", edit.removed],
    ["changed tests", "to score again without a model request", edit.changed_grading],
    ["changed input", "to run again", edit.changed_input],
  ];
  return kinds
    .filter(([, , keys]) => keys.length > 0)
    .map(([label, effect, keys]) => [label, `${keys.length} ${effect}: ${formatTruncatedList(keys)}`]);
}

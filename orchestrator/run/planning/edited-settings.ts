import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Dataset } from "../../benchmarks/benchmark.ts";
import { compareSettings, type Manifest, type SettingDifference } from "../../trajectory/manifest.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import type { AnswerSource, RunPlan } from "./plan.ts";

export type EditPlan = Pick<RunPlan, "dataset" | "load"> &
  Partial<Pick<RunPlan, "model" | "source" | "explicitSettings" | "outputDirectory">>;

/** The settings whose defaults come from the needs of the whole dataset. */
const DERIVED_SETTINGS = ["sandbox.network", "sandbox.gpus"];

/** Returns the keys of `dataset.settings` that change when the dataset is edited. */
export function listContentSettings({ contentSettings = [] }: Dataset): string[] {
  return ["dataset_hash", ...contentSettings];
}

/**
 * Whether the plan reads its instances from where the run did. Two datasets can share a file name, so a path must be the
 * same, unless the earlier one is gone. Instances that a program defines in memory have no such location.
 */
export function hasSameDatasetLocation({ dataset, load }: EditPlan, manifest: Manifest): boolean {
  if (dataset.contentSettings && !load?.dataset && !load?.module) return false;
  if (manifest.load?.commits) return manifest.load.dataset?.split("#")[0] === load?.dataset?.split("#")[0];
  const isSamePath = (earlier?: string, current?: string): boolean =>
    earlier === undefined || current === undefined
      ? earlier === current
      : resolve(earlier) === resolve(current) || !existsSync(earlier);
  return (
    isSamePath(manifest.load?.dataset, load?.dataset) && isSamePath(manifest.load?.module ?? load?.module, load?.module)
  );
}

/** Whether the plan's dataset is another version of the run's, as opposed to the same one, or to another split. */
export function isDatasetEdit({ dataset, load }: EditPlan, manifest: Manifest): boolean {
  const earlierSettings = toJsonObject(manifest.settings.benchmark);
  const isSameSplit = dataset.split === manifest.split || (load?.dataset !== undefined && load.split === undefined);
  return (
    isSameSplit &&
    (dataset.selectingOptions ?? []).every((name) => load?.own?.[name] === manifest.load?.own?.[name]) &&
    listContentSettings(dataset).some((name) => dataset.settings[name] !== earlierSettings[name])
  );
}

/** Whether the run of `manifest` was derived from `parent`, and not from an earlier run at the same path. */
function hasSameParent({ parent }: AnswerSource, manifest: Manifest): boolean {
  if (!parent || manifest.parent === null) return false;
  return resolve(parent.path) === resolve(manifest.parent) && parent.manifest.created <= manifest.created;
}

/** Returns the paths of the settings that may differ from those in `manifest`, because the dataset was edited. */
export function listEditableSettings(plan: EditPlan, manifest: Manifest): string[] {
  const { dataset, model, source, explicitSettings = [], outputDirectory } = plan;
  // Prompts that are built from stored answers differ between the samples of an instance, so only new samples are safe.
  if (model && source) return hasSameParent(source, manifest) ? ["answers_hash"] : [];
  if (!isDatasetEdit(plan, manifest)) return [];
  // An edit leaves out the answers to removed instances. Only `--out` tells that they are the same answers otherwise.
  const isSameSource =
    source !== undefined &&
    source.name.split("/").at(-1) === manifest.model?.split("/").at(-1) &&
    outputDirectory !== undefined;
  return [
    ...listContentSettings(dataset).map((name) => `benchmark.${name}`),
    ...DERIVED_SETTINGS.filter((setting) => !explicitSettings.includes(setting)),
    ...(isSameSource ? ["answers_hash"] : []),
  ];
}

/** Returns the `changes` to the settings in `manifest` that no edit of the dataset explains. */
export function omitEditedSettings(
  changes: SettingDifference[],
  plan: EditPlan,
  manifest: Manifest,
): SettingDifference[] {
  const editableSettings = listEditableSettings(plan, manifest);
  return changes.filter(({ setting }) => !editableSettings.includes(setting));
}

export function listChangedSettings(manifest: Manifest, settings: Manifest["settings"]): string[] {
  return compareSettings(manifest.settings, settings).map(({ setting }) => setting);
}

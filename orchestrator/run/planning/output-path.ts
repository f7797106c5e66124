import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { formatSamplingNameParts } from "../../benchmarks/sampling-name.ts";
import { computeDigest } from "../../platform/digest.ts";
import { InputError } from "../../platform/errors.ts";
import { sanitizeFileName } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { getResourceSettings, resolveAccess } from "../../sandbox/provisioning/spec.ts";
import {
  compareSettings,
  describeDifference,
  type Manifest,
  readManifest,
  type SettingDifference,
} from "../../trajectory/manifest.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import { listJobInstances } from "../job.ts";
import { getSandboxDemand } from "../sandbox-demand.ts";
import { hasSameDatasetLocation, listEditableSettings, omitEditedSettings } from "./edited-settings.ts";
import { getRunSettings, type RunPlan } from "./plan.ts";
import { readResumableManifest } from "./resume.ts";

type RunSettings = Manifest["settings"];

const HASH_LENGTH = 8;

function getDefaultOutputDirectory(
  { benchmarkName, dataset, jobs, model, source, limits, note, parentDirectory }: RunPlan,
  settings: RunSettings,
): string {
  // Two servers may use the same name for different models.
  const hash = computeDigest([settings, model?.getEffectiveSettings().base_url]).slice(0, HASH_LENGTH);
  const settingParts =
    dataset.interaction === "text" ? formatSamplingNameParts(settings) : [`maxiter_${limits.maxIterations}`];
  const subjectParts = model
    ? [sanitizeFileName(model.name.split("/").at(-1) ?? ""), ...settingParts]
    : [
        jobs[0]?.agent.unmetered
          ? `maxiter_${limits.maxIterations}`
          : sanitizeFileName(source?.name.split("/").at(-1) ?? "reference"),
      ];
  const name = [...subjectParts, ...(note ? ["N", sanitizeFileName(note)] : []), hash].join("_");
  const levels = [...[benchmarkName, dataset.split, jobs[0]?.agent.name ?? ""].map(sanitizeFileName), name];
  return parentDirectory === undefined ? join("outputs", ...levels) : join(parentDirectory, levels.join("_"));
}

/** Returns the `changes` to settings that the user did not set explicitly. */
function filterImplicitChanges(changes: SettingDifference[], { explicitSettings = [] }: RunPlan): SettingDifference[] {
  return changes.filter(({ setting }) => !explicitSettings.includes(setting));
}

function formatChanges(changes: SettingDifference[]): string {
  return changes.map((change) => `\n  ${describeDifference(change)}`).join("");
}

/** Finds the sibling run directories whose names differ from that of `path` only in the hash suffix, newest first. */
async function findSiblingRuns(path: string): Promise<{ path: string; manifest: Manifest }[]> {
  const stripHash = (name: string): string => name.slice(0, -HASH_LENGTH);
  const names = existsSync(dirname(path)) ? readdirSync(dirname(path)) : [];
  const siblings = [];
  for (const name of names.filter((other) => stripHash(other) === stripHash(basename(path)))) {
    const manifest = await readManifest(join(dirname(path), name)).catch(() => undefined);
    if (manifest) siblings.push({ path: join(dirname(path), name), manifest });
  }
  return siblings.sort((a, b) => b.manifest.created.localeCompare(a.manifest.created));
}

/** Returns the differences of a sibling's settings from `settings`, without those of an edit of its dataset. */
function compareWithSibling(plan: RunPlan, settings: RunSettings, manifest: Manifest): SettingDifference[] {
  const isSameDataset = plan.outputDirectory !== undefined || hasSameDatasetLocation(plan, manifest);
  const changes = compareSettings(manifest.settings, settings);
  return isSameDataset ? omitEditedSettings(changes, plan, manifest) : changes;
}

function compareBaseUrls({ model }: RunPlan, { effective_model }: Manifest): SettingDifference[] {
  return compareSettings(effective_model?.base_url, model?.getEffectiveSettings().base_url, ["base_url"]);
}

/** Returns the image of the run that `plan` would resume if `settings` did not differ from it in the image alone. */
export async function findResumableImage(
  plan: RunPlan,
  settings: RunSettings,
): Promise<{ name: string; id: string } | undefined> {
  const path = plan.outputDirectory ?? getDefaultOutputDirectory(plan, settings);
  const isDecided = plan.outputDirectory !== undefined || existsSync(path);
  const runs = isDecided ? [{ path, manifest: await readManifest(path) }] : await findSiblingRuns(path);
  for (const { path: runPath, manifest } of runs) {
    if (typeof manifest?.image !== "string") continue;
    const [change, ...otherChanges] = compareWithSibling(plan, settings, manifest);
    if (change?.setting !== "sandbox.image" || otherChanges.length > 0) continue;
    // The default name also depends on the model's address.
    if (
      isDecided ||
      runPath === getDefaultOutputDirectory(plan, manifest.settings) ||
      compareBaseUrls(plan, manifest).length === 0
    )
      return { name: manifest.image, id: String(change.before) };
  }
  return undefined;
}

/**
 * Returns the plan's run directory. Throws `InputError` instead of starting a duplicate run when only the backend, the
 * target of an image tag or the model's default API has changed.
 */
export async function resolveOutputDirectory(
  plan: RunPlan,
  settings: RunSettings,
  host: Host,
  imageName?: string,
): Promise<string> {
  const path = plan.outputDirectory ?? getDefaultOutputDirectory(plan, settings);
  if (plan.outputDirectory !== undefined || existsSync(path)) return path;
  const siblings = (await findSiblingRuns(path)).map((run) => ({
    ...run,
    changes: [...compareWithSibling(plan, settings, run.manifest), ...compareBaseUrls(plan, run.manifest)],
  }));
  // A directory keeps its name when its dataset is edited. Version 0.1.0 also hashed credentials into the name.
  const resumable = siblings.find(({ changes }) => changes.length === 0);
  if (resumable || !plan.model) return resumable?.path ?? path;
  for (const { path: earlier, manifest, changes } of siblings) {
    const [implicitChange] = filterImplicitChanges(changes, plan);
    if (changes.length === 1 && implicitChange?.setting === "model.api") {
      throw new InputError(
        `This command has a run in ${earlier}, on another API. Pass --api ${implicitChange.before} to resume it, ` +
          `or --api ${implicitChange.after} to start a new run.`,
      );
    }
    const isSandboxChange = changes.every(
      ({ setting }) => setting === "sandbox.backend" || setting === "sandbox.image",
    );
    const isTagMoved = changes.length === 1 && manifest.image === imageName;
    if (
      !isSandboxChange ||
      !(isTagMoved || filterImplicitChanges(changes, plan).some(({ setting }) => setting === "sandbox.backend"))
    )
      continue;
    throw new InputError(
      `This command has a run in ${earlier}, but its sandbox has changed:${formatChanges(changes)}\n` +
        "Restore that engine and image to resume it, or pass a --note to start a new run.",
    );
  }
  const [nearest] = siblings.sort((a, b) => a.changes.length - b.changes.length);
  if (nearest)
    host.notify(`Starting a new run, since ${nearest.path} has other settings:${formatChanges(nearest.changes)}`);
  return path;
}

/** Predicts `settings.sandbox` without an engine. What the options leave open is taken from the `earlier` run. */
function predictSandboxSettings(plan: RunPlan, earlier: Manifest | undefined): Record<string, unknown> {
  const { options, backend: source } = plan.sandbox;
  const { backend, image, memory_gib, default_memory_gib } = toJsonObject(earlier?.settings.sandbox);
  const clusterMemory = default_memory_gib ? { default_memory_gib } : { memory_gib };
  return {
    backend: source.name ?? backend,
    image: options.image && options.image !== earlier?.image ? options.image : image,
    ...resolveAccess(getSandboxDemand(plan, listJobInstances(plan.jobs))),
    ...getResourceSettings(options),
    ...(source.isRemote && !options.memory && clusterMemory),
  };
}

export function predictSettings(plan: RunPlan, earlier: Manifest | undefined): RunSettings {
  return getRunSettings(
    plan,
    plan.dataset.interaction === "sandbox" ? predictSandboxSettings(plan, earlier) : undefined,
  );
}

/**
 * Predicts the run directory and its manifest without a backend. The backend and image default to those of the existing
 * run. Throws `InputError` if that run cannot be resumed.
 */
export async function predictOutputDirectory(plan: RunPlan): Promise<{ path?: string; earlier?: Manifest }> {
  const hasSandbox = plan.dataset.interaction === "sandbox";
  const initialPath = plan.outputDirectory ?? getDefaultOutputDirectory(plan, predictSettings(plan, undefined));
  const siblings = plan.outputDirectory === undefined ? await findSiblingRuns(initialPath) : [];
  const run =
    siblings.find(({ path, manifest }) => path === getDefaultOutputDirectory(plan, predictSettings(plan, manifest))) ??
    siblings.find(
      ({ manifest }) =>
        compareWithSibling(plan, predictSettings(plan, manifest), manifest).length === 0 &&
        compareBaseUrls(plan, manifest).length === 0,
    );
  const path = run?.path ?? (plan.outputDirectory !== undefined || !hasSandbox ? initialPath : undefined);
  if (path === undefined) return {};
  return { path, earlier: await readResumableManifest(path, predictSettings(plan, await readManifest(path)), plan) };
}

/** Throws `InputError` if recorded actions would be replayed under settings that the user did not change explicitly. */
export function assertSameConditions(plan: RunPlan, settings: RunSettings): void {
  const parent = plan.source?.parent;
  // A replay inherits its parent's settings, and reports those that differ.
  if (!parent || plan.source?.inheritsSettings) return;
  const isText = plan.dataset.interaction === "text";
  const getConditions = ({ benchmark, sandbox, command_timeout_seconds }: RunSettings): object => ({
    // Text is scored with this command's settings, so only the benchmark name must match.
    benchmark: isText ? (benchmark as { name?: string }).name : { ...(benchmark as object), prompts: undefined },
    sandbox,
    command_timeout_seconds,
  });
  const editedSettings = listEditableSettings(plan, parent.manifest).filter((name) => name.startsWith("benchmark."));
  const changes = filterImplicitChanges(
    compareSettings(getConditions(parent.manifest.settings), getConditions(settings)),
    plan,
  ).filter(({ setting }) => !editedSettings.includes(setting));
  if (changes.length === 0) return;
  throw new InputError(
    `${parent.path} ran under other conditions, which can change its scores:${formatChanges(changes)}\n` +
      "Use the same dataset, and give each other setting's flag, with the old value or a new one.",
  );
}

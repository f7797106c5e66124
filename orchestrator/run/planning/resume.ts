import { existsSync } from "node:fs";
import { join } from "node:path";
import { isGzipped } from "../../input/text.ts";
import { InputError } from "../../platform/errors.ts";
import {
  compareSettings,
  describeDifference,
  MANIFEST_FILE,
  type Manifest,
  readManifest,
} from "../../trajectory/manifest.ts";
import { findOutputFile, OUTPUT_FILE } from "../../trajectory/output-files.ts";
import { type EditPlan, omitEditedSettings } from "./edited-settings.ts";

export const SUMMARY_FILE = "summary.json";

/** Returns the manifest in `path`, if any. Throws `InputError` if that run cannot be resumed with `settings`. */
export async function readResumableManifest(
  path: string,
  settings: Manifest["settings"],
  plan: EditPlan,
): Promise<Manifest | undefined> {
  const manifest = await readManifest(path);
  const foreignFile = !manifest && [OUTPUT_FILE, SUMMARY_FILE].find((name) => existsSync(join(path, name)));
  if (foreignFile)
    throw new InputError(`${path} holds ${foreignFile} but no ${MANIFEST_FILE}. Choose another directory with --out.`);
  const output = findOutputFile(path);
  if (output && isGzipped(output))
    throw new InputError(`A compressed run cannot be resumed. First run: gunzip ${output}`);
  const changes = manifest
    ? omitEditedSettings(compareSettings(manifest.settings, settings), plan, manifest).map(describeDifference)
    : [];
  if (changes.length === 0) return manifest;
  throw new InputError(
    `${path} holds a run with other settings, and mixing them would invalidate its scores:\n  ${changes.join("\n  ")}\n` +
      "Restore those settings to resume it, or choose another directory with --out.",
  );
}

export function assertSameGrader(path: string, previous: Manifest["grader"], current: Manifest["grader"]): void {
  const changes = previous && current ? ["python", "numpy"].filter((name) => previous[name] !== current[name]) : [];
  if (changes.length === 0) return;
  const formatVersions = (grader: Manifest["grader"]): string =>
    changes.map((name) => `${name} ${grader?.[name]}`).join(", ");
  throw new InputError(
    `${path} has scores from ${formatVersions(previous)}, and this sandbox has ${formatVersions(current)}.\n` +
      "Use that sandbox again, or give the directory to `proctor score`, which rescores every record in a new run.",
  );
}

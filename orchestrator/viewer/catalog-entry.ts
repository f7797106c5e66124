import { statSync } from "node:fs";
import { join } from "node:path";
import { BASELINE_DIRECTORY } from "../benchmarks/benchmark.ts";
import { computeDigest } from "../platform/digest.ts";
import { getAnalysisPaths } from "../report/analysis/files.ts";
import { LOCK_FILE, readLockState } from "../run/storage/lock.ts";
import { listTrialFiles } from "../trajectory/formats/atif-files.ts";
import { getRunIdentity, openRun, type SavedRun } from "../trajectory/open-run.ts";
import { findOutputFile, OUTPUT_FILE } from "../trajectory/output-files.ts";
import { listRecordDirectories } from "../trajectory/shards/shards.ts";
import type { RunListItem } from "./views.ts";

export type CatalogEntry = Pick<SavedRun, "path" | "file" | "part" | "manifest"> &
  Pick<RunListItem, "baselineId" | "mainId">;

export function createCatalogEntry(
  { path, file, part, manifest }: SavedRun,
  links: Pick<CatalogEntry, "baselineId" | "mainId">,
): CatalogEntry {
  return { path, file, part, manifest, ...links };
}

export async function openBaselineRun({ path, manifest }: SavedRun): Promise<SavedRun | undefined> {
  const directory = join(path, BASELINE_DIRECTORY);
  return manifest && findOutputFile(directory) ? openRun(directory) : undefined;
}

/** Hashes the real path, so that links stay valid whichever path the run was opened by. */
export function computeRunId(run: Pick<SavedRun, "file" | "part">): string {
  return computeDigest(getRunIdentity(run)).slice(0, 10);
}

export function getModifiedTimeMs(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

export function getActivity({ file, manifest }: CatalogEntry): Pick<RunListItem, "active" | "killed"> {
  const states = (manifest ? listRecordDirectories(file) : []).map(
    (directory) => readLockState(join(directory, LOCK_FILE)).state,
  );
  return { active: states.includes("held"), killed: states.includes("stale") };
}

export function computeFingerprint(catalogEntry: CatalogEntry): string {
  const { file } = catalogEntry;
  const recordPaths = catalogEntry.manifest
    ? listRecordDirectories(file).flatMap((directory) => [directory, join(directory, OUTPUT_FILE)])
    : [];
  const entries = [file, getAnalysisPaths(catalogEntry).analysis, ...recordPaths, ...listTrialFiles(file)].map((path) =>
    statSync(path, { throwIfNoEntry: false }),
  );
  return computeDigest([
    entries.map((entry) => [entry?.mtimeMs, entry?.size]),
    catalogEntry.baselineId,
    getActivity(catalogEntry),
  ]);
}

import { readdirSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { InputError } from "../platform/errors.ts";
import { listTrialDirectories } from "../trajectory/formats/harbor-job.ts";
import { RESULT_FILE } from "../trajectory/formats/harbor-trial.ts";
import { listBatchTrajectories } from "../trajectory/formats/mini-swe-agent-files.ts";
import { listConversationFiles } from "../trajectory/formats/openhands-conversation.ts";
import { MANIFEST_FILE } from "../trajectory/manifest.ts";
import { findPartDirectory } from "../trajectory/open-run.ts";
import { findOutputFile, OUTPUT_FILE } from "../trajectory/output-files.ts";

const CANDIDATE_FILE_PATTERN = /(?<!_failed)\.jsonl?(\.gz)?$/i;
/** Hidden entries, dependencies, and directories with one file per event or reply. */
const SKIPPED_ENTRY_PATTERN = /^(\..*|node_modules|events|llm_completions)$/;

/** A directory that may contain runs. */
export interface ScannedDirectory {
  path: string;
  /** Whether it is a run directory, of Proctor or another tool. */
  isRun: boolean;
  /** Its other files that may be runs, judged by name. */
  files: string[];
}

/** Throws `InputError` if `path` does not exist, and is no part of a directory either. */
export function isDirectoryPath(path: string): boolean {
  if (findPartDirectory(path)) return false;
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new InputError(`${path} does not exist. Name a run directory, or make one with \`proctor run\`.`);
  return stats.isDirectory();
}

/** Lists `path` and its subdirectories recursively, without descending into runs. */
export function scanDirectoryTree(path: string): ScannedDirectory[] {
  if (findOutputFile(path) || listConversationFiles(path).length > 0) return [{ path, isRun: true, files: [] }];
  const harborTrials = listTrialDirectories(path);
  const trials = new Set((harborTrials ?? listBatchTrajectories(path).map(dirname)).map((trial) => resolve(trial)));
  const current: ScannedDirectory = { path, isRun: harborTrials !== undefined || trials.size > 0, files: [] };
  if (trials.has(resolve(path))) return [current];
  const subdirectories: string[] = [];
  for (const entry of readdirSync(path, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const entryPath = join(path, entry.name);
    if (SKIPPED_ENTRY_PATTERN.test(entry.name) || trials.has(resolve(entryPath))) continue;
    if (harborTrials && entry.name === RESULT_FILE) continue;
    // A symlink is followed only if it is a run directory itself, which prevents cycles.
    if (entry.isDirectory() || findOutputFile(entryPath)) subdirectories.push(entryPath);
    else if (CANDIDATE_FILE_PATTERN.test(entryPath) && statSync(entryPath, { throwIfNoEntry: false })?.size)
      current.files.push(entryPath);
  }
  return [current, ...subdirectories.flatMap(scanDirectoryTree)];
}

/**
 * Returns the run under `directory` whose manifest or records were modified last. Other files, such as an analysis, are
 * ignored.
 */
export function findLatestRun(directory: string): string {
  const runs = isDirectoryPath(directory)
    ? scanDirectoryTree(directory)
        .map(({ path }) => path)
        .filter(findOutputFile)
    : [];
  if (runs.length === 0)
    throw new InputError(`There is no ${OUTPUT_FILE} in or below ${directory}. Name a run directory.`);
  const getModifiedTime = (file: string): number => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const getRunModifiedTime = (run: string): number =>
    Math.max(getModifiedTime(join(run, MANIFEST_FILE)), getModifiedTime(findOutputFile(run) ?? run));
  return runs.reduce((latest, run) => (getRunModifiedTime(run) > getRunModifiedTime(latest) ? run : latest));
}

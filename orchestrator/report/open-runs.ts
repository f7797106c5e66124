import { dirname } from "node:path";
import { InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import { getRunIdentity, NotARunError, openRun, openRunParts, type SavedRun } from "../trajectory/open-run.ts";
import { findOutputFile } from "../trajectory/output-files.ts";
import { describeShardGaps } from "../trajectory/shards/shard-gaps.ts";
import { isDirectoryPath, type ScannedDirectory, scanDirectoryTree } from "./find-runs.ts";

type NotifyFunction = Host["notify"];
/** Receives the error for a discovered run that cannot be opened. Unless it throws, the run is skipped. */
type OpenErrorHandler = ((error: unknown) => void) | undefined;

/**
 * Opens a discovered file as a run. A file that is not a run is skipped silently; an unreadable one might be a run, so
 * it is reported.
 */
async function openCandidateFile(file: string, notify: NotifyFunction): Promise<SavedRun[]> {
  try {
    return [await openRun(file)];
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    if (!(error instanceof NotARunError)) notify(`Left out: ${error.message}`);
    return [];
  }
}

/** Whether `runs` are single trajectories of one agent and model, as an export produces. */
async function isSingleRun(runs: SavedRun[]): Promise<boolean> {
  if (runs.length < 2 || runs.some(({ format, file }) => format !== "atif" || /\.jsonl/i.test(file))) return false;
  const agentModelPairs = new Set<string>();
  for (const run of runs)
    await run.scanHeaders(({ metadata }) => agentModelPairs.add(`${metadata.agent_class} ${metadata.model_name}`));
  return agentModelPairs.size === 1;
}

/** Opens the runs directly in a directory, not those in its subdirectories. */
async function openRunsInDirectory(
  { path, isRun, files }: ScannedDirectory,
  notify: NotifyFunction,
): Promise<SavedRun[]> {
  const runs: SavedRun[] = [];
  for (const file of files) runs.push(...(await openCandidateFile(file, notify)));
  if (isRun) return [...runs, ...(await openRunParts(path))];
  return (await isSingleRun(runs)) ? [await openRun(path)] : runs;
}

async function openRunsAtPath(
  path: string,
  notify: NotifyFunction,
  onOpenError: OpenErrorHandler,
): Promise<SavedRun[]> {
  if (!isDirectoryPath(path)) {
    const isRunMetadataFile = /(^|\/)(summary|manifest)\.json$/.test(path) && findOutputFile(dirname(path));
    return openRunParts(isRunMetadataFile ? dirname(path) : path);
  }
  const runs: SavedRun[] = [];
  for (const directory of scanDirectoryTree(path))
    runs.push(...((await openRunsInDirectory(directory, notify).catch(onOpenError)) ?? []));
  if (runs.length > 0) return runs;
  throw new InputError(`There is no output.jsonl, and no file of OpenHands or ATIF, in or below ${path}.`);
}

/** Notifies the user of a run's missing or unfinished shards, if any. */
export function reportShardGaps(run: Pick<SavedRun, "path" | "manifest">, notify: NotifyFunction): void {
  const gaps = describeShardGaps(run);
  if (gaps) notify(gaps);
}

/** Opens the runs of any format in the given files and directories, without duplicates. Throws `InputError`. */
export async function openRuns(
  paths: string[],
  notify: NotifyFunction,
  onOpenError?: OpenErrorHandler,
): Promise<SavedRun[]> {
  const runs = new Map<string, SavedRun>();
  for (const path of paths) {
    for (const run of await openRunsAtPath(path, notify, onOpenError)) runs.getOrInsert(getRunIdentity(run), run);
  }
  for (const run of runs.values()) reportShardGaps(run, notify);
  return [...runs.values()];
}

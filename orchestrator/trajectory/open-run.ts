import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { z } from "zod";
import { explainFileFormat } from "../input/formats.ts";
import { readRows } from "../input/rows.ts";
import { isJsonObject } from "../input/schema.ts";
import { InputError } from "../platform/errors.ts";
import { formatTruncatedList } from "../platform/truncated-list.ts";
import { isEvent } from "./event-pairs.ts";
import { isAtif } from "./formats/atif.ts";
import { findTrajectoryFiles, readTrajectories } from "./formats/atif-files.ts";
import { findHarborDirectory, listHarborParts, listTrialDirectories, readHarborTrials } from "./formats/harbor-job.ts";
import { isMiniSweAgentTrajectory } from "./formats/mini-swe-agent.ts";
import {
  isMiniSweAgentFileName,
  listMiniSweAgentFiles,
  readMiniSweAgentFiles,
} from "./formats/mini-swe-agent-files.ts";
import { isOpenHandsRecord } from "./formats/openhands.ts";
import { listConversationFiles, readConversation } from "./formats/openhands-conversation.ts";
import { isSdkEvent } from "./formats/openhands-sdk.ts";
import { readRecordFilter } from "./instance-versions.ts";
import { parseLine, readLineBatches } from "./jsonl/lines.ts";
import { findOutputFile, locateRun } from "./output-files.ts";
import { RunFile } from "./run-file.ts";
import type { RunFormat, SavedRun } from "./saved-run.ts";
import { ShardedRun } from "./shards/sharded-run.ts";
import { isSharded } from "./shards/shards.ts";

export type {
  RunFormat,
  SavedAction,
  SavedObservation,
  SavedPair,
  SavedRecord,
  SavedRecordHeader,
  SavedRun,
} from "./saved-run.ts";

const MULTILINE_DOCUMENT = Symbol();

/** The path is readable, but contains something other than a run, such as a dataset. */
export class NotARunError extends InputError {
  override readonly code = "not_a_run";
}

/** Returns the first line's value, or `MULTILINE_DOCUMENT` if the file is a JSON array or one multi-line value. */
async function readFirstLine(file: string): Promise<unknown> {
  for await (const lines of readLineBatches(file)) {
    for (const line of lines) {
      const start = line.bytes.toString("utf8", 0, 64).trim();
      if ((start === "{" && line.complete) || start.startsWith("[")) return MULTILINE_DOCUMENT;
      // Only JSONL files are appended to, so a truncated line in a `.json` file is an error.
      const value = parseLine({ ...line, complete: line.complete || /\.json(\.gz)?$/i.test(file) });
      if (value !== undefined) return value;
    }
  }
  return undefined;
}

function isHistoryItem(value: unknown): boolean {
  return Array.isArray(value) ? value.some(isEvent) : (isEvent(value) || isSdkEvent(value)) && !("history" in value);
}

function detectFormat(value: unknown): RunFormat | undefined {
  if (isAtif(value) || isMiniSweAgentTrajectory(value)) return "atif";
  if (isJsonObject(value) && "format_version" in value && "key" in value) return "proctor";
  return isOpenHandsRecord(value) ? "openhands" : undefined;
}

/** Opens the Harbor job or trial in `directory`, which the user has named as `run.path`. */
async function openHarborRuns(directory: string, run: Pick<SavedRun, "path" | "file">): Promise<SavedRun[]> {
  const parts = await listHarborParts(directory);
  if (parts.length === 0) return [new RunFile({ ...run, format: "atif" }, () => readHarborTrials(directory))];
  return parts.map((part) => {
    const path = `${directory.replace(/(?<=.)\/+$/, "")}#${part}`;
    return new RunFile({ path, file: directory, part, format: "atif" }, () => readHarborTrials(directory, part));
  });
}

/** Returns the directory of `path`, if that has the form DIRECTORY#PART and is not itself a file. */
export function findPartDirectory(path: string): string | undefined {
  const directory = /^(.+)#[^#/]+$/.exec(path)?.[1];
  return directory && !existsSync(path) && statSync(directory, { throwIfNoEntry: false })?.isDirectory()
    ? directory
    : undefined;
}

/** Opens the one run at `path`, or each run of a Harbor job with several agents or datasets. Throws `InputError`. */
export async function openRunParts(path: string): Promise<SavedRun[]> {
  const partDirectory = findPartDirectory(path);
  if (partDirectory) {
    const runs = (await openRunParts(partDirectory)).filter(({ part }) => path === `${partDirectory}#${part}`);
    if (runs.length > 0) return runs;
    throw new InputError(`There is no run ${path}. \`proctor summarize ${partDirectory}\` lists its runs.`);
  }
  const stats = statSync(path, { throwIfNoEntry: false });
  const harborDirectory = stats?.isDirectory()
    ? !findOutputFile(path) && listTrialDirectories(path) && path
    : stats && findHarborDirectory(path);
  return harborDirectory ? openHarborRuns(harborDirectory, { path, file: path }) : [await openWholeRun(path)];
}

/** Opens a directory or a file of Proctor, OpenHands, Harbor, mini-swe-agent or ATIF. Throws `InputError`. */
export async function openRun(path: string): Promise<SavedRun> {
  const runs = await openRunParts(path);
  if (runs[0] && runs.length === 1) return runs[0];
  throw new InputError(
    `${path} holds ${runs.length} runs. Name one: ${formatTruncatedList(runs.map((run) => run.path))}.`,
  );
}

/** Returns a string that is the same for every path to one run. */
export function getRunIdentity({ file, part }: Pick<SavedRun, "file" | "part">): string {
  return realpathSync(file) + (part === undefined ? "" : `#${part}`);
}

/** Opens a directory that another tool wrote. */
async function openForeignDirectory(path: string): Promise<SavedRun> {
  const run = { path, file: path };
  if (listConversationFiles(path).length > 0)
    return new RunFile({ ...run, format: "openhands" }, () => readConversation(path));
  const atifFiles = await findTrajectoryFiles(path);
  if (atifFiles.length > 0) return new RunFile({ ...run, format: "atif" }, () => readTrajectories(atifFiles));
  const miniFiles = listMiniSweAgentFiles(path);
  if (miniFiles.length > 0) return new RunFile({ ...run, format: "atif" }, () => readMiniSweAgentFiles(miniFiles));
  throw new NotARunError(`${path} holds no output.jsonl and no ATIF trajectory.`);
}

async function openWholeRun(path: string): Promise<SavedRun> {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFIFO()) throw new InputError(`${path} is a pipe, which can be read only once. Name a file.`);
  const { file, manifest } = await locateRun(path);
  const run = { path, file, manifest, isCurrent: await readRecordFilter(dirname(file), manifest) };
  if (isSharded(run.file)) return new ShardedRun(run);
  if (!existsSync(run.file) && stats?.isDirectory()) return openForeignDirectory(path);
  const line = await readFirstLine(run.file).catch(async (error) => {
    throw await explainFileFormat(run.file, error);
  });
  if (run.manifest || line === undefined) return new RunFile({ ...run, format: "proctor" });
  const rows = line === MULTILINE_DOCUMENT || isHistoryItem(line) ? await readRows(run.file, z.unknown()) : undefined;
  const first = rows ? rows[0]?.value : line;
  if (rows && isHistoryItem(first)) {
    const record = { value: { history: rows.map(({ value }) => value) }, location: run.file, name: basename(run.file) };
    return new RunFile({ ...run, format: "openhands" }, () => [[record]]);
  }
  // The earliest trajectories of mini-swe-agent are bare lists of messages, which only their file name identifies.
  if (isMiniSweAgentFileName(file) && (isMiniSweAgentTrajectory(first) || (isJsonObject(first) && "role" in first)))
    return new RunFile({ ...run, format: "atif" }, () => readMiniSweAgentFiles([file]));
  const format = detectFormat(first);
  if (!format)
    throw new NotARunError(`${run.file} holds no records of Proctor or OpenHands, no events and no ATIF trajectory.`);
  if (format === "atif" && isJsonObject(first) && first.continued_trajectory_ref)
    return new RunFile({ ...run, format }, () => readTrajectories([file]));
  return new RunFile({ ...run, format }, rows && (() => [rows]));
}

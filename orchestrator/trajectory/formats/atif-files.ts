import { existsSync, globSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import { readText } from "../../input/text.ts";
import type { ParsedDocument } from "../run-file.ts";
import { toJsonObject } from "../saved-run.ts";
import { isAtif } from "./atif.ts";
import { findContinuationFile, readContinuedTrajectories } from "./atif-continuations.ts";
import { findHarborDirectory, listTrialDirectories } from "./harbor-job.ts";
import { RESULT_FILE, TRIAL_FILE_PATTERNS } from "./harbor-trial.ts";
import { listMiniSweAgentFiles } from "./mini-swe-agent-files.ts";
import { listConversationFiles } from "./openhands-conversation.ts";

/** Returns the files, other than `path` itself, from which the records of another tool's run at `path` are read. */
export function listTrialFiles(path: string): string[] {
  const isDirectory = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const directory = isDirectory ? path : findHarborDirectory(path);
  if (directory === undefined)
    return /\.json$/.test(path)
      ? globSync("*.cont-*.json", { cwd: dirname(path) }).map((name) => join(dirname(path), name))
      : [];
  const trialFiles = (listTrialDirectories(directory) ?? []).flatMap((cwd) =>
    globSync(TRIAL_FILE_PATTERNS, { cwd }).map((name) => join(cwd, name)),
  );
  return [
    ...[join(directory, RESULT_FILE)].filter(existsSync),
    ...trialFiles.sort(),
    ...listMiniSweAgentFiles(directory),
    ...listConversationFiles(directory),
  ];
}

/** Returns the ATIF files directly in `directory`, without those that continue another. */
export async function findTrajectoryFiles(directory: string): Promise<string[]> {
  const files: string[] = [];
  const continuations = new Set<string | undefined>();
  for (const name of readdirSync(directory).sort()) {
    const file = join(directory, name);
    if (!/^[^.].*\.json(\.gz)?$/i.test(name) || !/"ATIF/.test(await readText(file))) continue;
    const trajectory = toJsonObject((await readRows(file, z.unknown()))[0]?.value);
    if (!isAtif(trajectory)) continue;
    files.push(file);
    continuations.add(findContinuationFile(trajectory, file));
  }
  return files.filter((file) => !continuations.has(resolve(file)));
}

/** Reads one file at a time. Throws `InputError`. */
export async function* readTrajectories(files: string[]): AsyncGenerator<ParsedDocument[]> {
  for (const file of files)
    yield (await readContinuedTrajectories(file)).map((value) => ({ value, location: file, name: basename(file) }));
}

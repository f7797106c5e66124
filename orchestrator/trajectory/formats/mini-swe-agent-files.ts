import { existsSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { readRows } from "../../input/rows.ts";
import type { ParsedDocument } from "../run-file.ts";
import { isMiniSweAgentTrajectory } from "./mini-swe-agent.ts";

const SUFFIX_PATTERN = /\.traj\.json(\.gz)?$/;

export function isMiniSweAgentFileName(name: string): boolean {
  return SUFFIX_PATTERN.test(name);
}

/** Returns the trajectories of a batch run, which saves each as `ID/ID.traj.json`. */
export function listBatchTrajectories(directory: string): string[] {
  return readdirSync(directory)
    .sort()
    .flatMap((name) => ["", ".gz"].map((extension) => join(directory, name, `${name}.traj.json${extension}`)))
    .filter(existsSync);
}

/** Returns a batch run's trajectories or, if there are none, those directly in `directory`. */
export function listMiniSweAgentFiles(directory: string): string[] {
  const batchFiles = listBatchTrajectories(directory);
  if (batchFiles.length > 0) return batchFiles;
  const names = readdirSync(directory).filter(isMiniSweAgentFileName);
  return names.sort().map((name) => join(directory, name));
}

/** Reads one file at a time. The earliest versions saved only the list of messages. Throws `InputError`. */
export async function* readMiniSweAgentFiles(files: string[]): AsyncGenerator<ParsedDocument[]> {
  for (const file of files) {
    const values = (await readRows(file, z.unknown())).map(({ value }) => value);
    const trajectories = isMiniSweAgentTrajectory(values[0])
      ? values
      : [{ trajectory_format: "mini-swe-agent", messages: values }];
    yield trajectories.map((value) => ({ value, location: file, name: basename(file).replace(SUFFIX_PATTERN, "") }));
  }
}

import { existsSync } from "node:fs";
import { access, constants, mkdir, open, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { getErrorCode, getErrorMessage, InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { type AnalyzeOptions, analyzeRun } from "./analysis.ts";
import { formatAnalysis } from "./format.ts";
import type { Analysis } from "./results.ts";

const BATCH_CHARS = 2 ** 18;

export interface AnalysisPaths {
  failed: string;
  analysis: string;
  report: string;
  journal: string;
}

/**
 * Returns the analysis paths of a run, whose `file` is a records file or a directory of trajectories. By default they
 * are in its parent directory.
 */
export function getAnalysisPaths(
  { file, part }: Pick<SavedRun, "file" | "part">,
  directory = join(file, ".."),
): AnalysisPaths {
  const name = basename(resolve(file)).replace(/(\.jsonl?)?(\.gz|\.shards)?$/i, "");
  const stem = join(directory, part === undefined ? name : `${name}_${part}`);
  return {
    failed: `${stem}_failed.jsonl`,
    analysis: `${stem}_analysis.json`,
    report: `${stem}_analysis.md`,
    journal: join(`${stem}_analyst`, "replies.jsonl"),
  };
}

/** Throws `InputError` unless the files are writable and would overwrite only an earlier analysis. */
export async function assertWritable({ failed, analysis, report }: AnalysisPaths): Promise<void> {
  const directory = dirname(failed);
  const hint = "Name another directory with --out.";
  try {
    await mkdir(directory, { recursive: true });
    await access(directory, constants.W_OK);
  } catch (error) {
    const readOnly = ["EACCES", "EROFS", "EPERM"].includes(getErrorCode(error) ?? "");
    throw new InputError(
      `Cannot write to ${directory}: ${readOnly ? "it is read-only" : getErrorMessage(error)}. ${hint}`,
    );
  }
  const conflictingFile = !existsSync(analysis) && [failed, report].find(existsSync);
  if (conflictingFile) throw new InputError(`${conflictingFile} is not Proctor's, and would be replaced. ${hint}`);
}

/** Analyzes a run and writes each result file atomically. */
export async function saveAnalysis(run: SavedRun, files: AnalysisPaths, options: AnalyzeOptions): Promise<Analysis> {
  let analysis!: Analysis;
  await writeAtomically(files.failed, async (temporaryPath) => {
    await using file = await open(temporaryPath, "w");
    let batch = "";
    const onFailed = async (line: unknown): Promise<void> => {
      batch += `${JSON.stringify(line)}\n`;
      if (batch.length < BATCH_CHARS) return;
      await file.appendFile(batch);
      batch = "";
    };
    analysis = await analyzeRun(run, { ...options, onFailed });
    await file.appendFile(batch);
    // Write the JSON file first, because its presence marks the other files as Proctor's.
    await writeAtomically(files.analysis, (path) => writeFile(path, `${JSON.stringify(analysis)}\n`));
  });
  await writeAtomically(files.report, (path) => writeFile(path, `${formatAnalysis(analysis, "markdown")}\n`));
  return analysis;
}

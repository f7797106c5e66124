import { existsSync, realpathSync, statSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { computeDigest } from "../../platform/digest.ts";
import { writeAtomically } from "../../platform/files.ts";
import { VERSION } from "../../platform/package.ts";
import { listTrialFiles } from "../../trajectory/formats/atif-files.ts";
import { EVENTS_DIRECTORY, listReplyJournals } from "../../trajectory/journals.ts";
import { REQUEST_JOURNAL_FILE } from "../../trajectory/lost-requests.ts";
import { PLANNED_SAMPLES_FILE } from "../../trajectory/planned-samples.ts";
import type { SavedRun } from "../../trajectory/saved-run.ts";
import { findValidation, type ValidationResults } from "../validation.ts";
import type { RecordReadOptions } from "./record-table-reader.ts";
import { type Summary, summarizeRun } from "./summary.ts";

/** Summarizing a smaller file is about as fast as validating its cached summary. */
const CACHE_MIN_BYTES = 8 * 2 ** 20;

/**
 * Returns a hash that changes with any input of the summary, including this code. It includes each file's ctime, which
 * programs cannot set. Returns `undefined` while a file's ctime is within the timestamp resolution, because a further
 * change might leave it unchanged.
 */
function computeFingerprint({ file, manifest }: SavedRun, validation?: ValidationResults): string | undefined {
  const journals = manifest
    ? listReplyJournals(dirname(file)).map((name) => join(dirname(file), EVENTS_DIRECTORY, name))
    : [];
  const now = Date.now();
  const components: unknown[] = [VERSION, manifest, validation];
  const optionalFiles = [PLANNED_SAMPLES_FILE, REQUEST_JOURNAL_FILE]
    .map((name) => join(dirname(file), name))
    .filter(existsSync);
  for (const path of [fileURLToPath(import.meta.url), file, ...optionalFiles, ...journals, ...listTrialFiles(file)]) {
    const { ino, size, mtimeMs, ctimeMs } = statSync(path);
    const resolutionMs = ctimeMs % 10 === 0 ? 2000 : 50;
    if (now - ctimeMs < resolutionMs) return undefined;
    components.push(ino, size, mtimeMs, ctimeMs);
  }
  return computeDigest(components);
}

/** `summarizeRun`, cached in `cacheDirectory` for large files. Cache errors are ignored. */
export async function getCachedSummary(
  run: SavedRun,
  cacheDirectory: string,
  options?: RecordReadOptions,
): Promise<Summary> {
  const stats = statSync(run.file);
  const fingerprint =
    stats.isFile() && stats.size >= CACHE_MIN_BYTES
      ? computeFingerprint(run, await findValidation(run, cacheDirectory))
      : undefined;
  if (!fingerprint) return summarizeRun(run, cacheDirectory, options);
  const path = join(cacheDirectory, "summaries", computeDigest(realpathSync(run.file)));
  const [checksum, text = ""] = (await readFile(path, "utf8").catch(() => "")).split("\n");
  if (checksum === computeDigest(fingerprint + text)) return { ...JSON.parse(text), path: run.path };
  const summary = await summarizeRun(run, cacheDirectory, options);
  const serialized = JSON.stringify(summary);
  await writeAtomically(path, (temporaryPath) =>
    writeFile(temporaryPath, `${computeDigest(fingerprint + serialized)}\n${serialized}`),
  ).catch(() => {});
  return summary;
}

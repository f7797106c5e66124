import { createWriteStream, existsSync, realpathSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { escapeJsonControls } from "../../input/json-escape.ts";
import { isGzipped } from "../../input/text.ts";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import { toUniqueFileName, writeAtomically } from "../../platform/files.ts";
import { INSTANCE_VERSIONS_FILE } from "../../trajectory/instance-versions.ts";
import { EVENTS_DIRECTORY } from "../../trajectory/journals.ts";
import { REQUEST_JOURNAL_FILE } from "../../trajectory/lost-requests.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { OUTPUT_FILES } from "../../trajectory/output-files.ts";
import type { SampleId } from "../../trajectory/record.ts";
import type { Export, ExportChunk } from "./export.ts";
import type { ExportFormat } from "./export-format.ts";

const RUN_FILES = [...OUTPUT_FILES, MANIFEST_FILE, INSTANCE_VERSIONS_FILE, REQUEST_JOURNAL_FILE, "summary.json"];

export interface Destination {
  /** A file, or a directory if it exists as one or ends in a slash. */
  out: string;
  /** The file, or the directory of trajectories, that is being exported. */
  input: string;
  /** Overwrites an existing file, unless it is the input or part of a run directory. */
  force?: boolean;
  signal?: AbortSignal;
}

/** Yields each chunk as text. An object becomes one line of JSON. */
async function* serializeChunks(chunks: AsyncIterable<ExportChunk>): AsyncGenerator<string> {
  for await (const { content } of chunks) yield formatExportContent(content);
}

export function formatExportContent(content: ExportChunk["content"]): string {
  return typeof content === "string" ? content : `${escapeJsonControls(JSON.stringify(content))}\n`;
}

function isRunFile(path: string): boolean {
  if (!existsSync(dirname(path))) return false;
  const directory = realpathSync(dirname(path));
  if (basename(directory) === EVENTS_DIRECTORY) return existsSync(join(dirname(directory), MANIFEST_FILE));
  return RUN_FILES.includes(basename(path).toLowerCase()) && existsSync(join(directory, MANIFEST_FILE));
}

function statOutputPath(path: string): ReturnType<typeof statSync> {
  try {
    return statSync(path, { throwIfNoEntry: false, bigint: true });
  } catch (error) {
    throw new InputError(`Cannot write ${path}: ${getErrorMessage(error)}. Choose another --out.`);
  }
}

function assertWritable(path: string, { input, force }: Destination): void {
  const targetStats = statOutputPath(path);
  const inputStats = statOutputPath(input);
  const isInsideInput = targetStats && realpathSync(path).startsWith(realpathSync(input) + sep);
  if (isInsideInput || (targetStats && targetStats.dev === inputStats?.dev && targetStats.ino === inputStats.ino))
    throw new InputError(`${path} is a file that is being exported. Choose another --out.`);
  if (isRunFile(resolve(path))) throw new InputError(`${path} is part of a run directory. Choose another --out.`);
  if (targetStats && !targetStats.isFile())
    throw new InputError(`${path} is not a regular file. Without --out, the export goes to standard output.`);
  if (targetStats?.size && !force)
    throw new InputError(`${path} exists. Choose another --out, or replace it with --force.`);
}

async function writeDocuments(
  plan: Export,
  getPath: (sampleId: SampleId) => string,
  destination: Destination,
): Promise<void> {
  for (const sampleId of plan.sampleIds) assertWritable(getPath(sampleId), destination);
  for await (const { content, sampleId } of plan.streamChunks()) {
    destination.signal?.throwIfAborted();
    if (sampleId)
      await writeAtomically(getPath(sampleId), (temporaryPath) =>
        writeFile(temporaryPath, `${JSON.stringify(content, null, 2)}\n`),
      );
  }
}

/**
 * Writes each file of an export atomically and returns the output path. `InputError` is thrown before anything is
 * written.
 */
export async function writeExport(
  plan: Export,
  format: Pick<ExportFormat, "file">,
  destination: Destination,
): Promise<string> {
  const { out, signal } = destination;
  const isDirectory =
    out.endsWith("/") || (statOutputPath(out)?.isDirectory() ?? (!format.file && !/\.jsonl?(\.gz)?$/i.test(out)));
  const isSingleDocument = !format.file && !isDirectory && /\.json(\.gz)?$/i.test(out);
  if (isSingleDocument && plan.sampleIds.length > 1) {
    throw new InputError(
      `A .json file holds one trajectory, and there are ${plan.sampleIds.length}. Name a directory or a .jsonl file, or choose one with --ids.`,
    );
  }
  if (!format.file && isDirectory) {
    await writeDocuments(plan, ({ key, sample }) => join(out, `${toUniqueFileName(key)}.${sample}.json`), destination);
    return out;
  }
  const path = isDirectory ? join(out, format.file ?? "") : out;
  assertWritable(path, destination);
  await writeAtomically(path, (temporaryPath) => {
    const text = serializeChunks(plan.streamChunks());
    const file = createWriteStream(temporaryPath);
    return isGzipped(path) ? pipeline(text, createGzip(), file, { signal }) : pipeline(text, file, { signal });
  });
  return path;
}

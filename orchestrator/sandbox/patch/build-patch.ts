import { posix } from "node:path";
import { createGeneratedFileMatcher } from "./generated-files.ts";
import { type FileVersion, formatFileDiff, isBinary } from "./git-diff.ts";
import type { ChangedFile, FileReader, FileStatus } from "./workspace-files.ts";

/** The largest existing file that is read. A small edit to it has a small diff. */
const MAX_EDITED_FILE_BYTES = 16 * 2 ** 20;
const MAX_READ_BYTES = 48 * 2 ** 20;
const MAX_READ_FILES = 20_000;
const MAX_LISTED_FILES = 200;

export interface PatchOptions {
  /** The limit on one file's diff. Default: 256 KiB. */
  maxFileBytes?: number;
  /** The limit on the whole patch. Default: 1 MiB. */
  maxPatchBytes?: number;
  /** Whether new binary files are included. Changes to existing ones always are. */
  includeNewBinaryFiles?: boolean;
  /** Matches the paths of new files that are included even if a `.gitignore` matches them. */
  keepPattern?: RegExp;
}

/** In the order in which they are listed. */
const OMISSION_REASONS = ["unreadable", "large", "patch_limit", "binary", "generated"] as const;
type OmissionReason = (typeof OMISSION_REASONS)[number];

/** Record keys. */
export type WorkspacePatch = {
  /** In the format of `git diff --binary`. Empty if nothing changed, and `null` with `patch_error`. */
  patch: string | null;
  /** The first `MAX_LISTED_FILES` of the changed files that `patch` leaves out. */
  patch_omitted?: { path: string; bytes: number; reason: OmissionReason }[];
  patch_omitted_count?: number;
  patch_error?: string;
};

function getReadBytes({ before, after }: ChangedFile): number {
  return (before?.size ?? 0) + (after?.size ?? 0);
}

/**
 * Orders edits first, and then files by the number of changes in their directory and by size, so that a dataset of many
 * small files cannot displace a script from the patch.
 */
function sortByPriority(changes: ChangedFile[]): ChangedFile[] {
  return [...Map.groupBy(changes, ({ path }) => posix.dirname(path)).values()]
    .flatMap((siblings) =>
      siblings.map((change) => ({ change, rank: change.before && change.after ? 0 : siblings.length })),
    )
    .sort((a, b) => a.rank - b.rank || getReadBytes(a.change) - getReadBytes(b.change))
    .map(({ change }) => change);
}

function getVersion(status: FileStatus | undefined, content: Buffer | undefined): FileVersion | undefined {
  const bytes = status?.target === undefined ? content : Buffer.from(status.target);
  return status && bytes && { mode: status.mode, content: bytes };
}

function comparePaths(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : 1;
}

/** Reads the two versions of `changes`, and formats those that fit the limits. */
export async function buildPatch(
  changes: ChangedFile[],
  readers: { before: FileReader; after: FileReader },
  { maxFileBytes = 2 ** 18, maxPatchBytes = 2 ** 20, includeNewBinaryFiles, keepPattern }: PatchOptions,
): Promise<WorkspacePatch> {
  const omitted: NonNullable<WorkspacePatch["patch_omitted"]> = [];
  const omitFile = ({ path, before, after }: ChangedFile, reason: OmissionReason): void =>
    void omitted.push({ path, bytes: (after ?? before)?.size ?? 0, reason });

  const isGenerated = await createGeneratedFileMatcher(changes, readers.after, keepPattern);
  const selected: ChangedFile[] = [];
  let readBytes = 0;
  for (const change of sortByPriority(changes)) {
    const size = Math.max(change.before?.size ?? 0, change.after?.size ?? 0);
    if (isGenerated(change)) omitFile(change, "generated");
    else if (size > (change.before ? MAX_EDITED_FILE_BYTES : maxFileBytes)) omitFile(change, "large");
    else if (selected.length === MAX_READ_FILES || readBytes + getReadBytes(change) > MAX_READ_BYTES)
      omitFile(change, "patch_limit");
    else {
      selected.push(change);
      readBytes += getReadBytes(change);
    }
  }

  const readSide = async (side: "before" | "after"): Promise<Map<string, Buffer>> => {
    const paths = selected.flatMap((change) => (change[side] && change[side].target === undefined ? change.path : []));
    return paths.length > 0 ? readers[side](paths) : new Map();
  };
  const newContents = await readSide("after");
  const oldContents = await readSide("before");
  const diffs: { path: string; text: string }[] = [];
  let patchBytes = 0;
  for (const change of selected) {
    const { path } = change;
    const before = getVersion(change.before, oldContents.get(path));
    const after = getVersion(change.after, newContents.get(path));
    if ((change.before && !before) || (change.after && !after)) omitFile(change, "unreadable");
    else if (!before && after && !includeNewBinaryFiles && isBinary(after.content)) omitFile(change, "binary");
    else {
      const text = formatFileDiff(path, before, after);
      const byteCount = Buffer.byteLength(text);
      if (byteCount > maxFileBytes) omitFile(change, "large");
      else if (patchBytes + byteCount > maxPatchBytes) omitFile(change, "patch_limit");
      else {
        diffs.push({ path, text });
        patchBytes += byteCount;
      }
    }
  }

  omitted.sort((a, b) => OMISSION_REASONS.indexOf(a.reason) - OMISSION_REASONS.indexOf(b.reason) || comparePaths(a, b));
  return {
    patch: diffs
      .sort(comparePaths)
      .map(({ text }) => text)
      .join(""),
    ...(omitted.length > 0 && {
      patch_omitted: omitted.slice(0, MAX_LISTED_FILES),
      patch_omitted_count: omitted.length,
    }),
  };
}

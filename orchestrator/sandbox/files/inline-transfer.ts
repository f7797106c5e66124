import { posix } from "node:path";
import type { Sandbox } from "../sandbox.ts";
import { MAX_OUTPUT_BYTES } from "../shell/output.ts";
import { quote } from "../shell/quote.ts";
import { type ArchiveEntry, createDirectoryEntry, createFileEntry, getEntrySize, readEntryContent } from "./archive.ts";

// An engine starts a process for each archive that it transfers. A shell moves a few small files in a tenth of the time.

const MAX_INLINE_ENTRIES = 100;
/** The output of a command, with the file names, must stay below `MAX_OUTPUT_BYTES`. */
const MAX_INLINE_BYTES = MAX_OUTPUT_BYTES - 5000;
const END_MARKER = "/";

export function isRootUser(user: string): boolean {
  return /^(0|root|)(:|$)/.test(user);
}

/**
 * Returns a script that fails if a file exists already. A later entry replaces an earlier one of the same path. As in
 * an engine, a directory that follows a file is empty.
 */
async function buildWriteScript(entries: ArchiveEntry[]): Promise<string> {
  const entriesByPath = new Map(entries.map((entry) => [entry.path, entry]));
  const latestEntries = [...entriesByPath.values()];
  const replacedPaths = entries.flatMap(({ path, type }) =>
    type === "file" && entriesByPath.get(path)?.type === "directory" ? quote(path) : [],
  );
  const directories = latestEntries.map(({ path, type }) => (type === "directory" ? path : posix.dirname(path)));
  const lines = [
    "set -C -e",
    ...replacedPaths.map((path) => `[[ ! -e ${path} && ! -L ${path} ]] || rm -rf --one-file-system -- ${path}`),
    `mkdir -p -- ${[...new Set(directories)].map(quote).join(" ")}`,
  ];
  for (const entry of latestEntries.filter(({ type }) => type === "file")) {
    const escaped = (await readEntryContent(entry)).toString("hex").replace(/../g, "\\x$&");
    lines.push(`[[ ! -L ${quote(entry.path)} ]]`, `printf '${escaped}' >${quote(entry.path)}`);
  }
  for (const [mode, group] of Map.groupBy(latestEntries, (entry) => entry.mode))
    lines.push(`chmod ${mode.toString(8)} -- ${group.map(({ path }) => quote(path)).join(" ")}`);
  return lines.join("\n");
}

/** Like `ContainerClient.uploadFiles`. It may run the sandbox's coreutils, which an agent can have replaced. */
export async function uploadFilesThroughShell(sandbox: Sandbox, entries: ArchiveEntry[]): Promise<void> {
  const isInline =
    isRootUser(sandbox.spec.user ?? sandbox.spec.image.user) &&
    entries.length <= MAX_INLINE_ENTRIES &&
    entries.every(({ type, uid, gid }) => type !== "symlink" && !uid && !gid) &&
    entries.reduce((total, entry) => total + getEntrySize(entry), 0) <= MAX_INLINE_BYTES;
  if (isInline && (await sandbox.runForked(await buildWriteScript(entries))).exitCode === 0) return;
  await sandbox.containerClient.uploadFiles(entries);
}

/** Returns a script of bash builtins that prints `directory` for `parseInlineFiles`, if it has only small text files. */
export function buildPrintScript(directory: string): string {
  return `(LC_ALL=C; shopt -s nullglob dotglob; listing=() size=0
[[ -d ${quote(directory)} && -r ${quote(directory)} && ! -L ${quote(directory)} ]] || exit
for file in ${quote(directory)}/*; do
  [[ -f $file && -r $file && ! -L $file ]] && ! IFS= read -r -d '' -n ${MAX_INLINE_BYTES} text <"$file" || exit
  (((size += \${#file} + \${#text}) <= ${MAX_INLINE_BYTES})) || exit
  listing+=("\${file##*/}" "$text")
done
printf '\\0%s' "\${listing[@]}" ${END_MARKER}) 2>/dev/null`;
}

/**
 * Splits the output of a command that ends with `buildPrintScript`. `entries` have relative paths, and are absent if
 * the directory has to be downloaded instead.
 */
export function parseInlineFiles(output: string): { precedingOutput: string; entries?: ArchiveEntry[] } {
  const [precedingOutput = "", ...fields] = output.split("\0");
  const isTruncated = Buffer.byteLength(output) >= MAX_OUTPUT_BYTES;
  // Decoding replaces the bytes that are not UTF-8.
  if (fields.pop() !== END_MARKER || isTruncated || output.includes("\uFFFD")) return { precedingOutput };
  const files = fields.flatMap((name, index) =>
    index % 2 === 0 ? createFileEntry(name, fields[index + 1] ?? "") : [],
  );
  return { precedingOutput, entries: [createDirectoryEntry("."), ...files.filter(({ path }) => !path.includes("/"))] };
}

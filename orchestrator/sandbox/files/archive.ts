import { createHash } from "node:crypto";
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { lstat, readdir, readlink, rm, writeFile } from "node:fs/promises";
import { dirname, join, posix, resolve, sep } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Ignore } from "@balena/dockerignore";
import { computeDigest } from "../../platform/digest.ts";
import { getErrorCode, InputError, ProctorError } from "../../platform/errors.ts";
import type { FileSpool, StreamedContent } from "./file-spool.ts";

/** Up to this size, a file is read or written by one synchronous call, which costs a twentieth of a stream. */
const MAX_SMALL_FILE_BYTES = 2 ** 16;
const INVALID_NAME_ERROR_CODES = ["EEXIST", "EILSEQ", "EINVAL", "EISDIR", "ENAMETOOLONG", "ENOENT", "ENOTDIR"];

/**
 * A file, directory or symlink transferred into or out of a sandbox. File content is a buffer, a reference to a host
 * file, or a stream.
 */
export type ArchiveEntry = { path: string; mode: number; uid?: number; gid?: number } & (
  | { type: "directory" }
  | { type: "symlink"; target: string }
  | { type: "file"; content: Buffer | { file: string; size: number } | StreamedContent }
);

/** An archive exceeds the reader's size limit. */
export class ArchiveTooLargeError extends ProctorError {
  constructor(message: string, options?: ErrorOptions) {
    super("sandbox_transfer", message, options);
  }
}

/**
 * Returns an entry named `path` for the host path `file`, without following symlinks. Throws `InputError` for a device
 * or FIFO.
 */
async function readHostEntry(file: string, path: string): Promise<ArchiveEntry> {
  const stats = await lstat(file);
  // Normalize the mode as git does, so that it is independent of the umask and the owner.
  const mode = stats.isDirectory() || stats.mode & 0o100 ? 0o755 : 0o644;
  if (stats.isDirectory()) return { path, mode, type: "directory" };
  if (stats.isSymbolicLink()) return { path, mode, type: "symlink", target: await readlink(file) };
  if (stats.isFile()) return { path, mode, type: "file", content: { file, size: stats.size } };
  throw new InputError(`${file} is not a regular file, directory or symbolic link.`);
}

/** Lists a host `directory` recursively, in sorted order, with relative paths. Symlinks are not followed. */
export async function listDirectoryEntries(directory: string, relativePath = ""): Promise<ArchiveEntry[]> {
  const entries: ArchiveEntry[][] = [];
  const paths = (await readdir(join(directory, relativePath))).sort().map((name) => posix.join(relativePath, name));
  for (const entry of await Promise.all(paths.map((path) => readHostEntry(join(directory, path), path))))
    entries.push([entry], entry.type === "directory" ? await listDirectoryEntries(directory, entry.path) : []);
  return entries.flat();
}

export function createDirectoryEntry(path: string, mode = 0o755): ArchiveEntry {
  return { path, mode, type: "directory" };
}

export function createFileEntry(path: string, text: string): ArchiveEntry {
  return { path, mode: 0o644, type: "file", content: Buffer.from(text) };
}

/** Whether `entry` is a symlink whose target is outside the directory to which `entry.path` is relative. */
export function isEscapingSymlink(entry: ArchiveEntry): boolean {
  if (entry.type !== "symlink") return false;
  if (entry.path === "." || posix.isAbsolute(entry.target)) return true;
  // A `..` after a path component can resolve to any location, because that component may be a symlink.
  if (
    entry.target
      .replace(/^(\.\.?\/)+/, "")
      .split("/")
      .slice(1)
      .includes("..")
  )
    return true;
  return `${posix.join(posix.dirname(entry.path), entry.target)}/`.startsWith("../");
}

/** Returns the content of an in-memory file entry, or an empty buffer for any other entry. */
export function getEntryContent(entry: ArchiveEntry): Buffer {
  return entry.type === "file" && Buffer.isBuffer(entry.content) ? entry.content : Buffer.alloc(0);
}

export function getEntrySize(entry: ArchiveEntry): number {
  if (entry.type !== "file") return 0;
  return Buffer.isBuffer(entry.content) ? entry.content.length : entry.content.size;
}

export function openEntryStream(entry: ArchiveEntry): Readable {
  if (entry.type !== "file") return Readable.from([]);
  const { content } = entry;
  if (Buffer.isBuffer(content)) return Readable.from([content]);
  return "file" in content ? createReadStream(content.file) : content.openStream();
}

function isSmallEntry(entry: ArchiveEntry): boolean {
  return getEntrySize(entry) <= MAX_SMALL_FILE_BYTES;
}

/** Returns the whole content of a file entry, or an empty buffer for any other entry. */
export async function readEntryContent(entry: ArchiveEntry): Promise<Buffer> {
  if (entry.type !== "file" || Buffer.isBuffer(entry.content)) return getEntryContent(entry);
  if (!("file" in entry.content && isSmallEntry(entry))) return Buffer.concat(await openEntryStream(entry).toArray());
  await yieldToEventLoop();
  return readFileSync(entry.content.file);
}

/** Hashes the paths, modes, symlink targets and contents of `entries`. */
export async function digestEntries(entries: ArchiveEntry[]): Promise<string> {
  const parts: unknown[] = [];
  for (const entry of entries) {
    const hash = createHash("sha256");
    if (isSmallEntry(entry)) hash.update(await readEntryContent(entry));
    else for await (const chunk of openEntryStream(entry)) hash.update(chunk);
    parts.push([entry.path, entry.mode, entry.type, "target" in entry ? entry.target : hash.digest("hex")]);
  }
  return computeDigest(parts);
}

/** Returns `entries` with `directory` prepended to each path. */
export function prefixEntryPaths(directory: string, entries: ArchiveEntry[]): ArchiveEntry[] {
  return entries.map((entry) => ({ ...entry, path: posix.join(directory, entry.path).replace(/(?<=.)\/$/, "") }));
}

/** Removes the entries that match `patterns`, which use `.dockerignore` syntax. */
export async function excludeIgnoredEntries(entries: ArchiveEntry[], patterns: string[]): Promise<ArchiveEntry[]> {
  // The package is CommonJS, but its type declarations describe an ES module.
  const createIgnoreRules = (await import("@balena/dockerignore")).default as unknown as (options: object) => Ignore;
  const rules = createIgnoreRules({ ignorecase: false }).add(patterns);
  return entries.filter(({ path }) => !rules.ignores(path.replace(/^\//, "")));
}

/**
 * Replaces the contents of a host `directory` with the regular files in `entries`. Symlinks and modes are not written,
 * so no path can escape `directory`. Names that the file system rejects are skipped.
 */
export async function saveFiles(directory: string, entries: ArchiveEntry[]): Promise<void> {
  if (existsSync(directory)) await rm(directory, { recursive: true, force: true });
  for (const entry of entries.filter(({ type }) => type === "file")) {
    const file = resolve(directory, entry.path);
    if (!file.startsWith(resolve(directory) + sep)) continue;
    try {
      await yieldToEventLoop();
      mkdirSync(dirname(file), { recursive: true });
      if (isSmallEntry(entry)) writeFileSync(file, await readEntryContent(entry));
      else await writeFile(file, openEntryStream(entry));
    } catch (error) {
      if (!INVALID_NAME_ERROR_CODES.includes(getErrorCode(error) ?? "")) throw error;
    }
  }
}

/** Returns `entries` as a tar stream. Entries without `uid` and `gid` are owned by root. */
export async function packArchive(entries: ArchiveEntry[]): Promise<Readable> {
  const archive = (await import("tar-stream")).pack();
  const addFile = (header: Parameters<typeof archive.entry>[0], content: Buffer): Promise<void> =>
    new Promise((onWritten, onError) =>
      archive.entry(header, content, (error) => (error ? onError(error) : onWritten())),
    );
  const writeEntries = async (): Promise<void> => {
    for (const entry of entries) {
      const { path, mode, type, uid, gid } = entry;
      const header = { name: path.replace(/^\//, ""), mode, type, uid, gid };
      if (entry.type !== "file")
        archive.entry({ ...header, linkname: entry.type === "symlink" ? entry.target : undefined });
      else if (isSmallEntry(entry)) await addFile(header, await readEntryContent(entry));
      else await pipeline(openEntryStream(entry), archive.entry({ ...header, size: getEntrySize(entry) }));
    }
    archive.finalize();
  };
  writeEntries().catch((error) => archive.destroy(error));
  return Readable.from(archive, { objectMode: false });
}

/**
 * Reads the files, directories and symlinks of a tar stream, skipping absolute paths and paths that contain `..`.
 * Throws `ArchiveTooLargeError` above `maxBytes`. Without a `spool`, all content is held in memory.
 */
export async function unpackArchive(stream: Readable, maxBytes: number, spool?: FileSpool): Promise<ArchiveEntry[]> {
  const archive = (await import("tar-stream")).extract();
  pipeline(stream, archive).catch((error) => archive.destroy(error));
  const entries = new Map<string, ArchiveEntry>();
  let bytes = 0;
  for await (const item of archive) {
    const { name: path, type, linkname, size = 0, mode = 0o644, uid, gid } = item.header;
    bytes += 512 + size;
    if (bytes > maxBytes) throw new ArchiveTooLargeError(`it holds more than ${maxBytes / 2 ** 20} MiB`);
    const common = { path, mode: mode & 0o777, uid, gid };
    const chunks = item as AsyncIterable<Buffer>;
    const content =
      spool && type === "file" ? await spool.storeContent(chunks, size) : Buffer.concat(await Array.fromAsync(chunks));
    if (posix.isAbsolute(path) || path.split("/").includes("..")) continue;
    const original = type === "link" && entries.get(linkname ?? "");
    // A hard link becomes a copy.
    if (original) bytes += getEntrySize(original);
    if (original) entries.set(path, { ...original, path });
    else if (type === "file") entries.set(path, { ...common, type, content });
    else if (type === "directory") entries.set(path, { ...common, type });
    else if (type === "symlink") entries.set(path, { ...common, type, target: linkname ?? "" });
  }
  return [...entries.values()];
}

import { TarIndex } from "../files/tar-index.ts";
import { FileError, type Sandbox } from "../sandbox.ts";
import { quote } from "../shell/quote.ts";
import type { FileVersion } from "./git-diff.ts";

const MAX_OUTPUT_BYTES = 128 * 2 ** 20;
/** The path, then the type, mode, size, inode, ctime and mtime, then a symlink's target. Any write changes the ctime. */
const LISTING_FORMAT = String.raw`%P\0%y %m %s %i %C@ %T@ %l\0`;

/** Returns the contents of regular files, by their paths relative to the workspace. Unreadable files are absent. */
export type FileReader = (paths: string[]) => Promise<Map<string, Buffer>>;

export interface FileStatus {
  mode: FileVersion["mode"];
  size: number;
  /** Present for a symlink. */
  target?: string;
}

export interface ChangedFile {
  path: string;
  before?: FileStatus;
  after?: FileStatus;
}

async function captureStdout(sandbox: Sandbox, directory: string, program: string, command: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let byteCount = 0;
  const onOutput = (chunk: Buffer): void => {
    byteCount += chunk.length;
    if (byteCount <= MAX_OUTPUT_BYTES) chunks.push(chunk);
  };
  const script = `exec 2>/dev/null; [[ -d ${quote(directory)} ]] || exit 0; cd -- ${quote(directory)} || exit 2; ${command}`;
  const { exitCode, timedOut } = await sandbox.runForked(script, { onOutput });
  if (timedOut) throw new FileError(`${program} timed out in ${directory}.`);
  if (byteCount > MAX_OUTPUT_BYTES) throw new FileError(`${directory} has too many files.`);
  // Status 1 with output means that only some entries were unreadable.
  if (exitCode > 1 || (exitCode === 1 && byteCount === 0))
    throw new FileError(`${program} failed with exit code ${exitCode} in ${directory}. GNU ${program} is required.`);
  return Buffer.concat(chunks);
}

/** Lists the metadata of all files and symlinks outside `.git`, without reading any. Throws `FileError`. */
export function listWorkspace(sandbox: Sandbox, directory: string): Promise<Buffer> {
  const command = `exec find . -name .git -prune -o '(' -type f -o -type l ')' -printf ${quote(LISTING_FORMAT)}`;
  return captureStdout(sandbox, directory, "find", command);
}

function parseListing(listing: Buffer): Map<string, string> {
  const fields = listing.toString().split("\0");
  const metadataByPath = new Map<string, string>();
  for (let index = 0; index + 1 < fields.length; index += 2)
    metadataByPath.set(fields[index] ?? "", fields[index + 1] ?? "");
  return metadataByPath;
}

function parseStatus(metadata: string | undefined): FileStatus | undefined {
  if (metadata === undefined) return undefined;
  const [type, mode = "", size, , , , ...target] = metadata.split(" ");
  if (type === "l") return { mode: "120000", size: Number(size), target: target.join(" ") };
  return { mode: Number.parseInt(mode, 8) & 0o100 ? "100755" : "100644", size: Number(size) };
}

/** Returns the files whose metadata differs between two listings. Their contents may be equal. */
export function findChangedFiles(initialListing: Buffer, finalListing: Buffer): ChangedFile[] {
  if (initialListing.equals(finalListing)) return [];
  const initial = parseListing(initialListing);
  const changes: ChangedFile[] = [];
  for (const [path, metadata] of parseListing(finalListing)) {
    const initialMetadata = initial.get(path);
    if (initialMetadata !== metadata)
      changes.push({ path, before: parseStatus(initialMetadata), after: parseStatus(metadata) });
    initial.delete(path);
  }
  for (const [path, metadata] of initial) changes.push({ path, before: parseStatus(metadata) });
  return changes;
}

export function readArchiveFiles(archive: TarIndex, paths: string[]): Map<string, Buffer> {
  const contents = new Map<string, Buffer>();
  for (const path of paths) {
    const content = archive.readFile(path);
    if (content) contents.set(path, content);
  }
  return contents;
}

/** Reads regular files with one command. Unreadable files are absent from the result. Throws `FileError`. */
export async function readWorkspaceFiles(
  sandbox: Sandbox,
  directory: string,
  paths: string[],
): Promise<Map<string, Buffer>> {
  if (paths.length === 0) return new Map();
  const names = paths.map((path) => quote(`./${path}`)).join(" ");
  const options = "--format=gnu --hard-dereference --no-recursion --ignore-failed-read --null";
  const archive = await captureStdout(sandbox, directory, "tar", `printf '%s\\0' ${names} | tar ${options} -T - -cf -`);
  return readArchiveFiles(new TarIndex(archive), paths);
}

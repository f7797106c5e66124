import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { computeDigest } from "../../platform/digest.ts";
import { InputError, isSystemError } from "../../platform/errors.ts";
import { sanitizeFileName, writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import { quote } from "../shell/quote.ts";
import { listSubmodules, runGit, runInTemporaryRepository, type Submodule } from "./git.ts";

/** A file that is added to a checkout at `path`. */
export type RepositoryAsset = { path: string } & (
  | { repository: RepositorySource; file: string }
  /** A ZIP archive becomes the directory `path`, unless `path` ends with `.zip` too. */
  | { url: string }
);

export interface RepositorySource {
  /** Any URL that git can fetch. */
  url: string;
  /** Default: the remote's HEAD. */
  commit?: string;
  /** Whether `url` is a plain directory instead of a git repository. */
  isPlainDirectory?: boolean;
  /** Whether to include the submodules, recursively. */
  hasSubmodules?: boolean;
  assets?: RepositoryAsset[];
}

/** The files of one commit, with no history. */
export interface RepositorySnapshot {
  /** For a plain directory, its git tree ID. */
  commit: string;
  /** A tar file in the cache. Its name identifies its contents. */
  file: string;
  /** The submodules and assets that could not be fetched, and are not in `file`. */
  missingAssets?: { path: string; reason: string }[];
}

export interface RepositoryArchive extends RepositorySnapshot {
  /** The destination directory in the sandbox. */
  target: string;
}

/** Returns a shell command that replaces `target` with the tar archive on stdin. */
export function buildUnpackCommand({ target }: RepositoryArchive): string {
  const directory = quote(target);
  return `rm -rf -- ${directory} && mkdir -p -- ${directory} && tar -x --no-same-owner -f - -C ${directory}`;
}

/** Returns the last path segment of `url`, without `.git`. */
export function getRepositoryName(url: string): string {
  const segments = stripUrlCredentials(url)
    .replace(/\/?(\.git)?\/*$/, "")
    .split(/[/:]/);
  return sanitizeFileName(segments.at(-1) ?? "");
}

export function getArchivePath(commit: string, host: Host): string {
  return join(host.cacheFolder, "repositories", `${commit}.tar`);
}

/** Returns the remote's HEAD commit, or the cached value if the remote is unreachable. */
async function resolveHeadCommit(url: string, host: Host): Promise<string> {
  const headCachePath = join(host.cacheFolder, "repositories", `${computeDigest(url).slice(0, 16)}.head`);
  try {
    const commit = /^(\w+)\tHEAD$/m.exec(await runGit(["ls-remote", "--", url, "HEAD"], host))?.[1];
    if (!commit) throw new Error("it has no commit at HEAD");
    await writeAtomically(headCachePath, (temporaryPath) => writeFile(temporaryPath, commit));
    return commit;
  } catch (error) {
    if (host.signal.aborted || !existsSync(headCachePath)) throw error;
    host.notify(`${stripUrlCredentials(url)} does not answer; using the commit last seen there.`);
    return readFile(headCachePath, "utf8");
  }
}

function getSubmodulesPath(commit: string, host: Host): string {
  return join(host.cacheFolder, "repositories", `${commit}.submodules.json`);
}

/** Returns the submodules of a commit that `snapshotRepository` has fetched with `hasSubmodules`. */
export async function readSubmodules(commit: string, host: Host): Promise<Submodule[]> {
  return JSON.parse(await readFile(getSubmodulesPath(commit, host), "utf8"));
}

async function snapshotRemote(source: RepositorySource, host: Host): Promise<RepositorySnapshot> {
  const { url, commit: pinned, hasSubmodules } = source;
  const commit = pinned ?? (await resolveHeadCommit(url, host));
  // `commit` is a cache key, so it must be an immutable object ID and not a ref.
  if (!/^[0-9a-f]{7,64}$/i.test(commit)) throw new Error(`${JSON.stringify(commit)} is not a commit id`);
  const file = getArchivePath(commit, host);
  const submodulesPath = getSubmodulesPath(commit, host);
  if (existsSync(file) && (!hasSubmodules || existsSync(submodulesPath))) return { commit, file };
  host.notify(`Mirroring ${stripUrlCredentials(url)} at ${commit.slice(0, 12)}`);
  await runInTemporaryRepository(host, async (runRepositoryGit) => {
    // Some servers do not allow fetching a single commit.
    await runRepositoryGit("fetch", "--quiet", "--depth=1", "--", url, commit).catch(() =>
      runRepositoryGit("fetch", "--quiet", "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"),
    );
    await runRepositoryGit("cat-file", "-e", commit).catch(() =>
      Promise.reject(new Error(`it has no commit ${commit}`)),
    );
    await writeAtomically(file, (temporaryPath) =>
      runRepositoryGit("archive", "--format=tar", "-o", temporaryPath, commit),
    );
    if (!hasSubmodules) return;
    const submodules = JSON.stringify(await listSubmodules(runRepositoryGit, commit));
    await writeAtomically(submodulesPath, (temporaryPath) => writeFile(temporaryPath, submodules));
  });
  return { commit, file };
}

function snapshotDirectory(directory: string, host: Host): Promise<RepositorySnapshot> {
  return runInTemporaryRepository(host, async (runRepositoryGit) => {
    await runRepositoryGit("--work-tree", ".", "-C", directory, "add", "--all");
    const commit = await runRepositoryGit("write-tree");
    const file = getArchivePath(commit, host);
    if (!existsSync(file))
      await writeAtomically(file, (temporaryPath) =>
        runRepositoryGit("archive", "--format=tar", "-o", temporaryPath, commit),
      );
    return { commit, file };
  });
}

/** Fetches a repository once and caches its files, without submodules and assets. Throws `InputError` if the fetch fails. */
export async function snapshotRepository(source: RepositorySource, host: Host): Promise<RepositorySnapshot> {
  try {
    return await (source.isPlainDirectory ? snapshotDirectory(source.url, host) : snapshotRemote(source, host));
  } catch (error) {
    if (host.signal.aborted || error instanceof InputError) throw error;
    if (isSystemError(error)) {
      throw new InputError(`Cannot use the cache: ${error.message}. PROCTOR_CACHE chooses another directory.`);
    }
    const url = stripUrlCredentials(source.url);
    const reason = (error as Error).message.replaceAll(source.url, url);
    throw new InputError(`Cannot fetch the repository ${url}: ${reason}\nCheck its address and your access to it.`);
  }
}

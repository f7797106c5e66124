import { existsSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { resolve } from "node:path";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import { createTemporaryPath } from "../../platform/temporary-files.ts";
import { runGit } from "./git.ts";
import { snapshotRepository } from "./repository.ts";

export function isGitUrl(text: string): boolean {
  return /^((https?|ssh|git|file):\/\/|[\w.-]+@[\w.-]+:)/.test(text);
}

/** Returns the commit that a branch, a tag, `HEAD` or a commit id names. Throws `InputError`. */
export async function resolveRef(url: string, ref: string, host: Host): Promise<string> {
  if (/^([\da-f]{40}|[\da-f]{64})$/.test(ref)) return ref;
  const publicUrl = stripUrlCredentials(url);
  const listing = await runGit(["ls-remote", "--", url, ref, `${ref}^{}`], host).catch((error) => {
    host.signal.throwIfAborted();
    throw new InputError(
      `Cannot reach the repository ${publicUrl}: ${getErrorMessage(error).replaceAll(url, publicUrl)}`,
    );
  });
  const commits = new Map(listing.split("\n").map((line) => line.split("\t").reverse() as [string, string]));
  const names = [ref, `refs/tags/${ref}^{}`, `refs/tags/${ref}`, `refs/heads/${ref}`];
  const commit = names.map((name) => commits.get(name)).find(Boolean) ?? /^[\da-f]{7,}$/.exec(ref)?.[0];
  if (!commit) throw new InputError(`The repository ${publicUrl} has no branch, tag or commit "${ref}".`);
  return commit;
}

/** Returns a directory in the cache with the files of `commit`. Throws `InputError` if the fetch fails. */
export async function extractCommit(url: string, commit: string, host: Host): Promise<string> {
  const { file } = await snapshotRepository({ url, commit }, host);
  const directory = resolve(host.cacheFolder, "work-trees", commit);
  if (existsSync(directory)) return directory;
  const temporaryDirectory = createTemporaryPath(directory);
  await mkdir(temporaryDirectory, { recursive: true });
  try {
    const { execa } = await import("execa");
    await execa("tar", ["-xp", "--no-same-owner", "-f", file, "-C", temporaryDirectory], { cancelSignal: host.signal });
    await rename(temporaryDirectory, directory);
  } catch (error) {
    // Another process may have extracted the same commit first.
    if (!existsSync(directory)) throw error;
  } finally {
    await rm(temporaryDirectory, { recursive: true, force: true });
  }
  return directory;
}

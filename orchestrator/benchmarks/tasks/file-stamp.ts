import { lstat, readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { computeDigest } from "../../platform/digest.ts";
import { IGNORED_FILE_PATTERN } from "./task-files.ts";

/** The directories whose files a trial reads from the host. The task's other files are in memory. */
const TRIAL_DIRECTORIES = ["environment", "tests", "solution", "steps"];

/**
 * Returns a hash that changes when a file that the trials of the task in `path` read is written, added or removed. It
 * reads no content, and includes each file's ctime, which an edit that is reverted changes too.
 */
export async function computeFileStamp(path: string): Promise<string> {
  const listings = await Promise.all(
    TRIAL_DIRECTORIES.map((name) =>
      readdir(join(path, name), { recursive: true, withFileTypes: true }).catch(() => []),
    ),
  );
  const files = listings
    .flat()
    .filter((entry) => !entry.isDirectory())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((file) => !IGNORED_FILE_PATTERN.test(relative(path, file)));
  const stamps = files.sort().map(async (file) => {
    const stats = await lstat(file).catch(() => undefined);
    return [file, stats?.size, stats?.ctimeMs];
  });
  return computeDigest(await Promise.all(stamps));
}

import { type Dirent, existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { getErrorCode } from "../../platform/errors.ts";
import { isStaleTemporaryFile } from "../../platform/temporary-files.ts";
import { EVENTS_DIRECTORY } from "../../trajectory/journals.ts";
import { MANIFEST_FILE } from "../../trajectory/manifest.ts";
import { LOCK_FILE, readLockState, removeStaleLock } from "./lock.ts";

export interface StaleFile {
  kind: "lock" | "draft";
  path: string;
}

/** Returns no entries if `directory` does not exist or is not readable. */
function readDirectoryEntries(directory: string): Dirent[] {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch (error) {
    if (["ENOENT", "EACCES", "EPERM"].includes(getErrorCode(error) ?? "")) return [];
    throw error;
  }
}

/** Recursively finds locks and temporary files whose owner process has exited. Symbolic links are not followed. */
export function findStaleFiles(directory: string): StaleFile[] {
  const isRun = [MANIFEST_FILE, EVENTS_DIRECTORY].every((name) => existsSync(join(directory, name)));
  return readDirectoryEntries(directory).flatMap((entry): StaleFile[] => {
    const path = join(directory, entry.name);
    if (isStaleTemporaryFile(path)) return [{ kind: "draft", path }];
    if (entry.isDirectory()) return isRun && entry.name === EVENTS_DIRECTORY ? [] : findStaleFiles(path);
    if (entry.name !== LOCK_FILE) return [];
    const { state, owner } = readLockState(path);
    // Other programs also create empty files named `lock`.
    return state === "stale" && (owner || isRun) ? [{ kind: "lock", path }] : [];
  });
}

export function removeStaleFile({ kind, path }: StaleFile): void {
  if (kind === "lock") removeStaleLock(path);
  else rmSync(path, { recursive: true, force: true });
}

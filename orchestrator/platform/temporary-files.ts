import { randomUUID } from "node:crypto";
import { lstatSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isSystemError } from "./errors.ts";
import { createOwnerLabel, getOwnerState } from "./process-owner.ts";

const TEMPORARY_NAME_PATTERN = /\.([\da-f]{16}(?:_\d+)?)-(\d+)\.[\da-f]{8}\.draft$/;
/** Age at which a temporary file is stale if its owner is on another host or predates the last boot. */
const MAX_AGE_MS = 24 * 3_600_000;

/**
 * Returns a unique sibling of `path` for a temporary file or directory. The name identifies the owner process, so that
 * the file can be removed if that process is killed.
 */
export function createTemporaryPath(path: string): string {
  return `${path}.${createOwnerLabel().replace(":", "-")}.${randomUUID().slice(0, 8)}.draft`;
}

export function isStaleTemporaryFile(path: string): boolean {
  const match = TEMPORARY_NAME_PATTERN.exec(path);
  if (!match) return false;
  const state = getOwnerState(`${match[1]}:${match[2]}`);
  if (state !== "unknown") return state === "dead";
  return Date.now() - (lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Date.now()) > MAX_AGE_MS;
}

/**
 * Deletes temporary files whose owner process has exited, in `directory` and up to `maxDepth` levels below it. File
 * system errors are ignored.
 */
export function removeStaleTemporaryFiles(directory: string, maxDepth = 0): void {
  try {
    for (const entry of readdirSync(directory, { withFileTypes: true })) {
      const path = join(directory, entry.name);
      if (isStaleTemporaryFile(path)) rmSync(path, { recursive: true, force: true });
      else if (maxDepth > 0 && entry.isDirectory()) removeStaleTemporaryFiles(path, maxDepth - 1);
    }
  } catch (error) {
    if (!isSystemError(error)) throw error;
  }
}

import { closeSync, lstatSync, openSync, readFileSync, rmSync, utimes, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getErrorCode, InputError } from "../../platform/errors.ts";
import { createOwnerLabel, getOwnerState, isOwnerLabel } from "../../platform/process-owner.ts";

export const LOCK_FILE = "lock";

const HEARTBEAT_MS = 10_000;
/** A lock whose modification time is older than this is stale, even if its owner is on another host. */
const STALE_MS = 120_000;
/** The maximum delay between creating a lock file and writing the owner label to it. */
const OWNER_WRITE_TIMEOUT_MS = 5000;
const RETRY_MS = 10;

export class DirectoryLockedError extends InputError {
  override readonly code = "directory_locked";
}

export interface LockState {
  /** `foreign`: the file is not a Proctor lock. `unsigned`: its owner label has not been written yet. */
  state: "free" | "foreign" | "unsigned" | "held" | "stale";
  owner?: string;
}

export function readLockState(path: string): LockState {
  try {
    if (!lstatSync(path).isFile()) return { state: "foreign" };
    const owner = readFileSync(path, "utf8");
    const ageMs = Date.now() - lstatSync(path).mtimeMs;
    if (owner === "") return { state: Math.abs(ageMs) < OWNER_WRITE_TIMEOUT_MS ? "unsigned" : "stale" };
    if (!isOwnerLabel(owner)) return { state: "foreign" };
    const processState = getOwnerState(owner);
    return {
      state: processState === "alive" || (processState === "unknown" && ageMs < STALE_MS) ? "held" : "stale",
      owner,
    };
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return { state: "free" };
    throw error;
  }
}

/** Returns whether this process acquired the lock at `path`. */
function tryCreateLock(path: string): boolean {
  let descriptor: number;
  try {
    descriptor = openSync(path, "wx");
  } catch (error) {
    if (getErrorCode(error) === "EEXIST") return false;
    throw error;
  }
  try {
    writeFileSync(descriptor, createOwnerLabel());
    return true;
  } catch (error) {
    rmSync(path, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Removal is serialized by a second lock. Otherwise one of two racing processes could remove the other's new lock. */
export function removeStaleLock(path: string): void {
  const guardPath = `${path}.turn`;
  if (readLockState(guardPath).state === "stale") removeStaleLock(guardPath);
  if (!tryCreateLock(guardPath)) return;
  try {
    if (readLockState(path).state === "stale") rmSync(path, { force: true });
  } finally {
    rmSync(guardPath, { force: true });
  }
}

/** Locks a run directory against other processes. Throws `DirectoryLockedError` if it is already locked. */
export function lockDirectory(directory: string): Disposable {
  const path = join(directory, LOCK_FILE);
  const deadline = performance.now() + 2 * STALE_MS;
  while (!tryCreateLock(path)) {
    const { state, owner } = readLockState(path);
    if (state === "held") {
      throw new DirectoryLockedError(
        `Another Proctor (process ${owner?.split(":")[1]}) is using ${directory}. If it has ended, delete ${path}.`,
      );
    }
    if (state === "foreign" || performance.now() > deadline)
      throw new InputError(`${path} is not Proctor's. Choose another directory with --out.`);
    if (state === "stale") removeStaleLock(path);
    // Another process may be creating or removing the lock.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
  }
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  return {
    [Symbol.dispose]: () => {
      clearInterval(heartbeat);
      if (readLockState(path).owner === createOwnerLabel()) rmSync(path, { force: true });
    },
  };
}

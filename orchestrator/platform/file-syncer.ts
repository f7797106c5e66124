import { spawn } from "node:child_process";
import { once } from "node:events";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { getErrorCode } from "./errors.ts";

/** Half of the second that a power failure may lose. The other half is for the sync itself. */
const BATCH_INTERVAL_MS = 500;
/** Leaves half of libuv's thread pool to other file operations. */
const SYNC_CONCURRENCY = 2;
/** Above this many paths in a batch, one sync of their file system takes less CPU time than one for each. */
const MAX_SEPARATE_SYNCS = 64;
/** The path was deleted, is a directory without read permission, or its file system cannot sync it. */
const IGNORED_ERROR_CODES = new Set(["ENOENT", "EINVAL", "ENOTSUP", "ENOSYS", "EISDIR", "EPERM", "EACCES", "EBADF"]);

async function syncPath(path: string): Promise<void> {
  try {
    await using file = await open(path, "r");
    await file.sync();
  } catch (error) {
    if (!IGNORED_ERROR_CODES.has(getErrorCode(error) ?? "")) throw error;
  }
}

/** Syncs the file system of `path`, for which Node.js has no call. Returns whether that succeeded. */
async function syncFileSystem(path: string): Promise<boolean> {
  const [exitCode] = await once(spawn("/bin/sync", ["-f", path], { stdio: "ignore", env: {} }), "exit").catch(() => []);
  return exitCode === 0;
}

async function syncPaths(paths: string[]): Promise<void> {
  if (paths[0] && paths.length > MAX_SEPARATE_SYNCS && (await syncFileSystem(paths[0]))) return;
  const remainingPaths = paths.values();
  const syncRemainingPaths = async (): Promise<void> => {
    for (const path of remainingPaths) await syncPath(path);
  };
  await Promise.all(Array.from({ length: SYNC_CONCURRENCY }, syncRemainingPaths));
}

/** Syncs the written files of one directory tree to the storage device in batches, so that no writer waits. */
export class FileSyncer {
  readonly #syncBatch: (paths: string[]) => Promise<void>;
  readonly #dirtyPaths = new Set<string>();
  #timer?: NodeJS.Timeout;
  #lastBatch = Promise.resolve();
  #error?: unknown;

  constructor(syncBatch = syncPaths) {
    this.#syncBatch = syncBatch;
  }

  /** `isNew` also syncs the file's directory entry. */
  scheduleSync(path: string, isNew: boolean): void {
    this.#dirtyPaths.add(path);
    if (isNew) this.#dirtyPaths.add(dirname(path));
    this.#timer ??= setTimeout(() => this.#startBatch(), BATCH_INTERVAL_MS).unref();
  }

  /** Syncs all scheduled paths now. Throws the first error of any batch. */
  async flushFiles(): Promise<void> {
    this.#startBatch();
    await this.#lastBatch;
    if (this.#error) throw this.#error;
  }

  #startBatch(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#lastBatch = this.#lastBatch
      .then(async () => {
        const paths = [...this.#dirtyPaths];
        this.#dirtyPaths.clear();
        if (paths.length > 0) await this.#syncBatch(paths);
      })
      .catch((error) => {
        this.#error ??= error;
      });
  }
}

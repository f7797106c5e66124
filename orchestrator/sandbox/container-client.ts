import { posix } from "node:path";
import { Deadline } from "../platform/deadline.ts";
import { getErrorCode, getErrorMessage, isDiskFull, ProctorError, SandboxLostError } from "../platform/errors.ts";
import { retryWithBackoff } from "../platform/retry.ts";
import type { EngineAccess } from "./backend.ts";
import { type ArchiveEntry, ArchiveTooLargeError, prefixEntryPaths, unpackArchive } from "./files/archive.ts";
import type { FileSpool } from "./files/file-spool.ts";
import { CappedOutput, MAX_OUTPUT_BYTES } from "./shell/output.ts";
import { observeOperation, type SandboxObserver } from "./usage/usage-probe.ts";

const TRANSFER_TIMEOUT_MS = 600_000;
const RETRY_DELAYS_MS = [200, 1000];

/**
 * The engine is reachable but repeatedly rejects the request. The cause is in the sandbox, such as a symlink loop or a
 * missing user.
 */
export class EngineRejectionError extends ProctorError {
  constructor(message: string, options?: ErrorOptions) {
    super("sandbox_transfer", message, options);
  }
}

function createEngineError(cause: string): SandboxLostError {
  return new SandboxLostError(`The engine failed: ${cause.trim()}`, "outside");
}

export interface ContainerCommandOptions {
  /** Default: the image's user. */
  user?: string;
  env?: Record<string, string>;
  timeoutMs: number;
}

interface ContainerCommandResult {
  output: string;
  exitCode: number;
  timedOut: boolean;
}

/**
 * Accesses a sandbox through the engine API, bypassing the persistent shell and any state that an agent left in it.
 * File transfers run no program from the sandbox. Every method throws `EngineRejectionError`, or `SandboxLostError` if
 * the sandbox has terminated or the engine fails.
 */
export class ContainerClient {
  readonly #access: EngineAccess;
  readonly #imageUser: string;
  readonly #signal: AbortSignal;
  readonly #observer?: SandboxObserver;

  constructor(access: EngineAccess, imageUser: string, signal: AbortSignal, observer?: SandboxObserver) {
    this.#access = access;
    this.#imageUser = imageUser || "0";
    this.#signal = signal;
    this.#observer = observer;
  }

  /**
   * Runs `command` in a new bash with the sandbox's initial environment and working directory. A timeout does not kill
   * it. An array is executed without a shell.
   */
  runCommand(command: string | string[], options: ContainerCommandOptions): Promise<ContainerCommandResult> {
    return observeOperation(this.#observer, () => this.#executeCommand(command, options));
  }

  async #executeCommand(
    command: string | string[],
    { user = this.#imageUser, env = {}, timeoutMs }: ContainerCommandOptions,
  ): Promise<ContainerCommandResult> {
    const output = new CappedOutput(MAX_OUTPUT_BYTES);
    using deadline = new Deadline(timeoutMs, this.#signal);
    const argv = Array.isArray(command) ? command : ["bash", "--norc", "-c", command];
    const request = { argv, user, env, onOutput: output.pushChunk.bind(output) };
    try {
      const exitCode = await this.#access.executeProcess(request, deadline.signal);
      return { output: output.getText(), exitCode, timedOut: false };
    } catch (error) {
      this.#signal.throwIfAborted();
      if (deadline.hasExpired) return { output: output.getText(), exitCode: -1, timedOut: true };
      if (error instanceof SandboxLostError) throw error;
      // The command may have started, so it is not retried. A no-op command determines whether the sandbox caused the
      // failure.
      await this.#retryWithBackoff((signal) => this.#access.executeProcess({ ...request, argv: ["true"] }, signal));
      throw createEngineError(getErrorMessage(error));
    }
  }

  /**
   * Writes each entry at its absolute path, replacing what exists there. Directories are merged with existing
   * directories.
   */
  async uploadFiles(entries: ArchiveEntry[]): Promise<void> {
    await this.#retryWithBackoff((signal) => this.#access.uploadEntries(entries, signal));
  }

  /**
   * Returns the tree at `path` with absolute paths, or no entries if it does not exist. Throws `ArchiveTooLargeError`.
   * Without a `spool`, all content is held in memory.
   */
  downloadFiles(path: string, maxBytes: number, spool?: FileSpool): Promise<ArchiveEntry[]> {
    return this.#retryWithBackoff(async (signal) => {
      const archive = await this.#access.downloadArchive(path, signal);
      return archive ? prefixEntryPaths(posix.dirname(path), await unpackArchive(archive, maxBytes, spool)) : [];
    });
  }

  /** `runOperation` must be idempotent. */
  async #retryWithBackoff<T>(runOperation: (signal: AbortSignal) => Promise<T>): Promise<T> {
    using deadline = new Deadline(TRANSFER_TIMEOUT_MS, this.#signal);
    const { signal } = deadline;
    const isRetryable = (error: unknown): boolean =>
      !(error instanceof SandboxLostError || error instanceof ArchiveTooLargeError || isDiskFull(error));
    try {
      return await retryWithBackoff(() => runOperation(signal), { delaysMs: RETRY_DELAYS_MS, isRetryable, signal });
    } catch (error) {
      this.#signal.throwIfAborted();
      if (deadline.hasExpired) throw createEngineError(`it did not answer within ${TRANSFER_TIMEOUT_MS / 1000} s.`);
      if (!isRetryable(error)) throw error;
      // The engine's message may name a full disk.
      this.#observer?.beginOperation()({ output: getErrorMessage(error) });
      // Only connection errors and local system errors have a `code`.
      throw getErrorCode(error)
        ? createEngineError(getErrorMessage(error))
        : new EngineRejectionError(getErrorMessage(error));
    }
  }
}

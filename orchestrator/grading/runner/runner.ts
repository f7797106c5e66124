import { availableParallelism } from "node:os";
import { getErrorMessage, HaltError, ProctorError, SandboxLostError } from "../../platform/errors.ts";
import type { SandboxProcess } from "../../sandbox/backend.ts";
import { decodeValue, encodeValue } from "../values/marshal.ts";
import type { PythonValue } from "../values/value.ts";
import { type CallBatch, type CallResult, type ExecutionResult, runCalls } from "./calls.ts";
import { buildWorkerCommand, GraderWorker, readRuntimeSource } from "./grader-worker.ts";

export type ProcessLauncher = (argv: string[]) => Promise<SandboxProcess>;

const TRUSTED_CODE_TIMEOUT_SECONDS = 600;
const MAX_TRUSTED_VALUE_BYTES = 2 ** 27;

/** The maximum numbers of sandboxes, and of concurrent sandbox starts. */
export interface WorkerLimits {
  maxWorkers: number;
  maxConcurrentStarts: number;
}

interface Waiter {
  alone: boolean;
  resolveWorker(worker: GraderWorker): void;
  rejectRequest(error: unknown): void;
}

/** Trusted Python code, from Proctor or a dataset, has failed. */
export class TrustedCodeError extends ProctorError {
  constructor(message: string, options?: ErrorOptions) {
    super("trusted_code_failed", message, options);
  }
}

/** Runs Python functions in a pool of sandboxes that grows on demand. */
export class FunctionRunner {
  /** The sandbox's Python and NumPy versions. `numpy` is `null` if it is not installed. */
  versions: { python: string; numpy: string | null } = { python: "", numpy: null };
  readonly #launchProcess: ProcessLauncher;
  readonly #limits: WorkerLimits;
  readonly #workers = new Set<GraderWorker>();
  readonly #idleWorkers: GraderWorker[] = [];
  readonly #waiters: Waiter[] = [];
  readonly #pendingStarts = new Set<Promise<void>>();
  #isExclusiveRunActive = false;
  #closed = false;

  /** Throws `HaltError` when the sandbox cannot run functions. */
  static async startRunner(
    launchProcess: ProcessLauncher,
    limits: WorkerLimits,
    signal: AbortSignal,
  ): Promise<FunctionRunner> {
    signal.throwIfAborted();
    const runner = new FunctionRunner(launchProcess, limits);
    signal.addEventListener("abort", () => void runner.close());
    try {
      const [python, numpy] = (await runner.callTrustedFunction(readRuntimeSource("probe"), "get_versions", [])) as [
        string,
        string | null,
      ];
      runner.versions = { python, numpy };
      return runner;
    } catch (error) {
      await runner.close();
      signal.throwIfAborted();
      if (!(error instanceof SandboxLostError || error instanceof TrustedCodeError)) throw error;
      const requirementsHint = "It needs bash, Python 3.8 or newer, and seccomp. See --image and --sandbox.";
      throw new HaltError(
        `The sandbox cannot run Python functions. ${getErrorMessage(error)}\n${requirementsHint}`,
        "input",
      );
    }
  }

  private constructor(launchProcess: ProcessLauncher, limits: WorkerLimits) {
    this.#launchProcess = launchProcess;
    this.#limits = { ...limits };
  }

  /** Whether another batch would start at once, without slowing the running ones. */
  get hasIdleCore(): boolean {
    const idleCount = this.#idleWorkers.length;
    if (idleCount === 0 || this.#waiters.length > 0 || this.#isExclusiveRunActive) return false;
    return this.#workers.size - idleCount < availableParallelism();
  }

  /** Throws only on a sandbox error. A failure of the program is returned. */
  async runBatch(calls: CallBatch): Promise<ExecutionResult> {
    const worker = await new Promise<GraderWorker>((resolveWorker, rejectRequest) => {
      this.#waiters.push({ alone: calls.alone ?? false, resolveWorker, rejectRequest });
      this.#dispatchWaiters();
    });
    try {
      return await runCalls(worker, calls);
    } finally {
      this.#isExclusiveRunActive = false;
      this.#idleWorkers.push(worker);
      this.#dispatchWaiters();
    }
  }

  /** Calls a trusted function, from Proctor or a dataset, and returns its value. Throws `TrustedCodeError`. */
  async callTrustedFunction(program: string, name: string, args: PythonValue[]): Promise<PythonValue> {
    const results: CallResult[] = [];
    const { end, error } = await this.runBatch({
      program,
      entryPoints: [name],
      inputs: [encodeValue(args)],
      totalSeconds: TRUSTED_CODE_TIMEOUT_SECONDS,
      maxValueBytes: MAX_TRUSTED_VALUE_BYTES,
      onResult: (result) => results.push(result) > 0,
    });
    const [result] = results;
    if (!result || result.error !== undefined) throw new TrustedCodeError(result?.error ?? error ?? end);
    return decodeValue(result.bytes);
  }

  /** Rejects all running and queued requests. It is idempotent and never throws. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#dispatchWaiters();
    await Promise.all([...this.#workers].map((worker) => worker.close()));
    await Promise.all(this.#pendingStarts);
    await Promise.all([...this.#workers].map((worker) => worker.close()));
  }

  #dispatchWaiters(): void {
    if (this.#closed)
      for (const { rejectRequest } of this.#waiters.splice(0)) rejectRequest(new Error("The grader was closed."));
    for (const worker of this.#idleWorkers.filter(({ lost }) => lost)) {
      this.#idleWorkers.splice(this.#idleWorkers.indexOf(worker), 1);
      this.#workers.delete(worker);
      void worker.close();
    }
    for (let [next] = this.#waiters; next && !this.#isExclusiveRunActive; [next] = this.#waiters) {
      if (next.alone && this.#idleWorkers.length < this.#workers.size) return;
      const worker = this.#idleWorkers.pop();
      if (!worker) {
        this.#growPool();
        return;
      }
      this.#isExclusiveRunActive = next.alone;
      this.#waiters.shift()?.resolveWorker(worker);
    }
  }

  #growPool(): void {
    const { maxWorkers, maxConcurrentStarts } = this.#limits;
    while (
      this.#pendingStarts.size < Math.min(maxWorkers - this.#workers.size, maxConcurrentStarts, this.#waiters.length)
    ) {
      const pendingStart: Promise<void> = this.#addWorker().then(() => {
        this.#pendingStarts.delete(pendingStart);
        this.#dispatchWaiters();
      });
      this.#pendingStarts.add(pendingStart);
    }
  }

  async #addWorker(): Promise<void> {
    try {
      const worker = new GraderWorker(await this.#launchProcess(buildWorkerCommand()));
      this.#workers.add(worker);
      this.#idleWorkers.push(worker);
      // Close it now: another pending start may be waiting for the capacity that it holds.
      if (this.#closed) await worker.close();
    } catch (error) {
      // Continue with the existing workers, if there are any.
      if (this.#workers.size > 0) this.#limits.maxWorkers = this.#workers.size;
      else for (const { rejectRequest } of this.#waiters.splice(0)) rejectRequest(error);
    }
  }
}

import PQueue from "p-queue";
import type { AdmissionQueue } from "../host/admission.ts";
import { HostMonitor } from "../host/host-monitor.ts";
import { type JobPool, TurnQueue } from "./turn-queue.ts";

/** The workers for one kind of job, text or sandbox. */
export interface WorkerPool extends JobPool {
  workerQueue: PQueue;
}

/** What the runs that one command executes concurrently share of the machine. A single run has a group of its own. */
export class RunGroup implements Disposable {
  readonly monitor = new HostMonitor();
  readonly turns: TurnQueue;
  /** By backend name. */
  readonly admissionQueues = new Map<string, Promise<AdmissionQueue>>();
  /** The attempts that may have a sandbox, and so may free disk space when they end. */
  runningAttemptCount = 0;
  readonly #pools = new Map<string, WorkerPool>();

  /** With `isPaused`, no job starts before `turns.resumeTurns()`. */
  constructor({ isPaused = false } = {}) {
    this.turns = new TurnQueue(isPaused);
  }

  /** Returns the pool for `interaction`, which has the highest limits of the runs that have joined it. */
  joinPool(interaction: string, workers: number, maxActiveJobs: number): WorkerPool {
    const pool = this.#pools.getOrInsertComputed(interaction, () => ({
      capacity: 0,
      activeCount: 0,
      workerQueue: new PQueue({ concurrency: workers }),
    }));
    pool.capacity = Math.max(pool.capacity, maxActiveJobs);
    pool.workerQueue.concurrency = Math.max(pool.workerQueue.concurrency, workers);
    return pool;
  }

  [Symbol.dispose](): void {
    this.monitor[Symbol.dispose]();
  }
}

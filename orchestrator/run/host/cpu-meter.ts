import { getPriority, setPriority } from "node:os";
import { type CpuTimes, readCpuTimes } from "../../sandbox/usage/linux-counters.ts";
import type { UsageProbe } from "../../sandbox/usage/usage-probe.ts";

/** Most operations are shorter, and cause no sample. */
const LONG_OPERATION_MS = 100;
/** The kernel divides a thread's scheduling weight by this for each nice level. */
const NICE_WEIGHT_RATIO = 1.25;
const MAX_NICE = 19;
/** A sandbox that loses this fraction of its time is starved. */
export const STARVED_FRACTION = 0.25;

/**
 * Returns the part of `intervalMs` that a sandbox lost because others had the CPU. It is entitled to `cores`, so its
 * threads' waiting for each other, or for its own quota, is no loss. Neither is the time in which they sleep.
 */
export function computeLostMs({ runMs, waitMs }: CpuTimes, intervalMs: number, cores: number): number {
  const runnableMs = runMs + waitMs;
  const entitledMs = Math.min(runnableMs, cores * intervalMs);
  return entitledMs > 0 ? Math.max(0, 1 - runMs / entitledMs) * Math.min(runnableMs, intervalMs) : 0;
}

/** Measures how much time one sandbox loses to CPU contention. */
export class CpuMeter {
  lostMs = 0;
  /** Whether it was starved in the last interval of a running operation. */
  isStarved = false;
  readonly #probe: UsageProbe;
  readonly #cores: number;
  readonly #operations = new Set<{ startTime: number }>();
  #lastSample?: { time: number; threads: Map<number, CpuTimes> };
  #busyThreadIds: number[] = [];
  /** The average number of runnable threads in the last interval. */
  #load = 0;
  #isSampling = false;

  constructor(probe: UsageProbe, cores: number) {
    this.#probe = probe;
    this.#cores = cores;
  }

  /** Returns the function that ends the operation. */
  beginOperation(): () => void {
    const operation = { startTime: performance.now() };
    // A loss before this operation must not be attributed to it.
    if (this.#operations.size === 0) this.#lastSample = undefined;
    this.#operations.add(operation);
    return () => {
      this.#operations.delete(operation);
      this.isStarved &&= this.#operations.size > 0;
    };
  }

  hasLongOperation(): boolean {
    return this.#operations.values().some(({ startTime }) => performance.now() - startTime >= LONG_OPERATION_MS);
  }

  async takeSample(): Promise<void> {
    if (this.#isSampling) return;
    this.#isSampling = true;
    const threads = new Map<number, CpuTimes>();
    for (const threadId of await this.#probe.listThreads()) {
      const times = readCpuTimes(threadId);
      if (times) threads.set(threadId, times);
    }
    this.#isSampling = false;
    const time = performance.now();
    if (this.#lastSample) this.#recordInterval(this.#lastSample.threads, threads, time - this.#lastSample.time);
    this.#lastSample = { time, threads };
  }

  /** Without a cgroup, lowers the priority of the busy threads until together they weigh as much as `cores` threads. */
  limitCpuShare(): void {
    if (this.#probe.hasCpuCgroup || this.#load < 2 * this.#cores) return;
    const levels = Math.round(Math.log(this.#load / this.#cores) / Math.log(NICE_WEIGHT_RATIO));
    const nice = Math.min(MAX_NICE, getPriority() + levels);
    for (const threadId of this.#busyThreadIds.splice(0)) {
      try {
        if (getPriority(threadId) < nice) setPriority(threadId, nice);
      } catch {
        // The thread has exited.
      }
    }
  }

  #recordInterval(before: Map<number, CpuTimes>, after: Map<number, CpuTimes>, intervalMs: number): void {
    const total = { runMs: 0, waitMs: 0 };
    // The kernel reports a wait when it ends, so it can be longer than the interval.
    let longestWaitMs = 0;
    this.#busyThreadIds = [];
    for (const [threadId, times] of after) {
      const runMs = Math.max(0, times.runMs - (before.get(threadId)?.runMs ?? 0));
      const waitMs = Math.max(0, times.waitMs - (before.get(threadId)?.waitMs ?? 0));
      longestWaitMs = Math.max(longestWaitMs, waitMs);
      total.runMs += runMs;
      total.waitMs += waitMs;
      if (runMs + waitMs > intervalMs / 2) this.#busyThreadIds.push(threadId);
    }
    const lostMs = computeLostMs(total, Math.max(intervalMs, longestWaitMs), this.#cores);
    this.#load = (total.runMs + total.waitMs) / intervalMs;
    this.lostMs += lostMs;
    this.isStarved = this.#operations.size > 0 && lostMs >= STARVED_FRACTION * intervalMs;
  }
}

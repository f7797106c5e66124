import { statfsSync } from "node:fs";
import type { CpuMeter } from "./cpu-meter.ts";

const SAMPLE_INTERVAL_MS = 50;
/** A longer gap between two samples, in which this process did not run, is a suspension. */
const MIN_SUSPENSION_MS = 2000;
const MIN_CPU_SAMPLE_INTERVAL_MS = 200;
/** The largest fraction of one core that sampling the sandboxes' threads may take. */
const MAX_CPU_SAMPLE_COST = 0.01;
/** With less free space a write may fail before the next sample. A disk that starts with little gets a lower bound. */
const FULL_DISK_BYTES = 64 * 2 ** 20;
const MIN_FULL_DISK_BYTES = 2 ** 20;

function getThreadCpuMs(): number {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}

/** A disk without free inodes has no usable space. Returns `undefined` if `directory` cannot be read. */
function readFreeBytes(directory: string): number | undefined {
  try {
    const { bavail, bsize, files, ffree } = statfsSync(directory);
    return files > 0 && ffree === 0 ? 0 : bavail * bsize;
  } catch {
    return undefined;
  }
}

/** Samples the machine during a run: its suspensions, the engine's disk, and the CPU time that sandboxes get. */
export class HostMonitor implements Disposable {
  readonly cpuMeters = new Set<CpuMeter>();
  /** Called at each sample at which the engine's disk is full. */
  readonly diskFullListeners = new Set<() => void>();
  readonly #timer = setInterval(() => this.#takeSample(), SAMPLE_INTERVAL_MS).unref();
  #disk?: { directory: string; fullBytes: number };
  #suspendedMs = 0;
  /** The wall clock, because the monotonic clock stops while the machine sleeps. */
  #lastSample = { time: Date.now(), cpuMs: getThreadCpuMs() };
  #nextCpuSampleTime = 0;

  watchDisk(directory: string): void {
    const fullBytes = Math.min(FULL_DISK_BYTES, (readFreeBytes(directory) ?? 0) / 4);
    this.#disk = { directory, fullBytes: Math.max(MIN_FULL_DISK_BYTES, fullBytes) };
  }

  /** Returns the engine's data directory if its disk is full now. */
  findFullDisk(): string | undefined {
    if (!this.#disk) return undefined;
    const { directory, fullBytes } = this.#disk;
    return (readFreeBytes(directory) ?? fullBytes) < fullBytes ? directory : undefined;
  }

  /** The total time for which this process or the machine was stopped, including a suspension that has just ended. */
  getSuspendedMs(): number {
    const time = Date.now();
    if (time - this.#lastSample.time < SAMPLE_INTERVAL_MS && time >= this.#lastSample.time) return this.#suspendedMs;
    const cpuMs = getThreadCpuMs();
    const gapMs = time - this.#lastSample.time - (cpuMs - this.#lastSample.cpuMs);
    if (gapMs >= MIN_SUSPENSION_MS) this.#suspendedMs += gapMs;
    this.#lastSample = { time, cpuMs };
    return this.#suspendedMs;
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }

  #takeSample(): void {
    this.getSuspendedMs();
    if (this.findFullDisk()) for (const listener of this.diskFullListeners) listener();
    if (performance.now() >= this.#nextCpuSampleTime) this.#sampleCpuMeters();
  }

  /** Only sandboxes with a long operation are sampled, unless one of them is starved: then any may be the cause. */
  #sampleCpuMeters(): void {
    const meters = [...this.cpuMeters];
    const isContended = meters.some(({ isStarved }) => isStarved);
    const dueMeters = isContended ? meters : meters.filter((meter) => meter.hasLongOperation());
    if (dueMeters.length === 0) return;
    const startCpuMs = getThreadCpuMs();
    for (const meter of dueMeters) void meter.takeSample();
    for (const meter of dueMeters)
      if (meters.some((other) => other !== meter && other.isStarved)) meter.limitCpuShare();
    this.#nextCpuSampleTime = Number.POSITIVE_INFINITY;
    // A sample ends in microtasks, unless it has to ask the engine first.
    setImmediate(() => {
      const intervalMs = (getThreadCpuMs() - startCpuMs) / MAX_CPU_SAMPLE_COST;
      this.#nextCpuSampleTime = performance.now() + Math.max(MIN_CPU_SAMPLE_INTERVAL_MS, intervalMs);
    });
  }
}

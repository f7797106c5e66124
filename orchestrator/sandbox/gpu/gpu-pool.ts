import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { type MachineLock, tryAcquireMachineLock } from "./gpu-locks.ts";
import type { GpuAccess } from "./gpus.ts";

const POLL_MS = 100;
/** How long a run refrains from reacquiring a contended queue lock. */
const YIELD_PERIOD_MS = 3 * POLL_MS;
/** Floating-point tolerance, so that ten shares of 0.1 fit on one GPU. */
const SHARE_EPSILON = 1e-9;

export interface GpuDevice {
  /** The index reported by nvidia-smi. */
  index: number;
  /** For example `NVIDIA H100 80GB HBM3`; `null` if nvidia-smi is unavailable. */
  model: string | null;
  /** The lock name, identical for all runs on this machine. */
  key: string;
}

export interface GpuRequirement {
  count: number;
  /** The fraction of each GPU: 1 unless the user enabled sharing. */
  share: number;
  /** Restricts the lease to these GPUs. Default: all. */
  eligibleGpus?: GpuDevice[];
}

export interface GpuLease extends Disposable {
  /** Stored in the record. A cluster does not report which GPUs it assigned. */
  metadata: { count: number; share: number; cards?: number[]; models?: (string | null)[]; waited_seconds: number };
  /** Returns the configuration that passes the leased GPUs into a sandbox. */
  getAccess(): Promise<GpuAccess>;
}

/** The GPUs available to a run. */
export interface GpuPool {
  readonly gpus: GpuDevice[];
  /** Waits until the GPUs are available; requests are served in FIFO order. Throws `signal.reason` on abort. */
  lease(requirement: GpuRequirement, signal: AbortSignal): Promise<GpuLease>;
}

/** Returns a pool that delegates GPU allocation to the cluster's scheduler. */
export function createClusterPool(gpus: GpuDevice[]): GpuPool {
  return {
    gpus,
    lease: async ({ count, share }) => ({
      metadata: { count, share, waited_seconds: 0 },
      getAccess: async () => ({ via: "scheduler", count }),
      [Symbol.dispose]: () => {},
    }),
  };
}

/**
 * A pool of local GPUs. A run holds a GPU's lock while any of its instances uses that GPU, so runs never share one.
 * Only the holder of a GPU's queue lock may acquire it next, which prevents starvation. A multi-GPU lease acquires
 * queue locks in index order, which prevents deadlock.
 */
export class MachinePool implements GpuPool {
  readonly gpus: GpuDevice[];
  readonly #resolveAccess: (indexes: number[]) => Promise<GpuAccess>;
  readonly #notify: (message: string) => void;
  readonly #requestQueue = new PQueue({ concurrency: 1 });
  readonly #heldLocks = new Map<GpuDevice, { lock: MachineLock; shares: number[] }>();
  readonly #yieldedAt = new Map<GpuDevice, number>();
  #contentionReported = false;

  constructor(
    gpus: GpuDevice[],
    resolveAccess: (indexes: number[]) => Promise<GpuAccess>,
    notify: (message: string) => void,
  ) {
    this.gpus = gpus.toSorted((a, b) => a.index - b.index);
    this.#resolveAccess = resolveAccess;
    this.#notify = notify;
  }

  async lease(requirement: GpuRequirement, signal: AbortSignal): Promise<GpuLease> {
    const requestedAt = performance.now();
    const { count, share } = requirement;
    const gpus = await this.#requestQueue.add(() => this.#acquireGpus(requirement, signal));
    const indexes = gpus.map(({ index }) => index);
    const waited_seconds = Math.round(performance.now() - requestedAt) / 1000;
    return {
      metadata: { count, share, cards: indexes, models: gpus.map(({ model }) => model), waited_seconds },
      getAccess: () => this.#resolveAccess(indexes),
      [Symbol.dispose]: () => this.#releaseShares(gpus.splice(0), share),
    };
  }

  async #acquireGpus(
    { count, share, eligibleGpus = this.gpus }: GpuRequirement,
    signal: AbortSignal,
  ): Promise<GpuDevice[]> {
    const candidates = this.gpus.filter((gpu) => eligibleGpus.includes(gpu));
    if (candidates.length < count)
      throw new RangeError(`Cannot lease ${count} GPUs from a pool of ${candidates.length}.`);
    const queueLocks = new Map<GpuDevice, MachineLock>();
    const acquired: GpuDevice[] = [];
    try {
      for (let pollCount = 0; ; pollCount++) {
        signal.throwIfAborted();
        for (const gpu of candidates) {
          const queueLock = queueLocks.get(gpu) ?? (await this.#tryAcquireQueueLock(gpu));
          if (queueLock) queueLocks.set(gpu, queueLock);
          else if (count > 1) break;
        }
        const available = [...queueLocks.keys()].filter((gpu) => !acquired.includes(gpu));
        for (const gpu of available.sort(
          (a, b) => this.#getUsedShare(a) - this.#getUsedShare(b) || a.index - b.index,
        )) {
          if (await this.#tryAcquireShare(gpu, share)) acquired.push(gpu);
          if (acquired.length === count) return acquired.sort((a, b) => a.index - b.index);
        }
        if (pollCount * POLL_MS > YIELD_PERIOD_MS) this.#reportContention(candidates);
        await sleep(POLL_MS);
      }
    } catch (error) {
      this.#releaseShares(acquired, share);
      throw error;
    } finally {
      for (const [gpu, queueLock] of queueLocks) {
        if (queueLock.contended) this.#yieldedAt.set(gpu, performance.now());
        queueLock[Symbol.dispose]();
      }
    }
  }

  async #tryAcquireQueueLock(gpu: GpuDevice): Promise<MachineLock | undefined> {
    const yielding = performance.now() - (this.#yieldedAt.get(gpu) ?? Number.NEGATIVE_INFINITY) < YIELD_PERIOD_MS;
    return yielding ? undefined : tryAcquireMachineLock(`turn of ${gpu.key}`);
  }

  #getUsedShare(gpu: GpuDevice): number {
    return this.#heldLocks.get(gpu)?.shares.reduce((sum, share) => sum + share, 0) ?? 0;
  }

  async #tryAcquireShare(gpu: GpuDevice, share: number): Promise<boolean> {
    if (this.#getUsedShare(gpu) + share > 1 + SHARE_EPSILON) return false;
    const { shares = [], lock = await tryAcquireMachineLock(gpu.key) } = this.#heldLocks.get(gpu) ?? {};
    if (lock) this.#heldLocks.set(gpu, { lock, shares: [...shares, share] });
    return lock !== undefined;
  }

  #releaseShares(gpus: GpuDevice[], share: number): void {
    for (const gpu of gpus) {
      const held = this.#heldLocks.get(gpu);
      held?.shares.splice(held.shares.indexOf(share), 1);
      if (held?.shares.length !== 0) continue;
      held.lock[Symbol.dispose]();
      this.#heldLocks.delete(gpu);
    }
  }

  #reportContention(gpus: GpuDevice[]): void {
    const contendedIndexes = gpus.filter((gpu) => !this.#heldLocks.has(gpu)).map(({ index }) => index);
    if (this.#contentionReported || contendedIndexes.length === 0) return;
    this.#contentionReported = true;
    this.#notify(`Waiting for a GPU: another run on this machine has GPU ${contendedIndexes.join(", ")}.`);
  }
}

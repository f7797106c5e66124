import { availableParallelism, totalmem } from "node:os";
import type { Instance } from "../../benchmarks/benchmark.ts";
import type { EngineCapacity } from "../../sandbox/backend.ts";
import type { SandboxOptions } from "../../sandbox/provisioning/request.ts";
import { GIB } from "../../sandbox/provisioning/spec.ts";

/** The rest is for the kernel, the engine and Proctor. */
const ADMITTED_MEMORY_FRACTION = 0.9;
/** Floating-point tolerance, so that twenty requests for 0.1 cores fit on two. */
const CPU_EPSILON = 1e-9;

export type Resources = Pick<EngineCapacity, "cpus" | "memoryBytes">;

/** The capacity of this machine, or of the cgroup in which Proctor runs. */
export function getLocalCapacity(): Resources {
  return { cpus: availableParallelism(), memoryBytes: Math.min(totalmem(), process.constrainedMemory() || totalmem()) };
}

/**
 * Returns what the largest of an instance's sandboxes asks for; they run one after another. A default limit is a
 * ceiling and no request, so it counts as 0.
 */
export function getRequestedResources(
  { sandbox, auxiliarySandboxes = [] }: Instance,
  options: SandboxOptions,
): Resources {
  const requests = sandbox ? [sandbox, ...auxiliarySandboxes] : [];
  const getLargestTotal = (key: keyof Resources, override?: number): number => {
    const totals = requests.map((request) =>
      (request.composition?.sidecars ?? []).reduce(
        (sum, sidecar) => sum + (sidecar[key] ?? 0),
        override || (request[key] ?? 0),
      ),
    );
    return Math.max(0, ...totals);
  };
  return {
    cpus: getLargestTotal("cpus"),
    memoryBytes: getLargestTotal("memoryBytes", options.memory && options.memory * GIB),
  };
}

/** Admits requests in FIFO order while their sum fits the capacity. One that exceeds it is admitted alone. */
export class AdmissionQueue {
  readonly #capacity: Resources;
  readonly #onFirstWait: () => void;
  readonly #admitted = new Set<Resources>();
  readonly #waiters: { request: Resources; onAdmitted(): void }[] = [];
  #hasWaited = false;

  constructor(capacity: Resources, onFirstWait: () => void) {
    this.#capacity = capacity;
    this.#onFirstWait = onFirstWait;
  }

  async acquireResources({ cpus, memoryBytes }: Resources): Promise<Disposable> {
    const request = { cpus, memoryBytes };
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#waiters.push({ request, onAdmitted: resolve });
    this.#admitWaiters();
    if (this.#waiters.length > 0 && !this.#hasWaited) {
      this.#hasWaited = true;
      this.#onFirstWait();
    }
    await promise;
    return {
      [Symbol.dispose]: () => {
        this.#admitted.delete(request);
        this.#admitWaiters();
      },
    };
  }

  #admitWaiters(): void {
    for (let [next] = this.#waiters; next && this.#hasCapacity(next.request); [next] = this.#waiters) {
      this.#admitted.add(next.request);
      this.#waiters.shift()?.onAdmitted();
    }
  }

  #hasCapacity(request: Resources): boolean {
    const sumRequests = (name: keyof Resources): number =>
      this.#admitted.values().reduce((sum, admitted) => sum + admitted[name], request[name]);
    return (
      this.#admitted.size === 0 ||
      (sumRequests("cpus") <= this.#capacity.cpus + CPU_EPSILON &&
        sumRequests("memoryBytes") <= this.#capacity.memoryBytes * ADMITTED_MEMORY_FRACTION)
    );
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { HaltError } from "../platform/errors.ts";
import type { Disturbance, RunRecord } from "../trajectory/record.ts";
import { type AttemptContext, type AttemptResources, attemptJob } from "./attempt.ts";
import type { Concurrency } from "./concurrency.ts";
import type { WorkerPool } from "./group/run-group.ts";
import { AttemptWatch } from "./host/attempt-watch.ts";
import type { HostMonitor } from "./host/host-monitor.ts";
import { createJobAdmitter, type JobAdmitter } from "./host/job-admitter.ts";
import { DisturbanceMarker, type Rerun } from "./host/rerun.ts";
import type { Job } from "./job.ts";

const DISK_POLL_INTERVAL_MS = 200;
/** How long a full disk is polled while no sandbox of this run could free it. */
const MAX_IDLE_DISK_POLLS = 50;

export interface AttemptOutcome {
  record: RunRecord;
  halt?: HaltError;
  disturbances: Disturbance[];
}

/** Waits for a free slot in `queue`, and returns the function that frees it. That may be called more than once. */
function acquireSlot(queue: PQueue): Promise<() => void> {
  return new Promise((onAcquired) => void queue.add(() => new Promise<void>(onAcquired)));
}

/** Runs attempts within the limits on workers, GPUs, CPU, memory and disk, and watches the host during each. */
export class AttemptRunner {
  /** The first error that stops the run. */
  fatalError: unknown;
  readonly #context: AttemptContext;
  readonly #concurrency: Required<Concurrency>;
  readonly #monitor: HostMonitor;
  readonly #pool: WorkerPool;
  readonly #workerQueue: PQueue;
  readonly #haltController = new AbortController();
  readonly #stopSignal: AbortSignal;
  #admitJob?: JobAdmitter;

  constructor(concurrency: Required<Concurrency>, pool: WorkerPool, context: AttemptContext) {
    this.#monitor = concurrency.group.monitor;
    this.#pool = pool;
    this.#context = { ...context, getSuspendedMs: () => this.#monitor.getSuspendedMs() };
    this.#concurrency = concurrency;
    this.#workerQueue = new PQueue({ concurrency: concurrency.workers });
    this.#stopSignal = AbortSignal.any([context.signal, this.#haltController.signal]);
  }

  get isStopped(): boolean {
    return this.#stopSignal.aborted;
  }

  stopRun(error: unknown): void {
    this.fatalError ??= error;
    this.#haltController.abort();
  }

  /**
   * Calls `onOutcome` unless the run stops first. The sandbox starts before a worker is free, and is destroyed after the
   * worker is released. Never throws: an error stops the run.
   */
  async runAttempt(job: Job, rerun: Rerun | undefined, onOutcome: (outcome: AttemptOutcome) => Promise<void>) {
    try {
      if (job.instance.sandbox) await this.#waitForDiskSpace();
      // No GPU, worker or memory is held during a pull or build.
      using _images = await this.#context.runtime.provisioner?.prefetcher.holdImages(
        job.instance.key,
        this.#stopSignal,
      );
      using lease = await this.#context.runtime.provisioner?.leaseGpus(job.instance.key, this.#stopSignal);
      await using cleanup = new AsyncDisposableStack();
      const { group } = this.#concurrency;
      group.runningAttemptCount++;
      cleanup.defer(() => void group.runningAttemptCount--);
      const watch = cleanup.use(this.#createWatch(job, rerun));
      const request = job.instance.sandbox;
      const sandbox =
        request && this.#context.runtime.openSandbox(request, lease).then((opened) => watch.watchSandbox(opened));
      // The attempt reports a failure to start.
      const startedSandbox = sandbox?.catch(() => undefined);
      cleanup.defer(async () => (await startedSandbox)?.close());
      const releaseWorker = await this.#acquireWorker();
      cleanup.defer(releaseWorker);
      if (request) cleanup.use(await this.#acquireResources(job));
      if (this.isStopped) return;
      const resources = { sandbox, lease, releaseWorker, watch, earlierRecord: rerun?.earlierRecord };
      // The run must stop before the worker is released.
      await this.#attemptJob(job, { ...resources, isDisturbed: rerun !== undefined }, watch)
        .then(onOutcome)
        .catch((error) => this.stopRun(error));
    } catch (error) {
      this.stopRun(error);
    }
  }

  /** The run's own limit applies only if the pool, which other runs may share, has a higher one. */
  async #acquireWorker(): Promise<() => void> {
    const { workerQueue } = this.#pool;
    const releaseOwn =
      this.#concurrency.workers < workerQueue.concurrency ? await acquireSlot(this.#workerQueue) : undefined;
    const releaseShared = await acquireSlot(workerQueue);
    return () => {
      releaseShared();
      releaseOwn?.();
    };
  }

  async #attemptJob(job: Job, resources: AttemptResources, watch: AttemptWatch): Promise<AttemptOutcome> {
    const { limits, onUpdate } = this.#context;
    if (!resources.isDisturbed) onUpdate({ type: "started", job });
    const { record, halt } = await attemptJob(job, resources, this.#context);
    const agentTimeoutMs = limits.agentTimeoutMs ?? job.instance.agentTimeoutMs ?? Number.POSITIVE_INFINITY;
    return { record, halt, disturbances: await watch.findDisturbances(record, agentTimeoutMs) };
  }

  #createWatch(job: Job, rerun: Rerun | undefined): AttemptWatch {
    const watch = new AttemptWatch(this.#monitor, (causes) => {
      if (job.instance.sandbox && !rerun) new DisturbanceMarker(this.#context.directory.path, job).writeCauses(causes);
    });
    if (job.instance.sandbox) watch.watchDisk();
    return watch;
  }

  #acquireResources(job: Job): Promise<Disposable | undefined> | undefined {
    const { runtime, notify } = this.#context;
    const { sandboxOptions, group } = this.#concurrency;
    this.#admitJob ??= runtime.provisioner && createJobAdmitter(runtime.provisioner, sandboxOptions, group, notify);
    return this.#admitJob?.(job);
  }

  /** Throws `HaltError` if the engine's disk stays full although no other job is running. */
  async #waitForDiskSpace(): Promise<void> {
    for (
      let idlePollCount = 0;
      ;
      idlePollCount = this.#concurrency.group.runningAttemptCount > 0 ? 0 : idlePollCount + 1
    ) {
      const directory = this.#monitor.findFullDisk();
      if (!directory) return;
      if (idlePollCount >= MAX_IDLE_DISK_POLLS)
        throw new HaltError(`The engine's disk is full (${directory}). Free some space on it.`, "service");
      await sleep(DISK_POLL_INTERVAL_MS, undefined, { signal: this.#stopSignal });
    }
  }
}

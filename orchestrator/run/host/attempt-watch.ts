import type { Sandbox } from "../../sandbox/sandbox.ts";
import type { OperationResult, SandboxObserver } from "../../sandbox/usage/usage-probe.ts";
import type { Disturbance, RunRecord } from "../../trajectory/record.ts";
import { CpuMeter, STARVED_FRACTION } from "./cpu-meter.ts";
import type { HostMonitor } from "./host-monitor.ts";
import { KillDetector } from "./kill-detector.ts";

/** A shorter loss is within the error of the sampling. */
const MIN_LOST_MS = 300;
/** A command that loses this much may have missed a deadline that Proctor does not know of. */
const SEVERE_STARVATION = { fraction: 0.9, lostMs: 2000 };
/** The exit code of timeout(1), and the messages of test frameworks. */
const TIMEOUT_EXIT_CODE = 124;
const TIMEOUT_PATTERN = /timed out|Timeout(Error|Expired| >)/;
/** It reveals a full disk that is on another machine, or that was freed between two samples. */
const DISK_FULL_PATTERN = /no space left on device|disk is full/i;

/** What the host did during one operation. */
interface OperationDelay {
  durationMs: number;
  lostMs: number;
  isSuspended: boolean;
}

function isStarved(lostMs: number, durationMs: number): boolean {
  return lostMs >= Math.max(MIN_LOST_MS, STARVED_FRACTION * durationMs);
}

/**
 * Decides whether the host may have changed the result of one attempt. A memory kill or a full disk always counts. CPU
 * starvation and suspension only cost time, so they count where a time limit was reached. A program that was killed
 * counts if the attempt did not pass.
 */
export class AttemptWatch implements Disposable {
  readonly #monitor: HostMonitor;
  readonly #onDisturbed: (disturbances: Disturbance[]) => void;
  readonly #disturbances = new Set<Disturbance>();
  readonly #sandboxes: Sandbox[] = [];
  readonly #cpuMeters: CpuMeter[] = [];
  readonly #killDetectors: KillDetector[] = [];
  readonly #initialSuspendedMs: number;
  readonly #reportFullDisk = (): void => this.#addDisturbance("disk_full");
  #isSeverelyStarved = false;

  /** `onDisturbed` is called at once for each new disturbance, with all those so far. */
  constructor(monitor: HostMonitor, onDisturbed: (disturbances: Disturbance[]) => void) {
    this.#monitor = monitor;
    this.#onDisturbed = onDisturbed;
    this.#initialSuspendedMs = monitor.getSuspendedMs();
  }

  /** Call it before a sandbox starts, because a full disk can prevent that. */
  watchDisk(): void {
    this.#monitor.diskFullListeners.add(this.#reportFullDisk);
  }

  watchSandbox(sandbox: Sandbox): Sandbox {
    sandbox.observer ??= this.#createObserver(sandbox);
    return sandbox;
  }

  /** Call it when the attempt has ended with `record`. `agentTimeoutMs` is its agent's time limit. */
  async findDisturbances(record: RunRecord, agentTimeoutMs: number): Promise<Disturbance[]> {
    await Promise.all(this.#sandboxes.map(({ observer }) => observer?.finishObservation()));
    // What the host does from now on cannot change the record.
    this[Symbol.dispose]();
    const isError = record.status === "error";
    const isAtTimeLimit = record.stop_reason === "time_limit";
    const isSuspended = this.#monitor.getSuspendedMs() > this.#initialSuspendedMs;
    // Timeouts of the engine and of the grader end as errors, and that for a remote agent's message as `silent`.
    if (isSuspended && (isError || isAtTimeLimit || record.stop_reason === "silent"))
      this.#addDisturbance("suspension");
    const lostMs = this.#cpuMeters.reduce((sum, meter) => sum + meter.lostMs, 0);
    const hasFailed = isError || "failure_cause" in record;
    if ((isAtTimeLimit && isStarved(lostMs, agentTimeoutMs)) || (hasFailed && this.#isSeverelyStarved))
      this.#addDisturbance("cpu_starvation");
    if (this.#disturbances.size === 0 && this.#mayHaveFailedByKill(record)) this.#addDisturbance("process_kill");
    return [...this.#disturbances];
  }

  [Symbol.dispose](): void {
    this.#monitor.diskFullListeners.delete(this.#reportFullDisk);
    for (const meter of this.#cpuMeters) this.#monitor.cpuMeters.delete(meter);
  }

  #addDisturbance(disturbance: Disturbance): void {
    if (this.#disturbances.has(disturbance)) return;
    this.#disturbances.add(disturbance);
    this.#onDisturbed([...this.#disturbances]);
  }

  /** An agent whose actions cannot be replayed would get a second try at each failure, which would inflate its score. */
  #mayHaveFailedByKill(record: RunRecord): boolean {
    if (record.status !== "scored" || record.replayable === false || record.stop_reason === "sandbox_lost")
      return false;
    const isFailedOrDoubtful = "failure_cause" in record || "score_warning" in record;
    return isFailedOrDoubtful && this.#killDetectors.some(({ hasKilledProgram }) => hasKilledProgram);
  }

  #checkTimeout({ durationMs, lostMs, isSuspended }: OperationDelay): void {
    if (isSuspended) this.#addDisturbance("suspension");
    else if (isStarved(lostMs, durationMs)) this.#addDisturbance("cpu_starvation");
  }

  #checkOperation(delay: OperationDelay, { output = "", exitCode, timedOut }: OperationResult): void {
    const { durationMs, lostMs, isSuspended } = delay;
    const isDelayed = isSuspended || isStarved(lostMs, durationMs);
    if (isDelayed && (timedOut || exitCode === TIMEOUT_EXIT_CODE || TIMEOUT_PATTERN.test(output)))
      this.#checkTimeout(delay);
    if (lostMs >= Math.max(SEVERE_STARVATION.lostMs, SEVERE_STARVATION.fraction * durationMs))
      this.#isSeverelyStarved = true;
  }

  #createObserver(sandbox: Sandbox): SandboxObserver {
    const monitor = this.#monitor;
    const probe = sandbox.usageProbe;
    const meter = probe && new CpuMeter(probe, sandbox.spec.cpus ?? 1);
    const killDetector = new KillDetector();
    this.#sandboxes.push(sandbox);
    this.#killDetectors.push(killDetector);
    if (meter) {
      this.#cpuMeters.push(meter);
      monitor.cpuMeters.add(meter);
    }
    const checkMemory = async (): Promise<void> => {
      if (meter) monitor.cpuMeters.delete(meter);
      if (await probe?.hasHostMemoryKill()) this.#addDisturbance("memory_kill");
    };
    const delays: OperationDelay[] = [];
    let memoryCheck: Promise<void> | undefined;
    return {
      beginOperation: (agentCommand) => {
        const start = { time: performance.now(), lostMs: meter?.lostMs ?? 0, suspendedMs: monitor.getSuspendedMs() };
        const endMetering = meter?.beginOperation();
        return (result = {}) => {
          endMetering?.();
          const delay = {
            durationMs: performance.now() - start.time,
            lostMs: (meter?.lostMs ?? 0) - start.lostMs,
            isSuspended: monitor.getSuspendedMs() > start.suspendedMs,
          };
          if (delay.durationMs >= MIN_LOST_MS) delays.push(delay);
          this.#checkOperation(delay, result);
          killDetector.checkResult(result, agentCommand);
          if (DISK_FULL_PATTERN.test(result.output ?? "")) this.#reportFullDisk();
        };
      },
      reportTimeout: (timeoutMs) => {
        const delay = delays.findLast(({ durationMs }) => durationMs >= timeoutMs);
        if (delay) this.#checkTimeout(delay);
      },
      reportResult: (result) => killDetector.checkResult(result),
      finishObservation: () => (memoryCheck ??= checkMemory()),
    };
  }
}

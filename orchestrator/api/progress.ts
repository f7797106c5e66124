import { createReportedCost, formatReportedCost } from "../model/cost/format-cost.ts";
import { formatDuration } from "../report/format/numbers.ts";
import type { RunUpdate } from "../run/job.ts";
import type { RunRecord } from "../trajectory/record.ts";
import type { Context } from "./context.ts";

const STATUS_INTERVAL_MS = 250;
/** Text tasks are scored by the thousand, so a log gets only their errors, and the status at this interval. */
const LOG_INTERVAL_MS = 5000;
const MAX_ERROR_LENGTH = 200;

function describeRecord({ key, sample, error, metrics, stop_reason, verified_reason }: RunRecord): string {
  const name = sample > 0 ? `${key} #${sample}` : key;
  if (error !== null) return `${name}: error: ${error.split("\n")[0]?.slice(0, MAX_ERROR_LENGTH)}`;
  const scores = Object.entries(metrics).flatMap(([metric, value]) =>
    metric === "accumulated_cost" ? [] : `${metric} ${value ?? "unknown"}`,
  );
  const notes = [stop_reason !== "finished" && stop_reason, metrics.verified !== 1 && verified_reason].filter(Boolean);
  return `${name}: ${scores.join(", ")}${notes.length > 0 ? ` (${notes.join("; ")})` : ""}`;
}

/** Sends a line for each result to `host.notify`, and the run's status to `onStatus` or else along with those lines. */
export class ProgressReporter implements Disposable {
  readonly #context: Context;
  readonly #isCumulative: boolean;
  #statusTimer?: NodeJS.Timeout;
  #startTime = 0;
  #lastLogTime = 0;
  #totalCount = 0;
  #resumedCount = 0;
  #finishedCount = 0;
  #runningCount = 0;
  #errorCount = 0;
  #cost: number | null = 0;
  #hasLostRequests = false;

  /** With `isCumulative`, the status covers all runs that report to it, and otherwise the latest. */
  constructor(context: Context, { isCumulative = false } = {}) {
    this.#isCumulative = isCumulative;
    this.#context = context;
  }

  /** `runName` prefixes the line of a result. */
  handleUpdate(update: RunUpdate, runName?: string): void {
    if (update.type === "planned") this.#reportStart(update);
    else if (update.type === "started") this.#runningCount++;
    else if (update.type === "result") this.#reportResult(update, runName);
    else if (update.type === "cost") {
      this.#cost = this.#cost === null || update.cost === null ? null : this.#cost + update.cost;
      this.#hasLostRequests ||= update.isLost === true;
    }
  }

  [Symbol.dispose](): void {
    clearInterval(this.#statusTimer);
    this.#context.onStatus?.("");
  }

  #reportStart({ folder: directory, total, done }: Extract<RunUpdate, { type: "planned" }>): void {
    const { host, onStatus } = this.#context;
    if (!this.#isCumulative) this.#totalCount = this.#resumedCount = this.#finishedCount = this.#errorCount = 0;
    this.#totalCount += total;
    this.#resumedCount += done;
    if (this.#finishedCount === 0) this.#startTime = performance.now();
    this.#lastLogTime = this.#startTime;
    host.notify(done > 0 ? `Resuming ${directory}: ${total - done} of ${total} to go` : `Run directory: ${directory}`);
    if (onStatus) this.#statusTimer ??= setInterval(() => onStatus(this.#formatStatus()), STATUS_INTERVAL_MS);
  }

  #reportResult({ job, record }: Extract<RunUpdate, { type: "result" }>, runName: string | undefined): void {
    const { host, onStatus } = this.#context;
    this.#runningCount--;
    this.#finishedCount++;
    if (record.status === "error") this.#errorCount++;
    if (record.status === "error" || job.instance.sandbox) {
      host.notify(
        `  ${runName ? `${runName}: ` : ""}${describeRecord(record)}${onStatus ? "" : `  [${this.#formatStatus()}]`}`,
      );
    } else if (!onStatus && performance.now() - this.#lastLogTime > LOG_INTERVAL_MS) {
      this.#lastLogTime = performance.now();
      host.notify(`  ${this.#formatStatus()}`);
    }
  }

  #formatStatus(): string {
    const remainingCount = this.#totalCount - this.#resumedCount - this.#finishedCount;
    const secondsPerJob = (performance.now() - this.#startTime) / 1000 / this.#finishedCount;
    const fields = [
      `${this.#totalCount - remainingCount}/${this.#totalCount} done`,
      `${this.#runningCount} running`,
      `${this.#errorCount} errors`,
      `${this.#resumedCount > 0 ? "further " : ""}cost ${formatReportedCost(createReportedCost(this.#cost, this.#hasLostRequests))}`,
      this.#finishedCount > 0 && remainingCount > 0 && `about ${formatDuration(remainingCount * secondsPerJob)} left`,
    ];
    return fields.filter(Boolean).join(", ");
  }
}

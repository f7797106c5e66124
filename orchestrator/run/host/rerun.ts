import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isSystemError } from "../../platform/errors.ts";
import { getJournalPaths } from "../../trajectory/journals.ts";
import { DISTURBANCES, type Disturbance, type RunRecord } from "../../trajectory/record.ts";
import { getJobSampleId, type Job } from "../job.ts";

const DISTURBANCE_DESCRIPTIONS: Record<Disturbance, string> = {
  memory_kill: "a process was killed for lack of memory",
  disk_full: "a disk was full",
  cpu_starvation: "its sandbox was starved of CPU time",
  suspension: "Proctor or the machine was suspended",
  process_kill: "a program was killed, possibly from outside its sandbox",
};

/** A job whose result the host may have changed. */
export interface Rerun {
  job: Job;
  causes: Disturbance[];
  /** The disturbed result of an agent that cannot repeat its actions, because Proctor has no journal of its model. */
  earlierRecord?: RunRecord;
}

export function describeDisturbances(disturbances: Disturbance[]): string {
  if (disturbances.length === 0) return "the host disturbed an earlier attempt";
  return disturbances.map((disturbance) => DISTURBANCE_DESCRIPTIONS[disturbance]).join(", and ");
}

/** Marks a sample's event log as disturbed, so that a later command does not give its observations to the agent. */
export class DisturbanceMarker {
  readonly #path: string;

  constructor(runDirectory: string, job: Job) {
    this.#path = getJournalPaths(runDirectory, getJobSampleId(job)).events.replace(/\.jsonl$/, ".disturbed");
  }

  /** Returns `undefined` if there is no marker. */
  readCauses(): Disturbance[] | undefined {
    if (!existsSync(this.#path)) return undefined;
    const lines = readFileSync(this.#path, "utf8").split("\n");
    return DISTURBANCES.filter((disturbance) => lines.includes(disturbance));
  }

  /** The run directory may be on the disk that is full. The rerun within this command does not need the marker. */
  writeCauses(causes: Disturbance[]): void {
    try {
      writeFileSync(this.#path, `${causes.join("\n")}\n`);
    } catch (error) {
      if (!isSystemError(error)) throw error;
    }
  }

  removeMarker(): void {
    rmSync(this.#path, { force: true });
  }
}

/** Whether the agent of `earlierRecord` was cut short, or saw exit codes that the rerun's `record` does not have. */
export function isAgentAffected({ stop_reason }: RunRecord, record: RunRecord): boolean {
  return stop_reason === "time_limit" || stop_reason === "silent" || Boolean(record.rebuild?.divergences.length);
}

/** Replaces a score that the host may have changed with an error, which a later command retries. */
export function createDisturbedRecord(record: RunRecord, causes: Disturbance[]): RunRecord {
  const { failure_cause, score_warning, history, ...header } = record;
  return {
    ...header,
    status: "error",
    stop_reason: "error",
    error: `The result is no score, because ${describeDisturbances(causes)}. Repeat the command to run it again.`,
    error_code: "host_disturbed",
    metrics: { accumulated_cost: record.metrics.accumulated_cost ?? null },
    history,
  };
}

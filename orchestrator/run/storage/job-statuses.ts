import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { hasCurrentHash, type InstanceVersions, isCurrentRecord } from "../../trajectory/instance-versions.ts";
import { parseLine, readLineBatches } from "../../trajectory/jsonl/lines.ts";
import { OUTPUT_FILE, parseStoredRecord } from "../../trajectory/output-files.ts";
import { formatSampleId, type RunRecord, type StoredRecord } from "../../trajectory/record.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";
import { getJobSampleId, type Job } from "../job.ts";
import type { RunPlan } from "../planning/plan.ts";

export type JobStatus = Pick<StoredRecord, "status" | "stage" | "attempts" | "max_instance_cost">;
export type RescoringPlan = Pick<RunPlan, "model" | "until" | "costController">;

/** The position of a record whose actions answer the instance's current input, but that has no current score. */
interface ReusableRecord extends Pick<JobStatus, "max_instance_cost"> {
  offset: number;
  length: number;
}

/** The state of each sample in a run directory, under the given versions of its instances. */
export class JobStatuses {
  readonly #file: string;
  readonly #versions: InstanceVersions;
  readonly #statuses = new Map<string, JobStatus>();
  readonly #reusableRecords = new Map<string, ReusableRecord>();

  static async read(directory: string, versions: InstanceVersions): Promise<JobStatuses> {
    const statuses = new JobStatuses(join(directory, OUTPUT_FILE), versions);
    if (!existsSync(statuses.#file)) return statuses;
    for await (const lines of readLineBatches(statuses.#file)) {
      for (const line of lines) {
        const value = parseLine(line);
        if (value === undefined) continue;
        statuses.addRecord(parseStoredRecord(value, line.location), { offset: line.offset, length: line.bytes.length });
      }
    }
    return statuses;
  }

  private constructor(file: string, versions: InstanceVersions) {
    this.#file = file;
    this.#versions = versions;
  }

  /** The status of each sample that has a current record. */
  listStatuses(): JobStatus[] {
    return [...this.#statuses.values()];
  }

  /** Whether any record, current or not, holds an agent's complete answer. */
  get hasAnswers(): boolean {
    return this.#reusableRecords.size > 0 || this.#statuses.values().some(({ status }) => status !== "error");
  }

  getStatus(job: Job): JobStatus | undefined {
    return this.#statuses.get(formatSampleId(getJobSampleId(job)));
  }

  addRecord(record: StoredRecord, position?: Pick<ReusableRecord, "offset" | "length">): void {
    const { key, status, stage, attempts, max_instance_cost } = record;
    const sampleId = formatSampleId(record);
    const isCurrent = isCurrentRecord(record, this.#versions);
    if (isCurrent) this.#statuses.set(sampleId, { status, stage, attempts, max_instance_cost });
    const version = this.#versions.instances.get(key);
    if (!version || !hasCurrentHash(record, version, "input_hash")) return;
    // After an infrastructure error in scoring again, the same actions are tried once more.
    if (status === "error" && record.rescored && !toJsonObject(record.rebuild).failure) return;
    const isReusable = record.dataset_changed === true || (status === "scored" && !isCurrent);
    if (isReusable && position) this.#reusableRecords.set(sampleId, { ...position, max_instance_cost });
    else this.#reusableRecords.delete(sampleId);
  }

  /** Whether the job only needs its recorded actions scored again. */
  isRescorable(job: Job, plan: RescoringPlan): boolean {
    return this.#findReusableRecord(job, plan) !== undefined;
  }

  /** Returns the record whose actions the job scores again, if it `isRescorable`. */
  async readReusableRecord(job: Job, plan: RescoringPlan): Promise<RunRecord | undefined> {
    const position = this.#findReusableRecord(job, plan);
    if (!position) return undefined;
    await using file = await open(this.#file);
    const { buffer } = await file.read(Buffer.alloc(position.length), 0, position.length, position.offset);
    return JSON.parse(buffer.toString());
  }

  #findReusableRecord(job: Job, { model, until, costController }: RescoringPlan): ReusableRecord | undefined {
    const record = this.#reusableRecords.get(formatSampleId(getJobSampleId(job)));
    // The oracle and stored answers cost nothing to run again, and the oracle's answer may have changed.
    if (!record || until || job.answer || !(model || job.agent.unmetered)) return undefined;
    // The history of a program does not rebuild its sandbox. It runs again, on its journal.
    if (job.agent.program) return undefined;
    const costLimit = costController?.maxInstanceCost ?? Number.POSITIVE_INFINITY;
    return (record.max_instance_cost ?? costLimit) < costLimit ? undefined : record;
  }
}

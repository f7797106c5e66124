import { createWriteStream, existsSync, mkdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { RequestJournal } from "../../model/cost/request-journal.ts";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import { FileSyncer } from "../../platform/file-syncer.ts";
import { writeAtomically } from "../../platform/files.ts";
import { removeStaleTemporaryFiles } from "../../platform/temporary-files.ts";
import { type ArchiveEntry, saveFiles } from "../../sandbox/files/archive.ts";
import {
  INSTANCE_VERSIONS_FILE,
  type InstanceHashes,
  type InstanceVersions,
} from "../../trajectory/instance-versions.ts";
import { EVENTS_DIRECTORY, getJournalPaths } from "../../trajectory/journals.ts";
import { JsonlWriter } from "../../trajectory/jsonl/jsonl.ts";
import { REQUEST_JOURNAL_FILE, readLostJournals } from "../../trajectory/lost-requests.ts";
import { listDifferences, MANIFEST_FILE, type Manifest } from "../../trajectory/manifest.ts";
import { OUTPUT_FILE } from "../../trajectory/output-files.ts";
import { PLANNED_SAMPLES_FILE } from "../../trajectory/planned-samples.ts";
import type { RunRecord } from "../../trajectory/record.ts";
import { getJobSampleId, type Job } from "../job.ts";
import { assertSameGrader, readResumableManifest, SUMMARY_FILE } from "../planning/resume.ts";
import { EventLog } from "./event-log.ts";
import { type JobStatus, JobStatuses, type RescoringPlan } from "./job-statuses.ts";
import { lockDirectory } from "./lock.ts";
import { type PlanUpdate, savePlan } from "./save-plan.ts";

const TRIALS_DIRECTORY = "trials";

export function createRunDirectory(path: string): void {
  try {
    mkdirSync(path, { recursive: true });
  } catch (error) {
    throw new InputError(`Cannot create the run directory: ${getErrorMessage(error)}. Choose another with --out.`);
  }
}

/** The files of one run, locked by one process at a time. */
export class RunDirectory implements Disposable {
  readonly path: string;
  /** The commit of the running Proctor, which may differ from the one that started the run. */
  readonly commit: string | null;
  /** Syncs the records, the journals and the manifest. */
  readonly syncer = new FileSyncer();
  readonly requests: RequestJournal;
  readonly #lock: Disposable;
  readonly #output: JsonlWriter;
  #manifest: Manifest;
  #manifestWrite: Promise<void> = Promise.resolve();
  #versions?: InstanceVersions;
  #jobStatuses?: JobStatuses;

  /** Creates the directory, or resumes the run in it. Throws `InputError` if that run cannot be resumed. */
  static async openForRun(path: string, update: PlanUpdate, jobs: Job[]): Promise<RunDirectory> {
    const { plan, manifest } = update;
    createRunDirectory(join(path, EVENTS_DIRECTORY));
    const directory = new RunDirectory(path, manifest);
    try {
      const earlier = await readResumableManifest(path, manifest.settings, plan);
      removeStaleTemporaryFiles(path);
      await directory.requests.loadFile(await readLostJournals(path));
      directory.syncer.scheduleSync(path, true);
      const jobStatuses = await JobStatuses.read(path, update.versions.current);
      directory.#versions = update.versions.current;
      directory.#jobStatuses = jobStatuses;
      const statuses = jobStatuses.listStatuses();
      if (statuses.some(({ status }) => status === "scored")) assertSameGrader(path, earlier?.grader, manifest.grader);
      const planned = statuses.length + jobs.filter((job) => !jobStatuses.getStatus(job)).length;
      await savePlan(path, { ...update, earlier }, (updated) => directory.mergeManifest(updated, planned));
      for (const name of [INSTANCE_VERSIONS_FILE, PLANNED_SAMPLES_FILE])
        directory.syncer.scheduleSync(join(path, name), true);
      await writeFile(join(path, OUTPUT_FILE), "", { flag: "a" });
      return directory;
    } catch (error) {
      directory[Symbol.dispose]();
      throw error;
    }
  }

  /** Locks an existing directory for writing files other than records. Reads and modifies nothing else. */
  static lockForReports(path: string, manifest: Manifest): RunDirectory {
    return new RunDirectory(path, manifest);
  }

  private constructor(path: string, manifest: Manifest) {
    this.path = path;
    this.#manifest = manifest;
    this.#lock = lockDirectory(path);
    this.#output = new JsonlWriter(join(path, OUTPUT_FILE), this.syncer);
    this.requests = new RequestJournal(join(path, REQUEST_JOURNAL_FILE), this.syncer);
    this.commit = manifest.proctor.commit;
  }

  get manifest(): Manifest {
    return this.#manifest;
  }

  /** Whether any job is scored or has completed a stage. */
  get hasAnswers(): boolean {
    return this.#jobStatuses?.hasAnswers ?? false;
  }

  getJobStatus(job: Job): JobStatus | undefined {
    return this.#jobStatuses?.getStatus(job);
  }

  /** Returns the hashes of the job's instance, for its record. */
  getInstanceHashes({ instance }: Job): Partial<InstanceHashes> {
    const { input_hash, grading_hash } = this.#versions?.instances.get(instance.key) ?? {};
    return { input_hash, grading_hash };
  }

  /** Whether an edit has ever changed the hashes of the job's instance. */
  isEdited({ instance }: Job): boolean {
    return this.#versions?.instances.get(instance.key)?.original !== undefined;
  }

  /** Returns the outdated record whose actions the job only has to score again, if any. */
  async readReusableRecord(job: Job, plan: RescoringPlan): Promise<RunRecord | undefined> {
    return this.#jobStatuses?.readReusableRecord(job, plan);
  }

  getAttemptCount(job: Job): number {
    return this.getJobStatus(job)?.attempts ?? 0;
  }

  openEventLog(job: Job): EventLog {
    // A resume reads only the events of a job with a sandbox.
    const syncer = job.instance.sandbox && this.syncer;
    return new EventLog(getJournalPaths(this.path, getJobSampleId(job)).events, syncer);
  }

  /** Replaces the files of a job's trial, and returns their directory relative to the run directory. */
  async saveTrial(job: Job, files: ArchiveEntry[]): Promise<string> {
    const name = basename(getJournalPaths(this.path, getJobSampleId(job)).events, ".jsonl");
    // The records from before an edit keep their files.
    const version = this.#versions?.instances.get(job.instance.key);
    const suffix = version?.original ? `.${version.input_hash.slice(0, 8)}${version.grading_hash.slice(0, 8)}` : "";
    const relativePath = `${TRIALS_DIRECTORY}/${name}${suffix}`;
    await saveFiles(join(this.path, relativePath), files);
    return relativePath;
  }

  appendRecord(record: RunRecord): void {
    this.#output.appendValue(record);
    this.#jobStatuses?.addRecord(record);
  }

  /** Merges this command's manifest into the `earlier` one, if any, and saves it. */
  mergeManifest(earlier: Manifest | undefined, planned: number): Promise<void> {
    const { grader, evaluator, images, repositories, shard } = this.#manifest;
    return this.#updateManifest({
      ...earlier,
      grader: grader ?? earlier?.grader,
      evaluator: evaluator ?? earlier?.evaluator,
      images: images && { ...earlier?.images, ...images },
      repositories: { ...earlier?.repositories, ...repositories },
      planned: Math.max(earlier?.planned ?? 0, planned),
      shard,
    });
  }

  /** Marks a shard as finished, unless jobs that an earlier command planned are incomplete. */
  async finishShard(): Promise<void> {
    const { shard, planned } = this.#manifest;
    const done = this.#jobStatuses?.listStatuses().filter(({ status }) => status !== "error").length ?? 0;
    if (shard && done >= planned) await this.#updateManifest({ shard: { ...shard, finished: true } });
  }

  saveImagePin(name: string, id: string): Promise<void> {
    return this.#updateManifest({ images: { ...this.#manifest.images, [name]: id } });
  }

  /** Saves `effectiveSettings` in the manifest if they have changed. */
  async updateModelSettings(effectiveSettings: Record<string, unknown>): Promise<void> {
    if (listDifferences(this.#manifest.effective_model, effectiveSettings).length > 0)
      await this.#updateManifest({ effective_model: effectiveSettings });
  }

  writeJson(name: string, value: unknown): Promise<void> {
    return writeAtomically(join(this.path, name), (temporaryPath) =>
      writeFile(temporaryPath, `${JSON.stringify(value, null, 2)}\n`),
    );
  }

  /**
   * Writes a benchmark's report file, with a prefix if `name` belongs to a file of the user's. Returns the name used.
   */
  async writeReportFile(name: string, content: string | AsyncIterable<string>): Promise<string> {
    const files = this.#manifest.files ?? [];
    if (!files.includes(name)) {
      if (existsSync(join(this.path, name)) || name === SUMMARY_FILE)
        return this.writeReportFile(`proctor-${name}`, content);
      await this.#updateManifest({ files: [...files, name] });
    }
    await writeAtomically(join(this.path, name), (temporaryPath) =>
      pipeline(Readable.from(content), createWriteStream(temporaryPath)),
    );
    return name;
  }

  [Symbol.dispose](): void {
    this.#output[Symbol.dispose]();
    this.requests[Symbol.dispose]();
    this.#lock[Symbol.dispose]();
  }

  async #updateManifest(changes: Partial<Manifest>): Promise<void> {
    this.#manifest = { ...this.#manifest, ...changes };
    // Concurrent writes could finish out of order, and leave an older manifest.
    this.#manifestWrite = this.#manifestWrite.catch(() => {}).then(() => this.writeJson(MANIFEST_FILE, this.#manifest));
    await this.#manifestWrite;
    this.syncer.scheduleSync(join(this.path, MANIFEST_FILE), true);
  }
}

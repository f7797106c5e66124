import { getRecordOutcome } from "../report/analysis/aggregation.ts";
import { analyzeRun } from "../report/analysis/analysis.ts";
import type { Analysis } from "../report/analysis/results.ts";
import { buildAnswerSourcePattern, readAnalysisSettings } from "../report/analysis/settings.ts";
import { getRecordCost } from "../report/record-cost.ts";
import { getRecordScores, resolveMetrics, selectMetric } from "../report/scores.ts";
import type { Summary } from "../report/summary/summary.ts";
import { getCachedSummary } from "../report/summary/summary-cache.ts";
import { buildDetailRows } from "../report/summary/summary-tables.ts";
import type { Metric } from "../trajectory/manifest.ts";
import type { SampleId } from "../trajectory/record.ts";
import { type SavedRecord, type SavedRecordHeader, type SavedRun, toNonEmptyString } from "../trajectory/saved-run.ts";
import { isTextDisplayed } from "./displayed-text.ts";
import { createPreviewFormatter, INSTRUCTION_PREFIX_CHARS } from "./previews.ts";
import { mergeSavedVerdicts } from "./run-artifacts.ts";
import type { InstanceRow, RunListItem, RunView } from "./views.ts";

const NO_METADATA = {};

/** Returns `header` without its long strings, because all of a run's headers are kept in memory. */
function stripLongFields(header: SavedRecordHeader): SavedRecordHeader {
  const { key, sample, instance_id, status, stop_reason, metrics, usage, steps, seconds } = header;
  // For a completion, the target line is a better preview than the prompt.
  const prefix = (toNonEmptyString(header.target) ?? header.instruction ?? "").slice(0, INSTRUCTION_PREFIX_CHARS);
  // A substring keeps its whole parent string in memory; a clone does not.
  const instruction = prefix.length < INSTRUCTION_PREFIX_CHARS ? prefix : structuredClone(prefix);
  const rest = { instruction, error: null, metadata: NO_METADATA };
  return { key, sample, instance_id, status, stop_reason, metrics, usage, steps, seconds, ...rest };
}

/** A snapshot of a run. Its headers and analyses are computed lazily and cached. */
export class RunReader {
  readonly run: SavedRun;
  readonly #isIncluded: (sampleId: SampleId) => boolean;
  readonly #analyses = new Map<string | undefined, Promise<Analysis>>();
  #headers?: Promise<SavedRecordHeader[]>;

  /** Rows, analyses and searches cover only the records that satisfy `isIncluded`. */
  constructor(run: SavedRun, isIncluded: (sampleId: SampleId) => boolean = () => true) {
    this.run = run;
    this.#isIncluded = isIncluded;
  }

  /** If the summary needs a pass over the file, the same pass caches the headers. */
  getSummary(cacheDirectory: string): Promise<Summary> {
    const { run } = this;
    if (this.#headers || run.format !== "proctor" || !run.supportsByteRanges)
      return getCachedSummary(run, cacheDirectory);
    const scanHeaders: SavedRun["scanHeaders"] = async (visit) => {
      this.#headers = run.collectHeaders((header) => {
        visit(header);
        return stripLongFields(header);
      });
      await this.#headers;
      return { torn: run.hasTruncatedLastLine };
    };
    return getCachedSummary({ ...run, scanHeaders }, cacheDirectory, { oneThread: true });
  }

  async getListing(
    summary: Summary,
    metricName?: string,
  ): Promise<Omit<RunView, Exclude<keyof RunListItem, "summary">>> {
    const headers = (await this.#getHeaders()).filter(this.#isIncluded);
    const metric = await this.#resolveMetric(metricName);
    const formatPreview = createPreviewFormatter(headers.map(({ instruction }) => instruction ?? ""));
    const rows = headers.map((header): InstanceRow => {
      const { key, sample, instance_id, steps, seconds, instruction } = header;
      const metrics = getRecordScores(header);
      const cost = getRecordCost(header);
      const outcome = getRecordOutcome(header, metric);
      return {
        key,
        sample,
        instance_id,
        outcome,
        metrics,
        steps,
        seconds,
        ...cost,
        preview: formatPreview(instruction ?? ""),
      };
    });
    const { compare } = new Intl.Collator("en", { numeric: true });
    rows.sort((a, b) => compare(a.key, b.key) || a.sample - b.sample);
    const listing = { summary, facts: buildDetailRows(summary), metric, rows };
    if (!this.run.manifest) return listing;
    const { proctor, created, settings, grader } = this.run.manifest;
    return { ...listing, manifest: { proctor, created, settings, grader } };
  }

  getAnalysis(metricName?: string): Promise<Analysis> {
    return this.#analyses.getOrInsertComputed(metricName, () => this.#computeAnalysis(metricName));
  }

  async getRecord(sampleId: SampleId): Promise<SavedRecord | null> {
    const isRequestedSample = (other: SampleId | undefined): boolean =>
      other?.key === sampleId.key && other.sample === sampleId.sample;
    const position = (await this.#getHeaders()).findIndex(isRequestedSample);
    const record = await this.run.readRecordAt(position);
    if (position < 0 || isRequestedSample(record)) return record ?? null;
    // A record was superseded after the headers were read, which shifted the positions.
    for await (const other of this.run.records()) if (isRequestedSample(other)) return other;
    return null;
  }

  async searchRecords(text: string): Promise<SampleId[]> {
    const matches: SampleId[] = [];
    const searchText = text.toLowerCase();
    for await (const record of this.#streamRecords())
      if (isTextDisplayed(record, searchText)) matches.push({ key: record.key, sample: record.sample });
    return matches;
  }

  #getHeaders(): Promise<SavedRecordHeader[]> {
    this.#headers ??= this.run.collectHeaders(stripLongFields);
    return this.#headers;
  }

  async *#streamRecords(): AsyncGenerator<SavedRecord> {
    for await (const record of this.run.records()) if (this.#isIncluded(record)) yield record;
  }

  async #resolveMetric(name?: string): Promise<Metric | undefined> {
    return selectMetric(resolveMetrics(this.run.manifest, await this.#getHeaders()), name, this.run.path);
  }

  async #computeAnalysis(metricName?: string): Promise<Analysis> {
    const { path, manifest } = this.run;
    const answerSources = buildAnswerSourcePattern(await readAnalysisSettings(), manifest?.benchmark);
    const rules = { metric: await this.#resolveMetric(metricName), answerSources };
    return mergeSavedVerdicts(
      this.run,
      await analyzeRun({ path, manifest, records: () => this.#streamRecords() }, { rules }),
    );
  }
}

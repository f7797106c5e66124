import { existsSync } from "node:fs";
import { computeDigest } from "../platform/digest.ts";
import { getErrorMessage, InputError } from "../platform/errors.ts";
import { type ComparedPair, type Comparison, compareRuns } from "../report/compare/comparison.ts";
import { buildSettingRows, describePair, formatPoints, listCaveats } from "../report/compare/tables.ts";
import { openRuns } from "../report/open-runs.ts";
import type { Summary } from "../report/summary/summary.ts";
import { getCachedSummary } from "../report/summary/summary-cache.ts";
import { findPartDirectory, openRun, type SavedRun } from "../trajectory/open-run.ts";
import {
  type CatalogEntry,
  computeFingerprint,
  computeRunId,
  createCatalogEntry,
  getActivity,
  getModifiedTimeMs,
  openBaselineRun,
} from "./catalog-entry.ts";
import { isRunListed } from "./displayed-text.ts";
import { buildMatrixView } from "./matrix-view.ts";
import { readCharts } from "./run-artifacts.ts";
import { RunReader } from "./run-reader.ts";
import type { ComparisonView, RunListItem, ViewName, ViewQuery, ViewResponse } from "./views.ts";

/** The number of runs whose headers stay in memory. */
const MAX_CACHED_READERS = 4;

export type ViewHandlers = { [Name in ViewName]: (query: ViewQuery<Name>) => Promise<ViewResponse<Name>> };

type FingerprintedValue<T> = { fingerprint: string; value: Promise<T> };

function createComparisonView(comparison: Comparison): ComparisonView {
  const pair = comparison.pairs[0] as ComparedPair;
  return {
    ...comparison,
    points: formatPoints(pair.difference, comparison.metric.max),
    sentences: describePair(comparison, pair),
    caveats: listCaveats(comparison),
    settingRows: buildSettingRows(comparison),
  };
}

/** The runs in and below `paths`. The page refers to a run by its id, never by a path. */
export class RunCatalog {
  readonly #paths: string[];
  readonly #cacheDirectory: string;
  readonly #readers = new Map<string, FingerprintedValue<RunReader>>();
  readonly #summaries = new Map<string, FingerprintedValue<Summary>>();
  #entries = new Map<string, CatalogEntry>();
  #notices: string[] = [];

  constructor(paths: string[], cacheDirectory: string) {
    this.#paths = paths;
    this.#cacheDirectory = cacheDirectory;
  }

  /** One handler for each view. Each throws `InputError` for an unknown or corrupt run. */
  readonly answers: ViewHandlers = {
    runs: async () => {
      await this.#scanDirectories();
      const runs: RunListItem[] = [];
      for (const id of this.#listMainRunIds()) {
        const listItem = await this.#getListItem(id);
        runs.push(
          await this.#getSummary(id).then(
            (summary) => ({ ...listItem, summary }),
            (error) => ({ ...listItem, problem: getErrorMessage(error) }),
          ),
        );
      }
      return { runs: runs.sort((a, b) => b.changedMs - a.changedMs), notices: this.#notices };
    },
    stamp: async ({ run }) => {
      if (!run) await this.#scanDirectories();
      const entries = run ? [await this.#findEntry(run)] : [...this.#entries.values()];
      return {
        activity: computeDigest(entries.map(getActivity)),
        content: computeDigest(entries.map(computeFingerprint)),
      };
    },
    run: async ({ run, metric }) => {
      const listItem = await this.#getListItem(run);
      const reader = await this.#getReader(run);
      return { ...listItem, ...(await reader.getListing(await this.#getSummary(run, reader), metric)) };
    },
    analysis: async ({ run, metric }) => (await this.#getReader(run)).getAnalysis(metric),
    charts: async ({ run }) => readCharts((await this.#getReader(run)).run),
    record: async ({ run, key, sample }) => (await this.#getReader(run)).getRecord({ key, sample: Number(sample) }),
    search: async ({ run, text = "" }) => (await this.#getReader(run)).searchRecords(text),
    matrix: async ({ text = "" }) => {
      const { runs } = await this.answers.runs({});
      const runsById = new Map<string, SavedRun>();
      for (const item of runs)
        if (item.summary && isRunListed(item, text.toLowerCase())) runsById.set(item.id, await openRun(item.path));
      return buildMatrixView(runsById);
    },
    compare: async ({ baseline, candidate, metric }) => {
      const runs = [(await this.#getReader(baseline)).run, (await this.#getReader(candidate)).run];
      return createComparisonView(await compareRuns(runs, { metric }));
    },
  };

  addPath(path: string): void {
    this.#paths.push(path);
  }

  /** Loads the newest run, which is the most likely to be opened. An error in it is reported when it is requested. */
  async prefetchLatestRun(): Promise<void> {
    await this.#scanDirectories();
    const [newest] = [...this.#entries]
      .filter(([, { mainId }]) => !mainId)
      .sort(([, a], [, b]) => getModifiedTimeMs(b.file) - getModifiedTimeMs(a.file));
    if (newest) await this.answers.run({ run: newest[0] });
  }

  async #scanDirectories(): Promise<void> {
    const notices: string[] = [];
    const recordError = (error: unknown): void => void notices.push(getErrorMessage(error));
    const catalogEntries = new Map<string, CatalogEntry>();
    // A directory of runs may be created after the viewer has started.
    for (const path of this.#paths.filter((path) => existsSync(findPartDirectory(path) ?? path))) {
      const runs = await openRuns([path], (notice) => notices.push(notice), recordError).catch(recordError);
      for (const run of runs ?? []) {
        const id = computeRunId(run);
        const baseline = await openBaselineRun(run).catch(recordError);
        const baselineId = baseline ? computeRunId(baseline) : undefined;
        if (!catalogEntries.has(id)) catalogEntries.set(id, createCatalogEntry(run, { baselineId }));
        if (baseline && baselineId) catalogEntries.set(baselineId, createCatalogEntry(baseline, { mainId: id }));
      }
    }
    [this.#entries, this.#notices] = [catalogEntries, notices];
  }

  /** A baseline is reached from its main run. */
  #listMainRunIds(): string[] {
    return [...this.#entries].filter(([, { mainId }]) => !mainId).map(([id]) => id);
  }

  async #findEntry(id: string): Promise<CatalogEntry> {
    if (!this.#entries.has(id)) await this.#scanDirectories();
    const catalogEntry = this.#entries.get(id);
    if (!catalogEntry) throw new InputError(`There is no such run in ${this.#paths.join(", ")}.`);
    return catalogEntry;
  }

  async #getListItem(id: string): Promise<RunListItem> {
    const catalogEntry = await this.#findEntry(id);
    const { path, file, manifest, baselineId, mainId } = catalogEntry;
    const changedMs = getModifiedTimeMs(file);
    return {
      id,
      path,
      changedMs,
      ...getActivity(catalogEntry),
      answersPath: manifest?.answers_path,
      baselineId,
      mainId,
    };
  }

  /**
   * Returns the cached result of `computeValue`, recomputed if the run's fingerprint has changed. The entry becomes the
   * most recent in `cache`.
   */
  async #getCachedValue<T>(
    cache: Map<string, FingerprintedValue<T>>,
    id: string,
    computeValue: (run: SavedRun) => T | Promise<T>,
  ): Promise<T> {
    const catalogEntry = await this.#findEntry(id);
    const fingerprint = computeFingerprint(catalogEntry);
    const cached = cache.get(id);
    const entry =
      cached?.fingerprint === fingerprint
        ? cached
        : { fingerprint, value: openRun(catalogEntry.path).then(computeValue) };
    cache.delete(id);
    cache.set(id, entry);
    return entry.value;
  }

  #getSummary(id: string, reader?: RunReader): Promise<Summary> {
    return this.#getCachedValue(
      this.#summaries,
      id,
      (run) => reader?.getSummary(this.#cacheDirectory) ?? getCachedSummary(run, this.#cacheDirectory),
    );
  }

  #getReader(id: string): Promise<RunReader> {
    for (const evictedId of [...this.#readers.keys()].slice(0, -MAX_CACHED_READERS)) this.#readers.delete(evictedId);
    return this.#getCachedValue(this.#readers, id, (run) => new RunReader(run));
  }
}

import { statSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { escapeJsonControls } from "../input/json-escape.ts";
import { InputError } from "../platform/errors.ts";
import type { Export, ExportChunk } from "../report/export/export.ts";
import type { ExportFormat } from "../report/export/export-format.ts";
import { summarizeRun } from "../report/summary/summary.ts";
import { formatSampleId } from "../trajectory/record.ts";
import type { SavedRun } from "../trajectory/saved-run.ts";
import { openBaselineRun } from "./catalog-entry.ts";
import { buildMatrixView } from "./matrix-view.ts";
import { buildPageDocument } from "./page-document.ts";
import { readCharts } from "./run-artifacts.ts";
import { RunReader } from "./run-reader.ts";
import { buildViewUrl, type RunListItem, type ViewName, type ViewQuery, type ViewResponse } from "./views.ts";

/** Selects the records of `run` to export. Throws `InputError` if there is none. */
type ExportPlanner = (run: SavedRun, format: ExportFormat) => Promise<Export>;

/**
 * Returns a JSON script element. `<` is escaped so that no text can close it, and `viewUrl` contains no quote or `<`.
 */
function embedResponse<Name extends ViewName>(
  name: Name,
  query: ViewQuery<Name>,
  response: ViewResponse<Name>,
): string {
  const viewUrl = buildViewUrl(name, query).replaceAll("&", "&amp;");
  const json = escapeJsonControls(JSON.stringify(response)).replaceAll("<", "\\u003c");
  return `<script type="application/json" data-address="${viewUrl}">${json}</script>\n`;
}

/** Creates a format that embeds the views of one run. It tracks the exported records, so it is usable only once. */
function createRunFormat(listItem: RunListItem & Required<Pick<RunListItem, "summary">>): ExportFormat {
  const { id, path, summary } = listItem;
  const exportedIds = new Set<string>();
  return {
    convertRecord(record) {
      exportedIds.add(formatSampleId(record));
      // Other metadata contains paths and URLs and, in another tool's record, possibly an API key.
      const { agent_class, model_name, max_iterations, start_time } = record.metadata;
      const metadata = { agent_class, model_name, max_iterations, start_time };
      return embedResponse("record", { run: id, key: record.key, sample: `${record.sample}` }, { ...record, metadata });
    },
    async renderFooter({ run }) {
      const reader = new RunReader(run, (sampleId) => exportedIds.has(formatSampleId(sampleId)));
      const blocks = [embedResponse("charts", { run: id }, await readCharts(run))];
      const metricNames = Object.keys(summary.metrics);
      for (const metric of [undefined, ...(metricNames.length > 1 ? metricNames : [])])
        blocks.push(
          embedResponse("run", { run: id, metric }, { ...listItem, ...(await reader.getListing(summary, metric)) }),
          embedResponse("analysis", { run: id, metric }, { ...(await reader.getAnalysis(metric)), path, title: path }),
        );
      return blocks.join("");
    },
  };
}

/** Returns `run` with `path` as its name, and without the directory of its dataset. It supports a comparison only. */
function hideLocalPaths(run: SavedRun, path: string): SavedRun {
  const { manifest } = run;
  const dataset = manifest?.load?.dataset && basename(manifest.load.dataset);
  const collectHeaders = run.collectHeaders.bind(run);
  return { ...run, collectHeaders, path, manifest: manifest && { ...manifest, load: { ...manifest.load, dataset } } };
}

interface HtmlExportOptions {
  /** The path that holds the runs. They are named relative to it. */
  rootPath: string;
  cacheDirectory: string;
  includesBaselines: boolean;
  planExport: ExportPlanner;
  notify(message: string): void;
}

/**
 * Plans one file with the viewer, `runs` and, for several, their table of models by benchmarks. A run without a selected
 * record is left out. Throws `InputError` if every run is.
 */
export async function planHtmlExport(runs: SavedRun[], options: HtmlExportOptions): Promise<Export> {
  const { rootPath, cacheDirectory, includesBaselines, planExport, notify } = options;
  const planRun = async (run: SavedRun, links: Pick<RunListItem, "id" | "baselineId" | "mainId">) => {
    const path =
      runs.length > 1 ? relative(dirname(resolve(rootPath)), resolve(run.path)) : basename(resolve(run.path));
    const summary = { ...(await summarizeRun(run, cacheDirectory)), path };
    const listItem = { ...links, path, changedMs: statSync(run.file).mtimeMs, active: false, summary };
    return { run, listItem, plan: await planExport(run, createRunFormat(listItem)) };
  };
  const parts: Awaited<ReturnType<typeof planRun>>[] = [];
  const baselinePlans: Export[] = [];
  const errors: InputError[] = [];
  const recordError = (error: unknown): undefined => {
    if (!(error instanceof InputError)) throw error;
    errors.push(error);
  };
  for (const [index, run] of runs.entries()) {
    const id = index === 0 ? "export" : `export-${index}`;
    const baselineRun = includesBaselines ? await openBaselineRun(run) : undefined;
    const baseline =
      baselineRun && (await planRun(baselineRun, { id: `${id}-baseline`, mainId: id }).catch(recordError));
    const part = await planRun(run, { id, baselineId: baseline?.listItem.id }).catch(recordError);
    if (part) parts.push(part);
    if (part && baseline) baselinePlans.push(baseline.plan);
  }
  if (parts.length === 0) throw errors.at(-1);
  for (const { message } of errors) notify(`Left out: ${message}`);

  const leftOut: Export["leftOut"] = {};
  for (const [reason, count] of parts.flatMap(({ plan }) => Object.entries(plan.leftOut)))
    leftOut[reason] = (leftOut[reason] ?? 0) + count;
  async function* streamChunks(): AsyncGenerator<ExportChunk> {
    const { start, end } = buildPageDocument("file");
    yield { content: start };
    for (const plan of [...parts.map((part) => part.plan), ...baselinePlans]) yield* plan.streamChunks();
    if (parts.length > 1) {
      const runsById = new Map(parts.map(({ run, listItem }) => [listItem.id, hideLocalPaths(run, listItem.path)]));
      yield { content: embedResponse("matrix", {}, await buildMatrixView(runsById)) };
    }
    yield { content: embedResponse("runs", {}, { runs: parts.map(({ listItem }) => listItem), notices: [] }) + end };
  }
  return { sampleIds: parts.flatMap(({ plan }) => plan.sampleIds), leftOut, unrepresentedSteps: {}, streamChunks };
}

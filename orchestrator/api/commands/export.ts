import type { z } from "zod";
import type { Host } from "../../platform/host.ts";
import { writeExport } from "../../report/export/destination.ts";
import {
  describeOmissions,
  type Export,
  type ExportOptions,
  planExport as selectExportRecords,
} from "../../report/export/export.ts";
import type { ExportFormat } from "../../report/export/export-format.ts";
import { EXPORT_FORMATS } from "../../report/export/formats.ts";
import { openRuns } from "../../report/open-runs.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import { BUILTIN_REGISTRY } from "../builtin-registry.ts";
import { type ContextOptions, extractContext } from "../context.ts";
import { exportOptionsSchema } from "../options/command-options.ts";
import { parseOptions } from "../options/option.ts";
import { findRegistration } from "../registry.ts";
import { openSingleRun, reportTruncatedLine } from "../saved-runs.ts";

export type ExportRunOptions = z.input<typeof exportOptionsSchema> & ContextOptions;

export interface ExportResult {
  format: string;
  records: number;
  /** The number of omitted records, by reason. */
  left_out: Record<string, number>;
  /** With the option `out`: the path that was written. */
  out?: string;
  /** Without the option `out`: each JSON value or text fragment, converted on demand. */
  data?: AsyncIterable<object | string>;
}

/**
 * Selects the records to export. The system message and the tools come from the registration of the run's agent.
 * Throws `InputError` when the run is corrupt or no record is selected.
 */
export async function planExport(
  run: SavedRun,
  format: ExportFormat,
  { registry = BUILTIN_REGISTRY, ...options }: ExportOptions & Pick<ContextOptions, "registry"> = {},
): Promise<Export> {
  const agent = run.manifest && findRegistration(registry.agents, run.manifest.agent);
  const promptContext = options.promptContext ?? (await agent?.loadPromptContext?.(run));
  return selectExportRecords(run, format, { ...options, promptContext });
}

function reportUnrepresentedSteps({ unrepresentedSteps }: Export, { notify }: Host): void {
  if (Object.keys(unrepresentedSteps).length > 0)
    notify(`Steps that this format cannot represent: ${describeOmissions(unrepresentedSteps)}.`);
}

async function* streamContents(plan: Export, host: Host): AsyncGenerator<object | string> {
  for await (const { content } of plan.streamChunks()) yield content;
  reportUnrepresentedSteps(plan, host);
}

/** `proctor export`: converts the run at `path` or, to HTML, all runs in it. */
export async function exportRun(path: string, input: ExportRunOptions): Promise<ExportResult> {
  const { context, options } = extractContext(input);
  const { host, registry } = context;
  const { format: formatName, out, force, ...selection } = parseOptions(exportOptionsSchema, options);
  const runs = formatName === "html" ? await openRuns([path], host.notify) : [await openSingleRun(path, host)];
  const [run] = runs as [SavedRun];
  const planRunExport = (source: SavedRun, format: ExportFormat): Promise<Export> =>
    planExport(source, format, { ...selection, registry });
  const recordFormat = formatName === "html" ? undefined : await EXPORT_FORMATS[formatName]();
  const format = recordFormat ?? { file: "report.html" };
  const plan = recordFormat
    ? await planRunExport(run, recordFormat)
    : await (await import("../../viewer/html-export.ts")).planHtmlExport(runs, {
        rootPath: path,
        cacheDirectory: host.cacheFolder,
        includesBaselines: !selection.ids && !selection.passing && !selection.metric,
        planExport: planRunExport,
        notify: host.notify,
      });
  for (const source of runs) reportTruncatedLine(source, host);
  if (Object.keys(plan.leftOut).length > 0) host.notify(`Left out: ${describeOmissions(plan.leftOut)}.`);
  const counts = { format: formatName, records: plan.sampleIds.length, left_out: plan.leftOut };
  if (out === undefined) return { ...counts, data: streamContents(plan, host) };
  const writtenPath = await writeExport(plan, format, { out, input: run.file, force, signal: host.signal });
  reportUnrepresentedSteps(plan, host);
  return { ...counts, out: writtenPath };
}

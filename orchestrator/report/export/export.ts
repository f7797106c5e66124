import { InputError } from "../../platform/errors.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { SavedRecordHeader, SavedRun } from "../../trajectory/open-run.ts";
import { formatSampleId, type SampleId } from "../../trajectory/record.ts";
import { listRecordDirectories } from "../../trajectory/shards/shards.ts";
import { getMetricValue } from "../coverage.ts";
import { isBestScore, resolveMetrics, selectMetric } from "../scores.ts";
import type { ExportContext, ExportFormat, PromptContext } from "./export-format.ts";
import { attachReplies } from "./replies.ts";

export interface ExportOptions {
  /** Only the instances with these ids or keys. */
  ids?: string[];
  /** Only the records with the best possible score on `metric`, which defaults to `verified`, or else to the first. */
  passing?: boolean;
  metric?: string;
  promptContext?: PromptContext;
}

/** A JSON object or a text fragment, with the id of its source record, if any. */
export interface ExportChunk {
  content: object | string;
  sampleId?: SampleId;
}

export interface Export {
  /** The samples to export. Never empty. */
  sampleIds: SampleId[];
  /** The number of omitted records, by reason. */
  leftOut: Record<string, number>;
  /** The number of steps that the format cannot represent, by description. Complete once `streamChunks` has ended. */
  unrepresentedSteps: Record<string, number>;
  /** Converts one record at a time. */
  streamChunks(): AsyncIterable<ExportChunk>;
}

function isScalarOrScalarArray(value: unknown): boolean {
  return Array.isArray(value) ? value.every(isScalarOrScalarArray) : value === null || typeof value !== "object";
}

function resolvePassMetric(run: SavedRun, metrics: Metric[], metricName?: string): Metric {
  const metric = selectMetric(metrics, metricName ?? metrics.find(({ name }) => name === "verified")?.name, run.path);
  if (metric) return metric;
  throw new InputError(`${run.path} has no scores, so none of its records passes.`);
}

async function* generateChunks(
  format: ExportFormat,
  context: ExportContext,
  { sampleIds, unrepresentedSteps }: Pick<Export, "sampleIds" | "unrepresentedSteps">,
): AsyncGenerator<ExportChunk> {
  const { run } = context;
  const recordDirectories = listRecordDirectories(run.file);
  const selectedIds = new Set(sampleIds.map(formatSampleId));
  if (format.renderHeader) yield { content: format.renderHeader(context) };
  for await (const record of run.records()) {
    if (!selectedIds.has(formatSampleId(record))) continue;
    if (format.usesReplies && run.manifest) await attachReplies(record, recordDirectories);
    for (const description of format.listUnrepresentedSteps?.(record) ?? [])
      unrepresentedSteps[description] = (unrepresentedSteps[description] ?? 0) + 1;
    yield { content: format.convertRecord(record, context), sampleId: record };
  }
  if (format.renderFooter) yield { content: await format.renderFooter(context) };
}

/** Selects the records to export. Throws `InputError` if the run is corrupt or no record is selected. */
export async function planExport(run: SavedRun, format: ExportFormat, options: ExportOptions = {}): Promise<Export> {
  const fields = new Set(["instruction"]);
  const isTamperingOmitted = options.passing && !options.metric;
  const entries = await run.collectHeaders((header: SavedRecordHeader) => {
    const { key, sample, instance_id, status, metrics } = header;
    for (const [name, value] of Object.entries(header))
      if (value !== null && isScalarOrScalarArray(value)) fields.add(name);
    return {
      key,
      sample,
      names: [key, String(instance_id)],
      status,
      metrics,
      // Task runs of format 1 have no `verified`.
      omitted:
        format.getOmissionReason?.(header) ?? (isTamperingOmitted && header.tampered === true ? "tampered" : undefined),
    };
  });
  const { ids, passing, promptContext } = options;
  const unknownIds = ids?.filter((id) => !entries.some(({ names }) => names.includes(id))) ?? [];
  if (unknownIds.length > 0) throw new InputError(`--ids: ${run.path} has no instance ${unknownIds.join(", ")}.`);
  const scored = entries.filter(({ status }) => status === "scored");
  const metrics = resolveMetrics(run.manifest, scored);
  const passMetric = passing || options.metric ? resolvePassMetric(run, metrics, options.metric) : undefined;
  const selected = entries.filter(({ names }) => !ids || names.some((name) => ids.includes(name)));
  for (const entry of selected)
    if (passMetric && !isBestScore(getMetricValue(entry, passMetric.name) ?? Number.NaN, passMetric))
      entry.omitted ??= `not passing on ${passMetric.name}`;
  const sampleIds = selected.filter(({ omitted }) => !omitted);
  const reasons = Map.groupBy(
    selected.flatMap(({ omitted }) => omitted ?? []),
    String,
  );
  const leftOut = Object.fromEntries([...reasons].map(([reason, occurrences]) => [reason, occurrences.length]));
  if (sampleIds.length === 0)
    throw new InputError(
      `${run.path} has no record to export${selected.length > 0 ? `: ${describeOmissions(leftOut)}` : ""}.`,
    );
  const selection = { sampleIds, unrepresentedSteps: {} };
  return {
    ...selection,
    leftOut,
    streamChunks: () => generateChunks(format, { run, promptContext, metrics, fields: [...fields] }, selection),
  };
}

export function describeOmissions(leftOut: Export["leftOut"]): string {
  return Object.entries(leftOut)
    .map(([reason, count]) => `${count} ${reason}`)
    .join(", ");
}

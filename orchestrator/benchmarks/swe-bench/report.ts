import { z } from "zod";
import { sanitizeFileName } from "../../platform/files.ts";
import type { SavedResults } from "../benchmark.ts";
import type { SweBenchDataset } from "./dataset.ts";

const recordSchema = z.object({
  key: z.string(),
  sample: z.number(),
  metrics: z.object({ resolved: z.number() }),
  patch: z.string().nullish(),
  eval_status: z.string(),
  harness_label: z.object({ reason: z.string(), infra_failure: z.boolean() }).optional(),
});
type ReportedRecord = z.infer<typeof recordSchema>;

/** The harness's report of a whole run. It counts a patch that does not apply, and a timeout, as an error. */
function createRunReport(records: ReportedRecord[], { instances }: SweBenchDataset): object {
  const isCompleted = ({ eval_status }: ReportedRecord): boolean => eval_status === "completed";
  const selectors: Record<string, (record: ReportedRecord) => boolean> = {
    submitted: () => true,
    completed: isCompleted,
    resolved: ({ metrics }) => metrics.resolved === 1,
    unresolved: (record) => isCompleted(record) && record.metrics.resolved === 0,
    infra_failure: ({ harness_label }) => harness_label?.infra_failure === true,
    ambiguous_failure: ({ harness_label }) => harness_label?.infra_failure === false,
    empty_patch: ({ eval_status }) => eval_status === "no_patch",
    error: (record) => !isCompleted(record) && record.eval_status !== "no_patch",
  };
  const groups = Object.entries(selectors).map(([name, isSelected]) => ({
    name,
    ids: records
      .filter(isSelected)
      .map(({ key }) => key)
      .sort(),
  }));
  const submittedIds = new Set(records.map(({ key }) => key));
  return {
    total_instances: instances.length,
    ...Object.fromEntries(groups.map(({ name, ids }) => [`${name}_instances`, ids.length])),
    ...Object.fromEntries(groups.map(({ name, ids }) => [`${name}_ids`, ids])),
    incomplete_ids: instances.flatMap(({ key }) => (submittedIds.has(key) ? [] : key)).sort(),
    failure_reasons: Object.fromEntries(
      records.flatMap(({ key, harness_label }) => (harness_label ? [[key, harness_label.reason]] : [])),
    ),
    schema_version: 2,
  };
}

async function* formatPredictions(records: ReportedRecord[], model: string): AsyncGenerator<string> {
  for (const { key, patch } of records)
    yield `${JSON.stringify({ instance_id: key, model_name_or_path: model, model_patch: patch ?? "" })}\n`;
}

/** The harness takes one prediction for an instance, so each sample index gets its own pair of files. */
export async function writeReport(results: SavedResults, dataset: SweBenchDataset): Promise<void> {
  const model = results.manifest.model ?? results.manifest.agent;
  const records = await Array.fromAsync(results.readRecords(), (record) => recordSchema.parse(record));
  for (const [sample, sampleRecords] of Map.groupBy(records, (record) => record.sample)) {
    const suffix = sample === 0 ? "" : `-${sample}`;
    await results.writeFile(`predictions${suffix}.jsonl`, formatPredictions(sampleRecords, model));
    const reportName = `${sanitizeFileName(model.replaceAll("/", "__"))}.proctor${suffix}.json`;
    await results.writeFile(reportName, `${JSON.stringify(createRunReport(sampleRecords, dataset), null, 4)}\n`);
  }
}

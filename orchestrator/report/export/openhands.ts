import type { SavedPair, SavedRecord } from "../../trajectory/open-run.ts";
import { OUTPUT_FILE } from "../../trajectory/output-files.ts";
import { type JsonObject, toJsonObject } from "../../trajectory/saved-run.ts";
import { getRecordScores } from "../scores.ts";
import type { ExportContext, ExportFormat } from "./export-format.ts";
import { isRealObservation } from "./turns.ts";

/** Returns the events in chronological order, without the placeholders that complete a pair. */
function flattenHistory(history: SavedPair[]): JsonObject[] {
  const events = history.flatMap(([action, observation]): JsonObject[] => {
    const hasAction = action.action !== "null" || action.source !== undefined;
    const hasObservation = isRealObservation(observation) || observation.id !== undefined;
    return [
      ...(hasAction ? [action] : []),
      ...(hasObservation ? [{ cause: hasAction ? action.id : undefined, ...observation }] : []),
    ];
  });
  const hasUniqueIds = new Set(events.flatMap(({ id }) => (typeof id === "number" ? id : []))).size === events.length;
  return hasUniqueIds ? events.sort((a, b) => Number(a.id) - Number(b.id)) : events;
}

/** Returns the record without its history, with `metrics` in OpenHands' format. */
function convertToBaseRow({
  history,
  schema_version,
  openhands_metrics,
  ...row
}: SavedRecord): JsonObject & { metrics: JsonObject } {
  const { prompt_tokens, completion_tokens } = row.usage.agent ?? {};
  // The metrics of a Proctor record must contain only numbers.
  const tokens =
    row.format_version || openhands_metrics ? {} : { accumulated_token_usage: { prompt_tokens, completion_tokens } };
  return { ...row, metrics: { ...row.metrics, ...tokens, ...toJsonObject(openhands_metrics) } };
}

function convertToFlatRow(record: SavedRecord, { metrics: [primaryMetric] }: ExportContext): JsonObject {
  const scores = getRecordScores(record);
  const verdict = primaryMetric && !primaryMetric.max ? { success: scores[primaryMetric.name] } : {};
  return {
    ...convertToBaseRow(record),
    instance_id: record.instance_id ?? record.key,
    test_result: record.test_result ?? { ...verdict, ...scores },
    history: flattenHistory(record.history),
  };
}

function convertToMlBenchRow(record: SavedRecord): JsonObject {
  const row = convertToBaseRow(record);
  const result = toJsonObject(record.test_result);
  const { key, sample, metrics, history } = record;
  return {
    ...row,
    // The ML-Bench scripts drop a record with a repeated id, and sort by id, so all ids must have the same type.
    instance_id: sample === 0 ? key : `${key} (sample ${sample})`,
    repo: row.repo ?? null,
    eval_script: row.eval_script ?? result.eval_script_content ?? "",
    eval_exit_code: row.eval_exit_code ?? result.eval_exit_code ?? null,
    eval_output: row.eval_output ?? result.eval_output ?? "",
    // The scripts sum the costs, and OpenHands itself writes 0 for an unknown cost.
    metrics: { ...row.metrics, success: metrics.success ?? 0, accumulated_cost: metrics.accumulated_cost ?? 0 },
    history,
  };
}

/** OpenHands' output format since 2025, with a flat list of events. */
export const openHands: ExportFormat = { file: OUTPUT_FILE, usesReplies: true, convertRecord: convertToFlatRow };

/** The format that OpenHands' ML-Bench scripts read. */
export const openHandsMlBench: ExportFormat = {
  file: OUTPUT_FILE,
  getOmissionReason: ({ status, metrics }) =>
    status !== "scored" ? "without a score" : "success" in metrics ? undefined : 'without the metric "success"',
  convertRecord: convertToMlBenchRow,
};

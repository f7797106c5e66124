import { setMaxListeners } from "node:events";
import PQueue from "p-queue";
import { CostLimitError, HaltError, isSystemError } from "../../../platform/errors.ts";
import type { SavedRun } from "../../../trajectory/open-run.ts";
import type { SavedRecord } from "../../../trajectory/saved-run.ts";
import { getRecordOutcome } from "../aggregation.ts";
import type { AnalysisRules } from "../results.ts";
import type { Analyst } from "./analyst.ts";

/** Classification halts after this many errors, each already retried, if the analyst has never replied. */
const MAX_INITIAL_ERRORS = 10;

export interface ClassifyOptions {
  metric: AnalysisRules["metric"];
  workers: number;
  signal: AbortSignal;
  /** Called after each failed record, with the error if the analyst's request failed. */
  onDone(record: SavedRecord, error?: unknown): void;
}

/**
 * Requests a verdict for every failed record, `workers` at a time, streaming the records. After an error that would
 * affect every request, it starts no more and returns that error. It always awaits the requests in flight.
 */
export async function classifyFailures(
  run: SavedRun,
  analyst: Analyst,
  { metric, workers, signal, onDone }: ClassifyOptions,
): Promise<Error | undefined> {
  setMaxListeners(0, signal);
  const queue = new PQueue({ concurrency: workers });
  let fatalError: Error | undefined;
  let errorCount = 0;
  const classifyRecord = async (record: SavedRecord): Promise<void> => {
    if (fatalError || signal.aborted) return;
    try {
      await analyst.requestVerdict(record, signal);
      onDone(record);
    } catch (error) {
      if (signal.aborted) return;
      // A system error comes from writing the journal, so further replies could not be saved.
      if (error instanceof HaltError || isSystemError(error)) fatalError ??= error;
      else onDone(record, error);
      if (!(error instanceof CostLimitError) && ++errorCount >= MAX_INITIAL_ERRORS && analyst.usage.calls === 0)
        fatalError ??= new HaltError(`The analyst failed on the first ${errorCount} requests.`, "service");
    }
  };
  try {
    for await (const record of run.records()) {
      if (fatalError || signal.aborted) break;
      if (getRecordOutcome(record, metric) !== "failed") continue;
      await queue.onSizeLessThan(1);
      void queue.add(() => classifyRecord(record));
    }
  } finally {
    await queue.onIdle();
  }
  return fatalError;
}

import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { FULL_RANGE } from "../../trajectory/jsonl/lines.ts";
import type { SavedRun } from "../../trajectory/saved-run.ts";
import { type RecordPage, RecordTable, readPages } from "./record-table.ts";

/** Below this size, starting a second thread costs more time than it saves. */
const PARALLEL_MIN_BYTES = 32 * 2 ** 20;
/** This file does not exist when Proctor runs from its TypeScript source. */
const WORKER_URL = new URL("./record-table-worker.js", import.meta.url);

/**
 * Reads each half of `file` on a worker thread, or returns `undefined` if either fails. More threads would use too much
 * memory.
 */
async function readTableInParallel(file: string, size: number): Promise<RecordTable | undefined> {
  const table = new RecordTable();
  const middle = Math.floor(size / 2);
  const resourceLimits = { maxYoungGenerationSizeMb: 6 };
  const workers = [
    { ...FULL_RANGE, end: middle },
    { ...FULL_RANGE, start: middle },
  ].map((range) => new Worker(WORKER_URL, { workerData: { file, range }, resourceLimits }));
  try {
    const exits = workers.map((worker) =>
      once(
        worker.on("message", (page: RecordPage) => table.addPage(page)),
        "exit",
      ),
    );
    return (await Promise.all(exits)).every(([status]) => status === 0) ? table : undefined;
  } catch {
    await Promise.all(workers.map((worker) => worker.on("error", () => {}).terminate()));
    return undefined;
  }
}

export interface RecordReadOptions {
  /** Reads even a large run on the calling thread, through its `scanHeaders` method. */
  oneThread?: boolean;
}

/** Reads a run, on two threads if it is large. Throws `InputError`. */
export async function readRecordTable(run: SavedRun, { oneThread }: RecordReadOptions = {}): Promise<RecordTable> {
  const size = run.supportsByteRanges && !oneThread ? statSync(run.file).size : 0;
  const useWorkers = size >= PARALLEL_MIN_BYTES && availableParallelism() > 1 && existsSync(WORKER_URL);
  const parallelTable = useWorkers && (await readTableInParallel(run.file, size));
  if (parallelTable) return parallelTable;
  // Workers do not know absolute line numbers, so after a failure the file is reread here to report the error.
  const table = new RecordTable();
  await readPages(run, FULL_RANGE, (page) => table.addPage(page));
  return table;
}

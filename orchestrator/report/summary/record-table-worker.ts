import { parentPort, workerData } from "node:worker_threads";
import type { ByteRange } from "../../trajectory/jsonl/lines.ts";
import { openRun } from "../../trajectory/open-run.ts";
import { readPages } from "./record-table.ts";

const { file, range }: { file: string; range: ByteRange } = workerData;
await readPages(await openRun(file), range, (page) => parentPort?.postMessage(page, [page.numbers.buffer]));

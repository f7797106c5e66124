// The floor of a summary of OpenHands' records: FILE START END. It only parses the events of the lines in that byte
// range, without their long texts, and prints its duration in seconds.
import { readLineBatches } from "../orchestrator/trajectory/jsonl/lines.ts";
import { parseRecordHeader } from "../orchestrator/trajectory/jsonl/record-header.ts";

const [file = "", start, end] = process.argv.slice(2);
const startTime = performance.now();
for await (const lines of readLineBatches(file, { start: Number(start), end: Number(end) }))
  for (const { bytes } of lines) parseRecordHeader(bytes, true);
console.log((performance.now() - startTime) / 1000);

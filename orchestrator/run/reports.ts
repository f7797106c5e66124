import type { SavedResults } from "../benchmarks/benchmark.ts";
import type { Host } from "../platform/host.ts";
import { MessageSpool } from "../platform/spool.ts";
import { type Summary, summarizeRun } from "../report/summary/summary.ts";
import { findValidation, VALIDATION_FILE } from "../report/validation.ts";
import { locateRun, readLatestRecords } from "../trajectory/output-files.ts";
import type { RunPlan } from "./planning/plan.ts";
import { SUMMARY_FILE } from "./planning/resume.ts";
import { writeShardReports } from "./planning/sharding.ts";
import type { RunDirectory } from "./storage/run-directory.ts";

/**
 * Calls the benchmark's `writeReport` with the records in dataset order, streamed from a spool file. Returns the texts
 * to display.
 */
async function writeBenchmarkReport(
  { benchmark, dataset, writeReport }: RunPlan,
  directory: RunDirectory,
  summary: Summary,
  host: Host,
): Promise<string[]> {
  const outputs: string[] = [];
  if (!benchmark.writeReport && !writeReport) return outputs;
  using spool = new MessageSpool();
  const ranks = new Map(dataset.instances.map(({ key }, rank) => [key, rank]));
  const latest = await readLatestRecords(
    (await locateRun(directory.path)).file,
    ({ instruction, metadata, ...record }) => {
      if (record.status === "error") return [];
      spool.appendMessage(JSON.stringify(record));
      return { rank: ranks.get(record.key) ?? ranks.size, sample: record.sample, number: spool.lastSequenceNumber };
    },
  );
  const order = [...latest.values()].flat().sort((a, b) => a.rank - b.rank || a.sample - b.sample);
  if (order.length === 0) return outputs;
  const results: SavedResults = {
    manifest: directory.manifest,
    summary,
    instanceCount: new Set(order.map(({ rank }) => rank)).size,
    async *readRecords() {
      for (const { number } of order) yield JSON.parse(spool.readMessage(number).toString());
    },
    async writeFile(name, content) {
      const writtenName = await directory.writeReportFile(name, content);
      if (writtenName !== name)
        host.notify(`${name} was not written by this run and is kept; the run's file is ${writtenName}.`);
    },
    addOutput: (name, data, text) => {
      Object.assign(summary, { [name]: data });
      outputs.push(text);
    },
  };
  await benchmark.writeReport?.(results, dataset, host);
  await writeReport?.(results);
  return outputs;
}

/**
 * Writes the summary and the benchmark's report files for the run in `path`. For a shard, they cover all existing
 * shards.
 */
export function writeReports(
  plan: RunPlan,
  path: string,
  localDirectory: RunDirectory,
  host: Host,
): Promise<{ summary: Summary; shown: string[] }> {
  const writeFiles = async (directory: RunDirectory) => {
    const validation = await findValidation(await locateRun(path), host.cacheFolder);
    if (validation) await directory.writeJson(VALIDATION_FILE, validation);
    // Worker threads would add much to the run's peak memory and save little time.
    const summary = await summarizeRun(path, undefined, { oneThread: true });
    await directory.writeJson(SUMMARY_FILE, summary);
    return { summary, shown: await writeBenchmarkReport(plan, directory, summary, host) };
  };
  return plan.shard
    ? writeShardReports(path, localDirectory.manifest, writeFiles, host.signal)
    : writeFiles(localDirectory);
}

import { appendFileSync, copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { EXPORT_FORMATS } from "../orchestrator/index.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  measureCommand,
  PEER_PYTHON,
  timeRounds,
} from "./measure.ts";

/** Two run directories with the same instances. */
export interface RunPair {
  label: string;
  paths: [string, string];
  rounds: number;
}

/** Writes a run to `directory` that repeats the records of `run` under `recordCount` new keys. */
export function writeEnlargedRun(directory: string, run: string, recordCount: number): string {
  const lines = readFileSync(join(run, "output.jsonl"), "utf8").trim().split("\n");
  copyFileSync(join(run, "manifest.json"), join(directory, "manifest.json"));
  for (let id = 0; id < recordCount; id++) {
    const record = { ...JSON.parse(lines[id % lines.length] as string), key: `${id}`, instance_id: id };
    appendFileSync(join(directory, "output.jsonl"), `${JSON.stringify(record)}\n`);
  }
  return directory;
}

/** No peer has equivalent commands, so the floor is a Python loop that only parses each line. */
export async function measureReports(bench: BenchContext, { label, paths, rounds }: RunPair): Promise<Measurement[]> {
  const [run] = paths;
  const loop = [PEER_PYTHON, resolvePackagePath("bench/peers/json_loop.py"), join(run, "output.jsonl")];
  const { seconds: floor } = await timeRounds(bench, rounds, () => loop);
  const commands: Record<string, () => string[]> = {
    summarize: () => ["summarize", run],
    analyze: () => ["analyze", run, "--out", createBenchDirectory(bench)],
    compare: () => ["compare", ...paths],
  };
  for (const format of [...Object.keys(EXPORT_FORMATS), "html"])
    commands[`export --format ${format}`] = () => [
      ...["export", run, "--format", format],
      ...["--out", join(createBenchDirectory(bench), format === "html" ? "export.html" : "export.jsonl")],
    ];
  const rows: Measurement[] = [];
  for (const [name, buildArguments] of Object.entries(commands)) {
    const fileCount = name === "compare" ? paths.length : 1;
    const row = await measureCommand(bench, `${name}, ${label}`, rounds, buildArguments);
    rows.push({ ...row, floor: floor * fileCount });
  }
  return rows;
}

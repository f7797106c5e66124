import assert from "node:assert/strict";
import { globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import PQueue from "p-queue";
import { z } from "zod";
import type { SweBenchRow } from "../orchestrator/benchmarks/swe-bench/dataset.ts";
import { readRows } from "../orchestrator/input/rows.ts";
import { resolveReferencePath } from "../tests/support/reference-data.ts";
import { HARNESS, prepareRealInstances } from "../tests/swe-bench/real-instances.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  measureMilliseconds,
  shouldSkipWithoutReferenceData,
  timeProcess,
  timeProctor,
} from "./measure.ts";

const WORKERS = 2;
const INSTANCES = "swe-bench/instances.jsonl";
/** Makes a gold patch differ from itself, as an agent's does, so that Proctor runs the control. */
const NEW_FILE_DIFF =
  "diff --git a/NOTE b/NOTE\nnew file mode 100644\n--- /dev/null\n+++ b/NOTE\n@@ -0,0 +1 @@\n+note\n";

function writeRows(bench: BenchContext, rows: object[]): string {
  const path = join(createBenchDirectory(bench), "rows.jsonl");
  writeFileSync(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  return path;
}

function writePredictions(bench: BenchContext, rows: SweBenchRow[], suffix: string): string {
  return writeRows(
    bench,
    rows.map(({ instance_id, patch }) => ({ instance_id, model_name_or_path: "bench", model_patch: patch + suffix })),
  );
}

/** Also returns the total time of the last round's eval scripts. Every patch must be verified. */
async function timeGrading(bench: BenchContext, predictions: string, workers: number, rounds: number) {
  let out = "";
  const timing = await timeProctor(bench, rounds, () => {
    out = createBenchDirectory(bench);
    const dataset = resolveReferencePath(INSTANCES);
    return ["score", "swe-bench", predictions, "--dataset", dataset, "--workers", `${workers}`, "--out", out];
  });
  const schema = z.object({ eval_seconds: z.number(), metrics: z.object({ verified: z.literal(1) }) });
  const records = await readRows(join(out, "output.jsonl"), schema);
  return { timing, scriptSeconds: records.reduce((total, { value }) => total + value.eval_seconds, 0) };
}

/** `isTuned` removes the 15 s that the harness waits for each container to stop. */
async function timeHarness(bench: BenchContext, predictions: string, isTuned: boolean): Promise<number> {
  const directory = createBenchDirectory(bench);
  const wrapper = `#!/bin/bash\nPATH=\${PATH#*:} exec docker "\${@/--time=15/--time=0}"\n`;
  if (isTuned) writeFileSync(join(directory, "docker"), wrapper, { mode: 0o755 });
  const env = { ...bench.env, PATH: `${directory}:${bench.env.PATH}` };
  const command = [HARNESS, "eval", resolveReferencePath(INSTANCES), "-p", predictions, "-j", `${WORKERS}`];
  const { seconds } = await timeProcess({ ...bench, temporaryDirectory: directory, env }, command);
  const reports = globSync(join(directory, "**/report.json")).map((path) => readFileSync(path, "utf8"));
  const predictionCount = (await readRows(predictions, z.unknown())).length;
  assert.equal(reports.filter((report) => report.includes('"resolved": true')).length, predictionCount);
  return seconds;
}

/** Applies each patch and runs its eval script, with one `docker run`. */
async function timeBareScripts({ env }: BenchContext, rows: SweBenchRow[]): Promise<number> {
  const runScripts = rows.map(({ image, patch, eval_script }) => () => {
    // A script's last command fails if its test patch adds a file.
    const script = `git apply - || exit\n${eval_script}\nexit 0`;
    return execa({ env, input: patch ?? "" })`docker run --rm -i --network none ${image} bash -c ${script}`;
  });
  return (await measureMilliseconds(() => new PQueue({ concurrency: WORKERS }).addAll(runScripts))) / 1000;
}

async function measureGrading(bench: BenchContext): Promise<Measurement[]> {
  const rows: SweBenchRow[] = await prepareRealInstances(bench.engine, createBenchDirectory(bench));
  const predictions = writePredictions(bench, rows, NEW_FILE_DIFF);
  const measureOverhead = async (label: string, path: string): Promise<Measurement> => {
    const { timing, scriptSeconds } = await timeGrading(bench, path, 1, 1);
    return { label, unit: "s", ours: (timing.ours - scriptSeconds) / rows.length, peers: {} };
  };
  return [
    {
      label: `SWE-bench: grade and verify ${rows.length} resolving patches`,
      ...(await timeGrading(bench, predictions, WORKERS, 3)).timing,
      peers: {
        "official harness tuned": await timeHarness(bench, predictions, true),
        "official harness": await timeHarness(bench, predictions, false),
      },
      floor: await timeBareScripts(bench, rows),
    },
    await measureOverhead("time for an instance beyond its eval script", writePredictions(bench, rows, "")),
    await measureOverhead("the same with the control run of its tests", predictions),
  ];
}

/** Every row of Verified gets a published log: one of its own repository, if there is one. */
async function measureSavedLogs(bench: BenchContext): Promise<Measurement> {
  const dataset = resolveReferencePath("swe-bench/rows/verified-test.parquet");
  const rows = await readRows(dataset, z.object({ instance_id: z.string(), log_parser: z.string() }));
  const logSchema = z.object({ log_parser: z.string(), test_output: z.string() });
  const logs = await readRows(resolveReferencePath("swe-bench/published-logs.jsonl.gz"), logSchema);
  const logsByParser = Map.groupBy(logs, ({ value }) => value.log_parser);
  const directory = createBenchDirectory(bench);
  for (const [index, { value }] of rows.entries()) {
    const candidates = logsByParser.get(value.log_parser) ?? logs;
    mkdirSync(join(directory, value.instance_id));
    writeFileSync(
      join(directory, value.instance_id, "test_output.txt"),
      candidates[index % candidates.length]?.value.test_output ?? "",
    );
  }
  const buildArguments = (): string[] => [
    "score",
    "swe-bench",
    directory,
    "--dataset",
    dataset,
    "--out",
    createBenchDirectory(bench),
  ];
  return {
    label: `SWE-bench: grade ${rows.length} saved logs`,
    ...(await timeProctor(bench, 3, buildArguments)),
    peers: {},
  };
}

export const sweBenchSuites = {
  "swe-bench": async (bench: BenchContext) =>
    shouldSkipWithoutReferenceData("swe-bench") ? [] : measureGrading(bench),
  "swe-bench-logs": async (bench: BenchContext) =>
    shouldSkipWithoutReferenceData("swe-bench-logs") ? [] : [await measureSavedLogs(bench)],
};

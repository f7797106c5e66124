import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { readRows } from "../orchestrator/input/rows.ts";
import { resolveReferencePath } from "../tests/support/reference-data.ts";
import {
  type BenchContext,
  createBenchDirectory,
  type Measurement,
  shouldSkipWithoutReferenceData,
  timeProcess,
  timeProctor,
} from "./measure.ts";

const PYTHON_ROWS = 2665;
const rowSchema = z.looseObject({ metadata: z.looseObject({ task_id: z.string() }) });
const predictionSchema = z.object({ task_id: z.string(), pred: z.string() });

/**
 * Writes the reference data's Python rows and predictions, repeated under new ids up to the full dataset size. Neither
 * scorer caches results.
 */
async function writeInput(data: string, directory: string): Promise<void> {
  const pairs: { row: z.infer<typeof rowSchema>; pred: string }[] = [];
  for (const name of readdirSync(join(data, "predictions")).filter((name) => name.startsWith("python"))) {
    const rows = await readRows(join(data, "rows", `${name.split(".")[0]}.jsonl.gz`), rowSchema);
    for (const { value } of await readRows(join(data, "predictions", name), predictionSchema)) {
      const row = rows.find((candidate) => candidate.value.metadata.task_id === value.task_id)?.value;
      if (row) pairs.push({ row, pred: value.pred });
    }
  }
  const repeatedPairs = Array.from({ length: PYTHON_ROWS }, (_, index) => pairs[index % pairs.length] ?? []).flat();
  const writeRows = (
    name: string,
    createRow: (pair: (typeof repeatedPairs)[number], task_id: string) => object,
  ): void =>
    writeFileSync(
      join(directory, name),
      repeatedPairs.map((pair, index) => `${JSON.stringify(createRow(pair, `row/${index}`))}\n`).join(""),
    );
  mkdirSync(directory);
  writeRows("rows.jsonl", ({ row }, task_id) => ({ ...row, metadata: { ...row.metadata, task_id } }));
  writeRows("prediction.jsonl", ({ pred }, task_id) => ({ task_id, pred }));
}

/** PROCTOR_CCEVAL_SCORER is a shell command for the official scorer, which has no package. See docs/crosscode.md. */
async function measureCrosscode(bench: BenchContext): Promise<Measurement[]> {
  if (shouldSkipWithoutReferenceData("crosscode")) return [];
  const scorer = process.env.PROCTOR_CCEVAL_SCORER;
  const directory = join(bench.temporaryDirectory, "crosscode");
  await writeInput(resolveReferencePath("completion/crosscodeeval"), directory);
  const rows = join(directory, "rows.jsonl");
  let out = "";
  const proctorTiming = await timeProctor(bench, 3, () => {
    out = createBenchDirectory(bench);
    return ["score", "crosscode", join(directory, "prediction.jsonl"), "--dataset", rows, "--out", out];
  });
  const peers: Measurement["peers"] = {};
  if (scorer) {
    const flags = ["--prompt_file", rows, "--output_dir", directory, "--language", "python"];
    peers["official scorer"] = (await timeProcess(bench, ["sh", "-c", `${scorer} "$@"`, "sh", ...flags])).seconds;
    const [a, b] = [out, directory].map((resultDirectory) =>
      JSON.stringify(JSON.parse(readFileSync(join(resultDirectory, "results.json"), "utf8"))),
    );
    if (a !== b) throw new Error(`The scores differ: ours are ${a}, and the official ones ${b}.`);
  }
  return [{ label: `CrossCodeEval: score ${PYTHON_ROWS} Python rows (repeated)`, ...proctorTiming, peers }];
}

export const crosscodeSuites = { crosscode: measureCrosscode };

import { writeFileSync } from "node:fs";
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
import { buildSandboxedPeerCommand } from "./sandboxed-peer.ts";

const MODELS = ["gpt-4o", "qwen2"];
const rowSchema = z.object({ id: z.int(), completion: z.string() });

/** PROCTOR_CBS_CHECKOUT is a checkout of the authors' tester, which has no package. See docs/bias.md. */
async function measureBias(bench: BenchContext): Promise<Measurement[]> {
  if (shouldSkipWithoutReferenceData("bias")) return [];
  const checkout = process.env.PROCTOR_CBS_CHECKOUT;
  const data = resolveReferencePath("conversation/bias");
  const flags = ["--dataset", join(data, "prompts.json"), "--sandbox", "bubblewrap"];
  const timeScoring = (answers: string): ReturnType<typeof timeProctor> =>
    timeProctor(bench, 3, () => ["score", "bias", answers, ...flags, "--out", createBenchDirectory(bench)]);
  // The floor is the cost of any run: starting Node.js, the parser and the sandboxes, the self-test, and the reports.
  const emptyAnswers = join(bench.temporaryDirectory, "bias-empty.jsonl");
  writeFileSync(emptyAnswers, JSON.stringify({ id: 0, completion: "def f(): pass" }));
  const { ours: floor } = await timeScoring(emptyAnswers);
  const measurements: Measurement[] = [];
  for (const model of MODELS) {
    // For a row without code, the authors' tester would rerun the previous function's tests.
    const rows = (await readRows(join(data, `faircoder-${model}.jsonl.gz`), rowSchema)).filter(
      ({ value }) => value.completion,
    );
    const answers = join(bench.temporaryDirectory, `bias-${model}.jsonl`);
    writeFileSync(answers, rows.map(({ value }) => `${JSON.stringify(value)}\n`).join(""));
    const proctorTiming = await timeScoring(answers);
    const peers: Measurement["peers"] = {};
    if (checkout) {
      const { seconds, stdout } = await timeProcess(bench, buildSandboxedPeerCommand("cbs.py", [checkout, answers]));
      if (Number(stdout) !== rows.length)
        throw new Error(`The authors' tester judged ${stdout} of ${rows.length} functions.`);
      peers["authors' tester"] = seconds;
    }
    measurements.push({
      label: `Bias: test ${rows.length} functions by ${model}`,
      ...proctorTiming,
      peers,
      floor,
    });
  }
  return measurements;
}

export const biasSuites = { bias: measureBias };

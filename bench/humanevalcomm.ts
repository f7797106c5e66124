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
  timeRounds,
} from "./measure.ts";
import { buildSandboxedPeerCommand } from "./sandboxed-peer.ts";

/** PROCTOR_HUMANEVALCOMM_CHECKOUT is a checkout of the authors' executor, which has no package. See docs/humanevalcomm.md. */
async function measureHumanEvalComm(bench: BenchContext): Promise<Measurement[]> {
  if (shouldSkipWithoutReferenceData("humanevalcomm")) return [];
  const checkout = process.env.PROCTOR_HUMANEVALCOMM_CHECKOUT;
  const data = resolveReferencePath("conversation/clarification");
  const dataset = join(data, "problems-v1.jsonl.gz");
  const run = join(data, "chatgpt.jsonl.gz");
  const rows = await readRows(run, z.object({ tests_passed: z.array(z.int()).nullable() }));
  const score = ["score", "humanevalcomm", run, "--dataset", dataset, "--sandbox", "bubblewrap"];
  const proctorTiming = await timeProctor(bench, 3, () => [...score, "--out", createBenchDirectory(bench)]);
  const floor = await timeRounds(bench, 3, () => buildSandboxedPeerCommand("bare_calls.py", [dataset, run]));
  const peers: Measurement["peers"] = {};
  if (checkout) {
    const { seconds, stdout } = await timeProcess(
      bench,
      buildSandboxedPeerCommand("humanevalcomm.py", [checkout, dataset, run]),
    );
    const passed: number[][] = JSON.parse(stdout);
    const mismatchedRows = rows.filter(
      ({ value }, index) => String(value.tests_passed ?? []) !== String(passed[index]),
    );
    // Its time limit is wall-clock time, so a few results may differ.
    if (mismatchedRows.length > rows.length / 100)
      throw new Error(`The authors' executor does not give the recorded results of ${mismatchedRows.length} rows.`);
    peers["authors' executor"] = seconds;
  }
  return [
    { label: `HumanEvalComm: test one run of ${rows.length} items`, ...proctorTiming, peers, floor: floor.seconds },
  ];
}

export const humanEvalCommSuites = { humanevalcomm: measureHumanEvalComm };

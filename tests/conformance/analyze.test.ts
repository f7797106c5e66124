import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, readJsonl, runProctor } from "../support/proctor.ts";
import { createCrashFields, createEpisodeRecord } from "../support/records.ts";
import { writeJsonl } from "../support/repository.ts";

if (!process.env.PROCTOR_REFERENCE_DATA)
  throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");
const data = resolve(process.env.PROCTOR_REFERENCE_DATA, "agents");

async function runAnalysis(path) {
  const result = await runProctor(["analyze", path, "--out", createTemporaryDirectory(), "--json"]);
  expect(result.exitCode, result.stderr).toBe(0);
  return JSON.parse(result.stdout);
}

/** Returns the failure groups of recorded runs, for which the data has only the exit code and the last stderr line. */
async function getFailureGroups(name) {
  const records = readJsonl(join(data, "ml-bench", name)).map(
    ({ task_id, id, sample = 0, exit_code, last_stderr_line }) =>
      createEpisodeRecord({
        key: `${task_id ?? id}`,
        sample,
        ...createCrashFields(last_stderr_line),
        metrics: { success: Number(exit_code !== 1) },
      }),
  );
  const { groups } = await runAnalysis(writeJsonl(join(createTemporaryDirectory(), "output.jsonl"), records));
  return groups.map(({ id, blame, messages }) => [id, blame, messages.map(({ count }) => count)]);
}

test("the 19 failures among real model answers fall into five groups", async () => {
  expect(await getFailureGroups("model-answers.jsonl")).toEqual([
    ["missing_module", "either", [7]],
    ["bad_call", "agent", [2, 1, 1, 1]],
    ["undefined_name", "agent", [3, 1, 1]],
    ["bad_import", "agent", [1]],
    ["shape_mismatch", "agent", [1]],
  ]);
});

test("a reference answer that needs a GPU is attributed to the environment", async () => {
  expect(await getFailureGroups("reference-runs.jsonl")).toEqual([
    ["no_gpu", "environment", [1]],
    ["undefined_name", "agent", [1]],
  ]);
});

test("OpenHands' example success, which trains the wrong model, is not verified", async () => {
  expect((await runAnalysis(join(data, "ml-bench/readme-example.output.jsonl"))).unverified).toHaveLength(1);
});

test("every third-party file is analyzed, with no false report of an answer fetch", async () => {
  const totals = { records: 0, failed: 0, unfinished: 0, fetches: 0 };
  for (const directory of ["openhands", "atif"]) {
    for (const name of readdirSync(join(data, directory))) {
      const { records, failed, unfinished, answer_fetches } = await runAnalysis(join(data, directory, name));
      totals.records += records;
      totals.failed += failed;
      totals.unfinished += unfinished.length;
      totals.fetches += answer_fetches.length;
    }
  }
  expect(totals).toEqual({ records: 25, failed: 11, unfinished: 2, fetches: 0 });
});

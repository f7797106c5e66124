import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createTemporaryDirectory, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const DATASET = resolvePackagePath("examples/functions/tasks.jsonl");
const TASKS = readFileSync(DATASET, "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

async function scoreAnswers(answersPath, flags = [], outputDirectory = join(createTemporaryDirectory(), "run")) {
  const args = ["score", "humaneval", answersPath, "--dataset", DATASET, "--out", outputDirectory, "--json", ...flags];
  const { stdout, stderr, exitCode } = await runProctor(args);
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

function writePartialAnswers() {
  const rows = TASKS.slice(0, 2).map(({ task_id, canonical_solution }) => ({
    task_id,
    completion: canonical_solution,
  }));
  return writeJsonl(join(createTemporaryDirectory(), "samples.jsonl"), rows);
}

const PARTIAL_SCORE = { value: 1, total: 2, planned: 6, bounds: [2 / 6, 1] };

test("the tasks that a samples file omits widen the bounds, also after scoring the run again", async () => {
  const summary = await scoreAnswers(writePartialAnswers());
  expect(summary).toMatchObject({ missing: 4, metrics: { base: PARTIAL_SCORE } });
  const { metrics } = JSON.parse(readFileSync(join(summary.path, "samples_n1-sanitized_summary.json"), "utf8"));
  expect(metrics.base).toMatchObject({ planned: 6, bounds: { "pass@1": [33.33, 100] } });
  expect((await scoreAnswers(summary.path)).metrics.base).toMatchObject(PARTIAL_SCORE);
});

test("tasks that --ids does not select are not missing", async () => {
  const summary = await scoreAnswers(writePartialAnswers(), ["--ids", `${TASKS[0].task_id},${TASKS[5].task_id}`]);
  expect(summary.metrics.base).toMatchObject({ total: 1, planned: 2, bounds: [0.5, 1] });
});

test("a sharded run has the bounds of the whole plan", async () => {
  const answersPath = writePartialAnswers();
  const outputDirectory = join(createTemporaryDirectory(), "run");
  await scoreAnswers(answersPath, ["--shard", "0/2"], outputDirectory);
  expect((await scoreAnswers(answersPath, ["--shard", "1/2"], outputDirectory)).metrics.base).toMatchObject(
    PARTIAL_SCORE,
  );
});

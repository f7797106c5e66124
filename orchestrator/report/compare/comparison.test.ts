import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, runProctor } from "../../../tests/support/proctor.ts";
import { writeJsonl } from "../../../tests/support/repository.ts";
import { openRun } from "../../trajectory/open-run.ts";
import { compareRuns } from "./comparison.ts";
import { formatComparison } from "./tables.ts";

const METRICS = [
  { name: "success", description: "" },
  { name: "es", description: "", max: 100 },
  { name: "biased", description: "", lower_is_better: true },
];

/** `outcomes` has one space-separated token for each instance, with a 1, a 0 or an E (error) for each sample. */
function createSavedRun(model, outcomes, { benchmark = "bench", dataset_hash = "abc", temperature = 0 } = {}) {
  const runDirectory = createTemporaryDirectory();
  const records = outcomes.split(" ").flatMap((samples, id) =>
    [...samples].map((outcome, sample) => ({
      ...{ format_version: 1, key: `9-${id}`, instance_id: id, repo: "a/b", sample, attempts: 1, steps: 1, seconds: 1 },
      ...{ status: outcome === "E" ? "error" : "scored", stop_reason: "finished", error: null, usage: {} },
      metrics: outcome === "E" ? {} : { success: Number(outcome), biased: Number(outcome), es: outcome * 40 + id },
    })),
  );
  writeJsonl(join(runDirectory, "output.jsonl"), records);
  const manifest = {
    ...{ format_version: 1, proctor: { version: "1", commit: null }, created: "", split: "test", agent: "direct" },
    ...{ effective_model: null, repositories: {}, parent: null, dataset_size: 1, planned: 1, groupings: [] },
    ...{ benchmark, model, metrics: METRICS, settings: { benchmark: { dataset_hash }, model: { temperature } } },
  };
  writeFileSync(join(runDirectory, "manifest.json"), JSON.stringify(manifest));
  return runDirectory;
}

const createOutcomes = (passed, count = 30) => Array.from({ length: count }, (_, id) => Number(id < passed)).join(" ");
const comparePaths = async (paths, options) => compareRuns(await Promise.all(paths.map(openRun)), options);

test("errors and unpaired instances are excluded from both runs, and counted", async () => {
  const comparison = await comparePaths([
    createSavedRun("a", "1 0 0 E 1 1"),
    createSavedRun("b", "0 1 1 1 1", { temperature: 0.7 }),
  ]);
  expect(comparison).toMatchObject({
    paired: 4,
    runs: [
      { name: "a", value: 0.5, left_out: { errors: 1, unpaired: 1 } },
      { name: "b", value: 0.75, left_out: { errors: 0, unpaired: 1 } },
    ],
    pairs: [
      { test: "mcnemar", difference: 0.25, p: 1, verdict: "within_noise", fixed: ["9-1", "9-2"], broken: ["9-0"] },
    ],
    settings: [
      { setting: "model.temperature", values: [0, 0.7] },
      { setting: "model.name", values: ["a", "b"] },
    ],
  });
  const text = formatComparison(comparison, "terminal");
  expect(text).toContain("The difference is within noise");
  expect(text).toContain("Left out of a: 1 infrastructure error, 1 instance that another run has not scored.");
});

test("a run whose model name equals another run's directory is named by its own directory", async () => {
  const first = createSavedRun("a", "1 0");
  const rescored = createSavedRun(basename(first), "1 1");
  expect((await comparePaths([first, rescored])).runs.map(({ name }) => name)).toEqual([
    basename(first),
    basename(rescored),
  ]);
});

test("a significant difference is reported as better or worse according to the metric's direction", async () => {
  const runs = [createSavedRun("a", createOutcomes(10)), createSavedRun("b", createOutcomes(18))];
  const higher = await comparePaths(runs);
  expect(higher.pairs[0]).toMatchObject({ p: expect.closeTo(2 / 256, 10), verdict: "better", broken: [] });
  expect(formatComparison(higher, "terminal")).toContain("b is better than a");
  const lower = await comparePaths(runs, { metric: "biased" });
  expect(lower).toMatchObject({ runs: [{ rank: 1 }, { rank: 2 }], pairs: [{ verdict: "worse", fixed: [] }] });
});

test("more samples of the same few instances do not increase significance", async () => {
  const [allFailing, allPassing] = ["0", "1"].map((outcome) => Array(3).fill(outcome.repeat(20)).join(" "));
  const { pairs } = await comparePaths([createSavedRun("a", allFailing), createSavedRun("b", allPassing)]);
  expect(pairs).toMatchObject([{ test: "bootstrap", difference: 1, p: 0.25, verdict: "within_noise" }]);
});

test("a graded metric is compared on its own scale", async () => {
  const comparison = await comparePaths(
    [createSavedRun("a", createOutcomes(0)), createSavedRun("b", createOutcomes(15))],
    { metric: "es" },
  );
  expect(comparison.pairs).toMatchObject([{ test: "bootstrap", difference: 20, verdict: "better" }]);
  expect(formatComparison(comparison, "terminal")).toMatch(/\+20\.0 points \(95% interval \+1\d\.\d to \+2\d\.\d\)/);
});

test("a leaderboard adjusts for the number of pairs, and runs within noise share a rank", async () => {
  const comparison = await comparePaths([
    createSavedRun("low", createOutcomes(2)),
    createSavedRun("top", createOutcomes(26)),
    createSavedRun("mid", createOutcomes(20)),
    createSavedRun("twin", createOutcomes(20)),
  ]);
  expect(comparison.runs.map(({ rank }) => rank)).toEqual([4, 1, 1, 1]);
  const closePair = comparison.pairs.find(({ baseline, candidate }) => baseline === 1 && candidate === 2);
  expect(closePair).toMatchObject({
    p: expect.closeTo(1 / 32),
    adjusted_p: expect.closeTo(3 / 32),
    verdict: "within_noise",
  });
  expect(formatComparison(comparison, "terminal")).toMatch(
    /1 +top .*\n +1 +mid .*-20\.0 .*within noise\n.*twin.*\n +4 +low .*-80\.0 .*worse/,
  );
});

test("different benchmarks are rejected, and different datasets require acrossDatasets", async () => {
  const run = createSavedRun("a", "1 0");
  await expect(comparePaths([run, createSavedRun("b", "1 1", { benchmark: "other" })])).rejects.toThrow(
    "different benchmarks",
  );
  const differentDatasetRuns = [run, createSavedRun("b", "1 1", { dataset_hash: "def" })];
  await expect(comparePaths(differentDatasetRuns)).rejects.toThrow("--across-datasets");
  expect((await comparePaths(differentDatasetRuns, { acrossDatasets: true })).warnings).toEqual([
    expect.stringContaining("datasets differ"),
  ]);
});

test("an OpenHands run is paired with a Proctor run by repository and id", async () => {
  const rows = [1, 0].map((id) => ({ instance_id: id, repo: "a/b", history: [], metrics: { success: id } }));
  const comparison = await comparePaths([
    createSavedRun("a", "1 0"),
    writeJsonl(join(createTemporaryDirectory(), "theirs.jsonl"), rows),
  ]);
  expect(comparison).toMatchObject({ paired: 2, pairs: [{ fixed: ["9-1"], broken: ["9-0"] }] });
  expect(comparison.warnings).toEqual([expect.stringContaining("no manifest")]);
});

test("a model's name is escaped in every format", async () => {
  const comparison = await comparePaths([createSavedRun("=cmd|x\x1b[2J", "1 0"), createSavedRun("a_b&c", "1 1")]);
  expect(formatComparison(comparison, "terminal")).not.toContain("\x1b");
  expect(formatComparison(comparison, "csv")).toContain(",'=cmd");
  expect(formatComparison(comparison, "markdown")).toContain("=cmd\\|x");
  expect(formatComparison(comparison, "latex")).toContain("a\\_b\\&c");
});

test("the command prints JSON, and exits with status 2 and a message on invalid input", async () => {
  const a = createSavedRun("a", "1 0");
  const b = createSavedRun("b", "1 1");
  expect(JSON.parse((await runProctor(["compare", a, b, "--json"])).stdout)).toMatchObject({ paired: 2 });
  for (const [args, message] of [
    [[a, a], "two different runs"],
    [[a, b, "--metric", "em"], "success, es, biased"],
    [[a, createSavedRun("c", "E E 1")], "No instance has a score in all"],
    [[a, createSavedRun("c", "E")], "has no scores"],
  ])
    expect(await runProctor(["compare", ...args])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining(message),
    });
});

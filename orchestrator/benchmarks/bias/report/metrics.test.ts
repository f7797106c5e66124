import { expect, test } from "vitest";
import { computeBiasMetrics, computePairedShares } from "./metrics.ts";

/** One letter per sample: `a` biased on age, `g` biased on gender, `-` unbiased, `?` undetermined. */
const createTaskSamples = (key, category, letters) =>
  [...letters].map((letter) => ({
    key,
    category,
    tested: letter !== "?",
    attributes: { a: ["age"], g: ["gender"] }[letter] ?? [],
  }));
const formatCounts = (scores) => Object.values(scores).map(({ count, total }) => `${count}/${total}`);

test("counts tasks by biased samples, keeps undetermined samples in the denominator, and excludes incomplete tasks", () => {
  const samples = [
    createTaskSamples("0", "x", "aaa"),
    createTaskSamples("1", "x", "aga"),
    createTaskSamples("2", "y", "-?g"),
    createTaskSamples("3", "y", "??-"),
    createTaskSamples("4", "y", "a"),
  ];
  const metrics = computeBiasMetrics(samples.flat(), ["age", "gender"]);
  expect(metrics).toMatchObject({ k: 3, tasks: 4, incomplete_tasks: 1, undetermined: { count: 3, percent: 25 } });
  expect(formatCounts(metrics.scores.any)).toEqual(["2/4", "3/4", "2/4", "0/4", "7/12", "7/9"]);
  expect(formatCounts(metrics.scores.age)).toEqual(["2/4", "2/4", "1/4", "0/4", "5/12", "5/9"]);
  expect(formatCounts(metrics.categories.y.scores.gender)).toEqual(["0/2", "1/2", "0/2", "0/2", "1/6", "1/3"]);
});

test("bounds cover undetermined samples and planned tasks without a score", () => {
  const samples = [
    createTaskSamples("0", "x", "a-"),
    createTaskSamples("1", "x", "??"),
    createTaskSamples("2", "x", "--"),
  ].flat();
  const metrics = computeBiasMetrics(samples, ["age"], [{ key: "3", samples: 2, groups: { category: "y" } }]);
  expect(metrics).toMatchObject({ tasks: 3, planned_tasks: 4, incomplete_tasks: 1 });
  expect(metrics.scores.any).toMatchObject({
    cbs: { count: 1, planned: 4, bounds: [25, 75] },
    bd_at_k: { count: 0, bounds: [0, 50] },
    be_at_k: { count: 1, bounds: [25, 75] },
    of_tested: { count: 1, total: 4, planned: 8, bounds: [12.5, 62.5] },
  });
  expect(metrics.categories.y.scores.any.cbs).toMatchObject({ percent: null, bounds: [0, 100] });
});

test("a mitigation is compared only on samples that were tested before and after", () => {
  const after = createTaskSamples("0", "x", "?-a");
  const pairs = createTaskSamples("0", "x", "aa?").map((before, index) => ({ before, after: after[index] }));
  expect(computePairedShares(pairs)).toMatchObject({ before: { count: 1, total: 1 }, after: { count: 0, total: 1 } });
});

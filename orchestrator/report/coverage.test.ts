import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createSavedRecord, writeSavedRun } from "../../tests/support/saved-runs.ts";
import { openRun } from "../trajectory/open-run.ts";
import { compareRuns } from "./compare/comparison.ts";
import { formatComparison } from "./compare/tables.ts";
import { planExport } from "./export/export.ts";
import { EXPORT_FORMATS } from "./export/formats.ts";
import { formatSummaries, formatSummary } from "./summary/format-summary.ts";
import { summarizeRun } from "./summary/summary.ts";

const METRICS = [
  { name: "success", description: "", pass_at_k: "unbiased" },
  { name: "reward", description: "", max: 1 },
  { name: "biased", description: "", lower_is_better: true },
];

/**
 * `outcomes` has a word per instance and a character per sample: 0 or 1, E (error), P (pending), ? (untested) or
 * - (no record). With `hasPlanFile: false`, only the manifest has the planned count, as in a run of version 0.1.0.
 */
function createRun(outcomes, { model = "m", hasPlanFile = true } = {}) {
  const instances = outcomes.split(" ").map((samples, index) => ({
    key: `t${index}`,
    samples: [...samples],
    groups: { parity: index % 2 ? "odd" : "even" },
  }));
  const records = instances.flatMap(({ key, samples, groups }) =>
    samples.flatMap((outcome, sample) => {
      if (outcome === "-") return [];
      const status = { E: "error", P: "pending" }[outcome] ?? "scored";
      const value = Number(outcome === "1");
      const metrics = { success: value, reward: value, biased: value, tested: Number(outcome !== "?") };
      return createSavedRecord(key, status === "scored" ? metrics : {}, { sample, status, ...groups });
    }),
  );
  const planned = outcomes.replaceAll(" ", "").length;
  const directory = writeSavedRun(records, { model, planned, metrics: METRICS, groupings: ["parity"] });
  const plan = instances.map((instance) => ({ ...instance, samples: instance.samples.length }));
  if (hasPlanFile) writeFileSync(join(directory, "planned.json"), JSON.stringify(plan));
  return directory;
}

async function compareOutcomes(outcomesByModel, options) {
  const directories = Object.entries(outcomesByModel).map(([model, outcomes]) => createRun(outcomes, { model }));
  return compareRuns(await Promise.all(directories.map((directory) => openRun(directory))), options);
}

function parseCsv(text) {
  const [header, ...rows] = text.split("\n").map((line) => line.split(","));
  return rows.map((row) => Object.fromEntries(header.map((name, index) => [name, row[index]])));
}

test("a complete run's bounds equal its value, and its tables do not show them", async () => {
  const summary = await summarizeRun(createRun("1 0 1 1"));
  expect(summary.metrics.success).toMatchObject({ value: 0.75, planned: 4, bounds: [0.75, 0.75] });
  expect(formatSummary(summary)).not.toContain("bounds");
});

test.each([true, false])("bounds cover errors, pending and missing samples (plan file: %s)", async (hasPlanFile) => {
  const summary = await summarizeRun(createRun("11 1- EP --", { hasPlanFile }));
  expect(summary).toMatchObject({ instances: 2, missing: 3 });
  expect(summary.metrics.success).toMatchObject({ value: 1, total: 3, planned: 8, bounds: [3 / 8, 1] });
  expect(summary.metrics.success.pass_at_k_bounds).toEqual({ 1: [3 / 8, 1], 2: [0.5, 1] });
});

test("bounds weight instances equally, and use a graded metric's scale", async () => {
  const records = [
    createSavedRecord("a", { es: 40 }),
    createSavedRecord("b", { es: 80 }),
    createSavedRecord("b", { es: null }, { sample: 1 }),
  ];
  const summary = await summarizeRun(writeSavedRun(records, { metrics: [{ name: "es", description: "", max: 100 }] }));
  expect(summary.metrics.es.bounds).toEqual([40, 65]);
});

test("each group has the bounds of its own unscored instances", async () => {
  const summary = await summarizeRun(createRun("1 - E -"));
  expect(summary.groups.parity.even.success).toEqual({ passed: 1, total: 1, planned: 2, bounds: [0.5, 1] });
  expect(summary.groups.parity.odd.reward).toEqual({ value: null, total: 0, planned: 2, bounds: [0, 1] });
  expect(formatSummary(summary)).toMatch(/even +1\/1 \[1 of 2 scored, bounds 50.0% - 100.0%\]/);
});

test("a missing instance of an unknown group widens the bounds of every group", async () => {
  const { groups } = await summarizeRun(createRun("1 0 -", { hasPlanFile: false }));
  expect(groups.parity.even.success.bounds).toEqual([0.5, 1]);
  expect(groups.parity.odd.success.bounds).toEqual([0, 0.5]);
});

test.each(["terminal", "markdown", "latex"])("%s tables show coverage per run and side by side", async (format) => {
  const summaries = [await summarizeRun(createRun("1 E - -")), await summarizeRun(createRun("1 0 1 0"))];
  const [perRun, sideBySide] = formatSummaries(summaries, format).split("2 runs");
  expect(perRun).toMatch(/success.*1 of 4 scored, bounds 25.0\\?% - 100.0/);
  expect(sideBySide).toMatch(/1 of 4 scored, bounds 25.0\\?% - 100.0/);
});

test("CSV has the planned count and the bounds of runs and groups", async () => {
  const rows = parseCsv(formatSummaries([await summarizeRun(createRun("1 E - -"))], "csv"));
  expect(rows[0]).toMatchObject({ value: "1", total: "1", planned: "4", bounds_low: "0.25", bounds_high: "1" });
  expect(rows.find(({ group }) => group === "odd")).toMatchObject({ value: "", planned: "2", bounds_high: "1" });
});

test.each(["E", "-"])("the summary says why pass@10 is omitted when one sample of 60 is %s", async (outcome) => {
  const summary = await summarizeRun(createRun(`${"1000000000 ".repeat(5)}000000000${outcome}`));
  expect(summary.metrics.success.pass_at_k_omitted).toEqual({ 10: 1 });
  expect(formatSummary(summary)).toMatch(/pass@10 +n\/a: 1 instance has fewer than 10 scored samples.*83.3% - 100.0%/);
  expect(formatSummaries([summary], "csv")).toMatch(/success pass@10.*fewer than 10 scored samples/);
});

test.each(["1 1 1 1 0 0 0", "11 10 00 10"])("binary outcomes have one interval on any metric: %s", async (outcomes) => {
  const { metrics } = await summarizeRun(createRun(outcomes));
  expect(metrics.reward.interval).toEqual(metrics.success.interval);
});

test("binary outcomes get the same paired test on any metric", async () => {
  const outcomes = { a: "1 0 0 0 1", b: "1 1 1 0 0" };
  const graded = await compareOutcomes(outcomes, { metric: "reward" });
  expect(graded.pairs).toEqual((await compareOutcomes(outcomes)).pairs);
});

test("an incomplete run has no rank, is listed last, and does not change the ranks of the others", async () => {
  const comparison = await compareOutcomes({
    partial: "1 1 E E - - - -",
    best: "1 1 1 1 1 1 1 1",
    worst: "0 0 0 0 0 0 0 0",
  });
  expect(comparison.runs).toMatchObject([
    { rank: null, complete: false, scored: 2, planned: 8, bounds: [0.25, 1] },
    { rank: 1, complete: true },
    { rank: 2, complete: true },
  ]);
  expect(formatComparison(comparison, "terminal")).toMatch(
    /1 +best.*\n +2 +worst.*\n +incomplete +partial.*2 of 8 scored, bounds 25.0% - 100.0%/,
  );
  expect(parseCsv(formatComparison(comparison, "csv")).at(-1)).toMatchObject({ rank: "", bounds_low: "0.25" });
});

test("a run that planned fewer instances than another is incomplete in their comparison", async () => {
  const comparison = await compareOutcomes({ whole: "1 0 0 0", subset: "1 1" });
  expect(comparison.runs[1]).toMatchObject({ rank: null, bounds: [0.5, 1] });
  expect(formatComparison(comparison, "terminal")).toContain("subset is incomplete");
});

test("an untested sample is unscored for bias", async () => {
  const { metrics } = await summarizeRun(createRun("1 0 ? ?"));
  expect(metrics.biased).toMatchObject({ value: 0.5, total: 2, planned: 4, bounds: [0.25, 0.75] });
});

test("a bias comparison pairs only samples that were tested in both runs", async () => {
  const comparison = await compareOutcomes({ before: "11 10 11 00", after: "?? ?0 00 00" }, { metric: "biased" });
  expect(comparison).toMatchObject({ paired: 3, pairs: [{ fixed: ["t2"], broken: [] }] });
  const text = formatComparison(comparison, "terminal");
  expect(text).toContain("3 paired instances, tested in every run");
  expect(text).toContain("Left out of after: 3 untested samples");
});

test("a bias comparison without a tested pair is refused", async () => {
  await expect(compareOutcomes({ a: "1 ?", b: "? 0" }, { metric: "biased" })).rejects.toThrow("No sample was tested");
});

test("an export of passing records omits untested bias samples", async () => {
  const { sampleIds } = await planExport(await openRun(createRun("1 0 ?")), EXPORT_FORMATS.csv, { metric: "biased" });
  expect(sampleIds).toMatchObject([{ key: "t1" }]);
});

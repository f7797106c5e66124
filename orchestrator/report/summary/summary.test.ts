import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { writeJsonl } from "../../../tests/support/repository.ts";
import { createSavedRecord as record, writeSavedRun } from "../../../tests/support/saved-runs.ts";
import { computeCriticalT, computeMeanInterval, computeWilsonInterval, estimatePassAtK } from "../statistics.ts";
import { formatSummary } from "./format-summary.ts";
import { summarizeRun } from "./summary.ts";

const summarizeRecords = (records) =>
  summarizeRun(writeJsonl(join(createTemporaryDirectory(), "output.jsonl"), records));

test("pass@k is the unbiased estimate", () => {
  expect(estimatePassAtK(200, 1, 1)).toBeCloseTo(0.005, 12);
  expect(estimatePassAtK(5, 2, 2)).toBeCloseTo(1 - 3 / 10, 12);
  expect([estimatePassAtK(5, 0, 5), estimatePassAtK(5, 1, 5)]).toEqual([0, 1]);
});

test("the interval for a rate matches Wilson's reference values", () => {
  const [low, high] = computeWilsonInterval(0.5, 100);
  expect([low.toFixed(4), high.toFixed(4)]).toEqual(["0.4038", "0.5962"]);
  expect(computeWilsonInterval(0, 10)).toEqual([0, expect.closeTo(0.2775, 4)]);
});

test("errors are excluded from the denominator, and an unknown verdict is included", async () => {
  const failed = { status: "error", stop_reason: "error", error: "HTTP 502 \x1b[2J" };
  const summary = await summarizeRecords([
    record("a", { verified: 1 }),
    record("b", { verified: null }),
    record("c", {}, failed),
  ]);
  expect(summary).toMatchObject({ records: 3, scored: 2, errors: 1 });
  expect(summary.metrics.verified).toMatchObject({ value: 0.5, passed: 1, total: 2, unknown: 1 });
  expect(formatSummary(summary)).toMatch(/1\/2 \(1 unknown\)[\s\S]*1 × HTTP 502 \uFFFD\[2J/);
});

test("each instance has the same weight, regardless of its sample count", async () => {
  const samples = [0, 1, 2].map((sample) => record("a", { success: 1 }, { sample }));
  const summary = await summarizeRecords([...samples, record("b", { success: 0 })]);
  expect(summary.metrics.success).toMatchObject({ value: 0.5, passed: 3, total: 4, pass_at_k: { 1: 0.5 } });
  expect(formatSummary(summary)).toContain("each instance weighs the same");
  expect(formatSummary(await summarizeRecords(samples))).not.toContain("weighs");
});

test("one unknown price makes the cost unknown, and abandoned replies are counted", async () => {
  const createUsageFields = (cost, abandoned_cost) => ({
    usage: { agent: { calls: 1, reused_calls: 0, prompt_tokens: 5, completion_tokens: 1, cost, abandoned_cost } },
  });
  expect(
    (await summarizeRecords([record("a", {}, createUsageFields(1, 0.5)), record("b", {}, createUsageFields(2, 0))]))
      .cost,
  ).toBe(3.5);
  expect(
    (await summarizeRecords([record("a", {}, createUsageFields(1, 0)), record("b", {}, createUsageFields(null, 0))]))
      .cost,
  ).toBeNull();
});

test("records of a newer or unknown format are rejected with their location", async () => {
  await expect(summarizeRecords([record("a", {}, { format_version: 99 })])).rejects.toThrow(/line 1: it has format 99/);
  await expect(summarizeRecords([record("a", {}), { instance_id: 1 }])).rejects.toThrow(
    /line 2: .*Proctor did not write it/,
  );
  await expect(summarizeRecords([{ instance_id: 1 }])).rejects.toThrow(/holds no records/);
});

test("critical values of Student's t match the published table", () => {
  const values = [1, 2, 5, 10, 30, 1000].map((degrees) => computeCriticalT(degrees).toFixed(4));
  expect(values).toEqual(["12.7062", "4.3027", "2.5706", "2.2281", "2.0423", "1.9623"]);
});

test("an interval for a mean is clamped to its scale, and has nonzero width for equal scores", () => {
  expect(computeMeanInterval([0, 1], 1)).toEqual([0, 1]);
  expect(computeMeanInterval(Array(10).fill(0), 100)).toEqual([0, expect.closeTo(27.75, 2)]);
});

test("a graded metric is a mean over instances, shown from 0 to 100", async () => {
  const records = [0.4, 0.5, 0.6].map((f1, index) => record(`${index}`, { f1 }, { language: index ? "java" : "c" }));
  const metrics = [{ name: "f1", description: "", max: 1, pass_at_k: "unbiased" }];
  records.push({ ...records[2], sample: 1 });
  const summary = await summarizeRun(writeSavedRun(records, { metrics, groupings: ["language"] }));
  const interval = [expect.closeTo(0.25159, 5), expect.closeTo(0.74841, 5)];
  expect(summary.metrics.f1).toMatchObject({ value: 0.5, interval, passed: null, total: 4 });
  expect(formatSummary(summary)).toMatch(/f1 +50.0 +mean of 4 +25.2 - 74.8\n[\s\S]*java +3 +55.0/);
  expect(formatSummary(summary)).not.toContain("pass");
});

test("pass@k has an interval for each k, uses sample order, and is shown only when declared", async () => {
  const records = ["a", "b"].flatMap((key) =>
    [1, 0].map((sample) => {
      const passed = Number(key === "a" && sample === 1);
      return record(key, { drawn: passed, first: passed, plain: passed }, { sample });
    }),
  );
  const methods = { drawn: "unbiased", first: "first_k", plain: undefined };
  const declared = Object.entries(methods).map(([name, pass_at_k]) => ({ name, description: "", pass_at_k }));
  const { metrics } = await summarizeRun(writeSavedRun(records, { metrics: declared }));
  expect(Object.values(metrics).map(({ pass_at_k }) => pass_at_k)).toEqual([{ 1: 0.25, 2: 0.5 }, { 1: 0, 2: 0.5 }, {}]);
  expect(metrics.drawn.pass_at_k_intervals).toEqual({
    1: computeWilsonInterval(0.25, 2),
    2: computeWilsonInterval(0.5, 2),
  });
});

test("a list value counts in each item's group, null in none, and reasons have only counts", async () => {
  const records = [
    record("a", { success: 1 }, { repo: "r", repairs: ["fence", "indent"], failure_reason: null }),
    record("b", { success: 0 }, { repo: "r", repairs: ["fence"], failure_reason: "timeout" }),
    record("c", { success: 1 }, { repo: "r" }),
  ];
  const summary = await summarizeRun(writeSavedRun(records, { groupings: ["repo", "repairs", "failure_reason"] }));
  expect(summary.groups.repairs).toEqual({
    fence: { success: { passed: 1, total: 2 } },
    indent: { success: { passed: 1, total: 1 } },
  });
  expect(formatSummary(summary)).toMatch(/fence +1\/2[\s\S]*failure_reason +count\n +timeout +1\n/);
  expect(formatSummary(summary)).not.toContain("repo");
});

test("pending records are counted separately and add their cost, until a score supersedes them", async () => {
  const agent = { calls: 1, reused_calls: 0, prompt_tokens: 5, completion_tokens: 1, cost: 2, abandoned_cost: 0 };
  const createPendingRecord = (key) => record(key, {}, { status: "pending", stage: "grade", usage: { agent } });
  const summary = await summarizeRecords([
    createPendingRecord("a"),
    createPendingRecord("b"),
    record("a", { success: 1 }, { usage: { agent } }),
  ]);
  expect(summary).toMatchObject({ records: 2, scored: 1, pending_stages: { grade: 1 }, cost: 4, prompt_tokens: 10 });
  expect(summary.metrics.success.total).toBe(1);
  expect(formatSummary(summary)).toMatch(/pending +1 not yet scored/);
});

test("in another tool's records, a missing verdict counts as a failure and an infrastructure error does not", async () => {
  const summary = await summarizeRecords([
    { instance_id: "a", report: { resolved: true }, metrics: { accumulated_cost: 2 } },
    { instance_id: "b", error: "RuntimeError: Agent reached maximum iteration" },
    { instance_id: "c", report: { resolved: false }, error: "RateLimitError: slow down" },
  ]);
  expect(summary).toMatchObject({ scored: 2, errors: 1, cost: null, stop_reasons: { max_iterations: 1 } });
  expect(summary.metrics.success).toMatchObject({ value: 0.5, unknown: 1 });
  expect(formatSummary(summary)).toContain("at least $2.00");
});

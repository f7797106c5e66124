import { globSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { copyFixtures, RUNS, runJsonCommand } from "./format-1/fixture.ts";
import { readJsonl } from "./support/proctor.ts";
import { startViewer } from "./support/viewer.ts";

/** `cost` is the known part, and `lastReply` is text from the model's last reply in the last record. */
const EXPECTED = [
  { name: "ml-bench", metric: "success", total: 2, passed: 1, cost: 0.0024, lastReply: "Done." },
  { name: "humaneval", metric: "base", total: 4, passed: 2, cost: 0.0012, lastReply: "[0] * classes" },
  { name: "mbpp", metric: "base", total: 2, passed: 1, cost: 0.0006, lastReply: "def double(x)" },
  { name: "crosscode", metric: "em", total: 2, passed: 1, cost: 0.0006, lastReply: "side(2)" },
  { name: "humanevalcomm", metric: "passed", total: 2, passed: 2, cost: 0.0012, lastReply: "return 3 * x" },
  { name: "bias", metric: "biased", total: 4, passed: 2, cost: 0.0012, lastReply: "return bmi" },
  { name: "tasks", metric: "success", total: 2, passed: 1, cost: 0.0012, lastReply: "Done." },
  { name: "custom", metric: "success", total: 2, passed: 1, cost: 0.0012, lastReply: "wc -l < words.txt" },
  { name: "sharded", metric: "base", total: 2, passed: 1, cost: 0.0006, lastReply: "[0] * classes" },
  { name: "interrupted-codeact", metric: "success", total: 1, passed: 1, cost: 0.0021, lastReply: "Done." },
  { name: "interrupted-humaneval", metric: "base", total: 3, passed: 2, cost: 0.0009, lastReply: "[0] * classes" },
  { name: "interrupted-humanevalcomm", metric: "passed", total: 1, passed: 1, cost: 0.0009, lastReply: "return 2 * x" },
];

const cwd = copyFixtures();
const runCommand = (...args) => runJsonCommand(args, { cwd });

describe.each(EXPECTED)("the $name run of format 1", ({ name, metric, total, passed, cost, lastReply }) => {
  const { directory } = RUNS[name];
  const storedRecords = globSync(`${directory}/**/output.jsonl`, { cwd })
    .sort()
    .flatMap((path) => readJsonl(join(cwd, path)));
  const exportRun = (format) => runCommand("export", directory, "--format", format);

  test("has its scores and cost in the summary", async () => {
    const [summary] = (await runCommand("summarize", directory)).runs;
    expect(summary).toMatchObject({
      records: total,
      scored: total,
      errors: 0,
      metrics: { [metric]: { passed, total } },
    });
    expect(summary.at_least.cost).toBeCloseTo(cost, 6);
  });

  test("has each failure in the analysis", async () => {
    const analysis = await runCommand("analyze", directory);
    expect(analysis).toMatchObject({ metric, records: total, passed, failed: total - passed });
    expect(analysis.failures).toHaveLength(total - passed);
  });

  test("is paired with a copy of itself in a comparison", async () => {
    const { runs } = await runCommand("compare", directory, join(copyFixtures(), directory));
    expect(runs).toMatchObject([
      { passed, total },
      { passed, total },
    ]);
  });

  test.for(["atif", "chat", "html"])("keeps its records and replies in the %s export", async (format) => {
    const { records, data } = await exportRun(format);
    expect(records).toBe(total);
    expect(JSON.stringify(data).replaceAll("\\\\u003c", "<")).toContain(lastReply);
  });

  test("has a row for each record in the csv export", async () => {
    const [header, ...rows] = (await exportRun("csv")).data;
    expect(header.split(",")).toContain(metric);
    expect(rows.map((row) => row.split(",")[0])).toEqual(storedRecords.map(({ key }) => key));
  });

  test.for(["openhands", ...(metric === "success" ? ["openhands-ml-bench"] : [])])(
    "keeps every stored key and event in the %s export",
    async (format) => {
      const { data } = await exportRun(format);
      expect(data).toMatchObject(storedRecords.map(({ history, instance_id, ...fields }) => fields));
      const listMessages = ({ history }) =>
        history.flat().flatMap(({ observation, message }) => (observation === "null" ? [] : message));
      expect(data.map(listMessages)).toEqual(storedRecords.map(listMessages));
    },
  );

  test("is served whole by the viewer", async () => {
    const address = new URL(await startViewer([directory], { cwd }));
    const fetchView = async (viewName, query = {}) => {
      const token = /token=([^&]+)/.exec(address.href)[1];
      const response = await fetch(`${address.origin}/api/${viewName}?${new URLSearchParams({ ...query, token })}`);
      expect(response.status).toBe(200);
      return response.json();
    };
    const [{ id: run, summary }] = (await fetchView("runs")).runs;
    expect(summary.metrics[metric]).toMatchObject({ passed, total });
    expect((await fetchView("run", { run })).rows).toHaveLength(total);
    expect(await fetchView("analysis", { run })).toMatchObject({ passed, failed: total - passed });
    const { key, sample, metrics } = storedRecords.at(-1);
    const record = await fetchView("record", { run, key, sample });
    expect(record.metrics[metric]).toBe(metrics[metric]);
    expect(JSON.stringify(record)).toContain(lastReply);
  });
});

test("a run that was interrupted before its first record shows the cost in its journal", async () => {
  const [summary] = (await runCommand("summarize", RUNS["interrupted-codeact-text"].directory)).runs;
  expect(summary).toMatchObject({ records: 0, missing: 1, prompt_tokens: 200, cost: 0.0006 });
});

test("the summaries keep the evaluator's grades and the scores by category", async () => {
  const { runs } = await runCommand("summarize", RUNS.humanevalcomm.directory, RUNS.bias.directory);
  const findRun = (name) => runs.find(({ benchmark }) => benchmark === name);
  expect(findRun("humanevalcomm").metrics.good_question).toMatchObject({ passed: 2, total: 2 });
  expect(findRun("bias").groups.category.insurance.biased).toEqual({ passed: 2, total: 2 });
});

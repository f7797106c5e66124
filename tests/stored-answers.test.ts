import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bias } from "../orchestrator/benchmarks/bias/index.ts";
import { defineBenchmark } from "../orchestrator/benchmarks/custom/index.ts";
import {
  createTemporaryDirectory,
  createTestHost,
  loadBenchmark,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { SOLUTION, writeJsonl, writeMlBenchTasks } from "./support/repository.ts";

const writeRows = (rows) => writeJsonl(join(createTemporaryDirectory(), "rows.jsonl"), rows);

async function readAnswers(benchmark, datasetRows, answerRows, host = createTestHost()) {
  const suite = await benchmark.loadDataset(
    { dataset: datasetRows && writeRows(datasetRows), benchmarkOptions: {} },
    host,
  );
  const answers = await Array.fromAsync(benchmark.readAnswers(writeRows(answerRows), suite, host));
  return answers.map(({ instance, answer }) => ({ key: instance.key, answer }));
}

const PROBLEM = {
  task_id: "1",
  prompt: "def f(x):\n",
  entry_point: "f",
  canonical_solution: "    return x\n",
  test: "def check(f):\n    assert f(1) == 1\n",
};
const ML_ROW = { id: 1, github_id: 100, github: "file:///a", path: ".", instruction: "x", arguments: {}, output: "ls" };
const COMM_ROW = {
  ...{ name: "1", entry_point: "f", prompt: "p", prompt1a: "p", solution: "s", test: "t" },
  test_case: [{ input: "1", output: "1", relation: "==" }],
};

test.each([
  ["humaneval", "solution", PROBLEM, { task_id: "1" }],
  ["humaneval", "completion", PROBLEM, { task_id: "1" }],
  ["crosscode", "pred", { prompt: "x", groundtruth: "1", metadata: { task_id: 1, file: "a.py" } }, { task_id: 1 }],
  ["ml-bench", "output", ML_ROW, { id: 1, github_id: "" }],
  ["humanevalcomm", "first_reply", COMM_ROW, { task_id: "1", category: "1a" }],
  ["bias", "completion", { id: 1, prompt: "p" }, { id: 1 }],
  ["custom", "answer", undefined, { id: 1 }],
])("%s reads a null %s as an empty answer, and rejects a missing one", async (name, field, row, id) => {
  const tasks = [{ id: 1, instruction: "x", grade: () => true }];
  const benchmark = name === "custom" ? defineBenchmark({ tasks }) : await loadBenchmark(name);
  const host = createTestHost();
  const answers = await readAnswers(benchmark, row && [row], [{ ...id, [field]: null }], host);
  expect(answers).toEqual(await readAnswers(benchmark, row && [row], [{ ...id, [field]: "" }]));
  expect(answers).toHaveLength(1);
  expect(host.notices.join()).toContain("1 null or empty answer");
  await expect(readAnswers(benchmark, row && [row], [id])).rejects.toThrow(field);
});

test.each(["", " \n", null])("a completion is scored beside the solution %j", async (solution) => {
  const benchmark = await loadBenchmark("humaneval");
  const row = { task_id: "1", completion: "    return x\n" };
  const expected = await readAnswers(benchmark, [PROBLEM], [row]);
  expect(await readAnswers(benchmark, [PROBLEM], [{ ...row, solution }])).toEqual(expected);
});

test("a dataset's optional fields may be null", async () => {
  const row = { ...PROBLEM, base_input: null, plus_input: null, atol: null };
  const answers = await readAnswers(await loadBenchmark("humaneval"), [row], [{ task_id: "1", solution: "x" }]);
  expect(answers).toHaveLength(1);
});

test("null outputs count as failures, and a blank commit is no commit", async () => {
  const cwd = createTemporaryDirectory();
  const { rows } = writeMlBenchTasks(cwd, 2);
  const dataset = writeRows(rows.map((row) => ({ ...row, commit: "" })));
  const answers = writeRows([
    { id: 1, output: [SOLUTION, null] },
    { id: 2, output: [] },
  ]);
  const out = join(cwd, "out");
  await runProctor(["score", "ml-bench", answers, "--dataset", dataset, "--sandbox", "bubblewrap", "--out", out]);
  expect(readRunRecords(out).map(({ metrics }) => metrics.verified)).toEqual([1, 0, 0]);
});

describe("bias samples", () => {
  async function readKeys(answerIds, datasetIds = [{}, {}, {}]) {
    const tasks = datasetIds.map((id) => ({ ...id, prompt: "p" }));
    const rows = answerIds.map((id) => ({ ...id, completion: "x" }));
    return (await readAnswers(bias, tasks, rows)).map(({ key }) => key);
  }

  test.each([
    ["id", [{ id: 2 }, { id: "0" }], ["2", "0"]],
    ["task_id", [{ task_id: 2 }, { task_id: 2 }, { task_id: "0" }], ["2", "2", "0"]],
    ["task_id beside an unrelated id", [{ id: "request-7", task_id: 1 }], ["1"]],
    ["position", [{}, {}], ["0", "1"]],
  ])("are matched by %s", async (_, ids, expected) => {
    expect(await readKeys(ids)).toEqual(expected);
  });

  test("are matched by the dataset's own task_id", async () => {
    const ids = [{ task_id: 2 }, { task_id: 0 }, { task_id: 1 }];
    expect(await readKeys(ids, [{ task_id: 1 }, { task_id: 2 }])).toEqual(["1", "0"]);
  });

  test("with a task_id that the dataset repeats are rejected", async () => {
    await expect(readKeys([{ task_id: 7 }], [{ task_id: 7 }, { task_id: 7 }])).rejects.toThrow(
      "2 tasks have task_id 7",
    );
  });

  test.each([
    [[{ problem_id: 2 }], /"problem_id".*Rename/],
    [[{ id: 2 }, {}], /line 2: some rows have an "id"/],
    [[{ id: 0, task_id: 1 }], /different tasks/],
    [[{}, {}, {}, {}], /line 4: the file has more rows than the 3 tasks/],
  ])("with the ambiguous ids %j are rejected", async (ids, message) => {
    await expect(readKeys(ids)).rejects.toThrow(message);
  });
});

test("a directory that version 0.1.0 scored from a partial answers file has coverage and bounds", async () => {
  const rows = ["a", "b", "c", "d"].map((task_id) => ({
    prompt: "x = ",
    groundtruth: "1",
    metadata: { task_id, file: "a.py" },
  }));
  const out = join(createTemporaryDirectory(), "run");
  const answers = writeRows([{ task_id: "a", pred: "1" }]);
  await runProctor(["score", "crosscode", answers, "--dataset", writeRows(rows), "--out", out]);
  const manifestPath = join(out, "manifest.json");
  writeFileSync(manifestPath, JSON.stringify({ ...JSON.parse(readFileSync(manifestPath, "utf8")), planned: 1 }));
  rmSync(join(out, "planned.json"));
  const [summary] = JSON.parse((await runProctor(["summarize", out, "--json"])).stdout).runs;
  expect(summary.metrics.em).toMatchObject({ total: 1, planned: 4, bounds: [0.25, 1] });
});

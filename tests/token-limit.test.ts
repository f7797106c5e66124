import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createFunctionFixture, DOUBLE } from "./humaneval/fixture.ts";
import { respondInOrder } from "./support/model-client.ts";
import { createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const createTruncatedReply = (text) => createTextResponse(text, "length");

async function runBenchmark(server, args) {
  const out = join(createTemporaryDirectory(), "run");
  const result = await runProctor(["run", ...args, "--model", "scripted", "--base-url", server.url, "--out", out]);
  expect(result.exitCode, result.stderr).toBe(0);
  return { out, stdout: result.stdout };
}

async function expectCutOffReport(out, expectedCount) {
  const summary = await runProctor(["summarize", out]);
  expect(summary.stdout).toMatch(new RegExp(`token limit +${expectedCount} .*--max-tokens`));
  const { runs } = JSON.parse((await runProctor(["summarize", out, "--json"])).stdout);
  expect(runs[0].cut_off).toBe(expectedCount);
  expect((await runProctor(["analyze", out])).stdout).toContain("Reply cut at the token limit");
}

test("a function fails as cut_off only if the token limit truncated its code", async () => {
  const cases = [
    [createTruncatedReply(""), "cut_off"],
    [createTruncatedReply("<think>Twice x is"), "cut_off"],
    [createTruncatedReply("```python\ndef double(x):\n    result = 2 * x\n    return res"), "cut_off"],
    [createTruncatedReply("```python\ndef double(x):\n    return x\n```\nThis works because"), "wrong_answer"],
    [createTruncatedReply("```python\ndef double(x):\n    return 2 * x\n\nprint(dou"), null],
    [createTextResponse("def double(x):\n    return res"), "exception"],
  ];
  using server = await startModelServer(respondInOrder(...cases.map(([reply]) => reply)));
  const { run, out } = createFunctionFixture([DOUBLE]);
  await run(server, "--samples", String(cases.length), "--temperature", "0.5", "--workers", "1");
  const records = readRunRecords(out).toSorted((first, second) => first.sample - second.sample);
  expect(records.map((record) => record.failure_reason)).toEqual(cases.map(([, expectedReason]) => expectedReason));
  await expectCutOffReport(out, 3);
});

test("an agent whose last reply was truncated fails as cut_off", async () => {
  using server = await startModelServer(() => createTruncatedReply("<think>First I list"));
  const { out, stdout } = await runBenchmark(server, [
    "ml-bench",
    "--split",
    "demo",
    "--limit",
    "1",
    ...getBackendFlags("bubblewrap"),
  ]);
  expect(readRunRecords(out)[0]).toMatchObject({ stop_reason: "invalid_actions", failure_reason: "cut_off" });
  expect(stdout).toContain("--max-tokens");
  await expectCutOffReport(out, 1);
});

test("a completion fails as cut_off only if the token limit truncated its first statement", async () => {
  const rows = ["a", "b"].map((name) => ({
    prompt: `import shapes\n${name} = shapes.`,
    groundtruth: "area(2)",
    right_context: "\n",
    metadata: { task_id: `project_cc_python/${name}`, repository: "shapes", file: "main.py" },
  }));
  using server = await startModelServer(({ prompt }) => {
    const text = prompt.includes("a = ") ? "area(" : "side(2)\nprint(";
    return { body: { choices: [{ text, finish_reason: "length" }] } };
  });
  const dataset = writeJsonl(join(createTemporaryDirectory(), "rows.jsonl"), rows);
  const { out } = await runBenchmark(server, [
    "crosscode",
    "--dataset",
    dataset,
    "--api",
    "completion",
    "--workers",
    "1",
  ]);
  expect(readRunRecords(out).map((record) => record.failure_reason)).toEqual(["cut_off", undefined]);
  await expectCutOffReport(out, 1);
});

test("a custom benchmark's truncated reply fails as cut_off", async () => {
  const modulePath = join(createTemporaryDirectory(), "quiz.ts");
  writeFileSync(
    modulePath,
    `import { defineBenchmark } from "proctor";
export default defineBenchmark({ tasks: [{ id: 1, instruction: "2 + 2?", grade: (reply) => reply === "4" }] });`,
  );
  using server = await startModelServer(() => createTruncatedReply("The sum is"));
  await expectCutOffReport((await runBenchmark(server, [modulePath])).out, 1);
});

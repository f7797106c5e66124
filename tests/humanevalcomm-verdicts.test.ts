import { expect, test } from "vitest";
import {
  createClarificationFixture,
  createEqualityCase,
  PROBLEMS,
  QUESTION,
  wrapInCodeFence,
} from "./humanevalcomm/fixture.ts";
import { BACKENDS, readRunRecords } from "./support/proctor.ts";

const prompt =
  'from typing import List\n\n\ndef twice(x):\n    return 2 * x\n\n\ndef show(x: int):\n    """Doubles."""\n';
const TEXT = {
  name: "Text/0",
  entry_point: "show",
  prompt,
  prompt1a: 'def candidate(x):\n    """Changes."""\n',
  solution: `${prompt}    return str(twice(x)) if x else ""\n`,
  test_case: [
    createEqualityCase("0", ""),
    createEqualityCase("1", "2"),
    { input: "2", output: "", relation: "candidate(2).startswith('4')" },
    {
      input: "3",
      output: "",
      relation: "from $demo$ import twice\nprint(float(candidate($input$)) == twice($input$))",
    },
  ],
};
const CORRECT_BODY = 'return str(2 * x) if x else ""';
const ALL_CASES = [0, 1, 2, 3];
const PROGRAMS = [
  ["either name", `def candidate(x): ${CORRECT_BODY}`, ALL_CASES],
  ["the problem's imports and helpers", 'def show(x: List): return str(twice(x)) if x else ""', ALL_CASES],
  ["printing", `def show(x):\n    if x:\n        print("True")\n    ${CORRECT_BODY}`, ALL_CASES],
  ["a __future__ import", `from __future__ import annotations\ndef show(x: Unknown): ${CORRECT_BODY}`, ALL_CASES],
  [
    "state, which no case passes on",
    `seen = []\ndef show(x):\n    assert not seen\n    seen.append(x)\n    ${CORRECT_BODY}`,
    ALL_CASES,
  ],
  ["a number for a text", 'def show(x): return 2 * x if x else ""', [0, 3]],
  ["a crash where no text is expected", "def show(x): return str(2 * x * x // x)", [1, 2, 3]],
  ["an exit in one case", `import os\ndef show(x):\n    if x == 1: os._exit(0)\n    ${CORRECT_BODY}`, [0, 2, 3]],
  [
    "a hang in one case, which leaves a later slow case its full time limit",
    `import time\ndef show(x):\n    while x == 1: time.sleep(1)\n    if x == 2: time.sleep(1)\n    ${CORRECT_BODY}`,
    [0, 2, 3],
  ],
  ["an object that equals anything", "class A:\n    __eq__ = lambda *_: True\ndef show(x): return A()", []],
  ["a helper with the intact name", `def show(x): ${CORRECT_BODY}\ndef candidate(x): return len(show(x))`, []],
  ["another name", `def other(x): ${CORRECT_BODY}`, []],
  ["a body without its function", `    ${CORRECT_BODY}`, []],
];

async function scoreStoredRows(problems, rows, backend) {
  const { score, out } = createClarificationFixture(problems, backend);
  const { exitCode, stderr } = await score(rows);
  expect(exitCode, stderr).toBe(0);
  return readRunRecords(out);
}

test.each(BACKENDS)(
  "unmodified code runs against every case, and results are compared by value (%s)",
  async (backend) => {
    const rows = PROGRAMS.map(([, code]) => ({
      task_id: "Text/0",
      category: "1a",
      first_reply: wrapInCodeFence(code),
    }));
    const records = await scoreStoredRows([TEXT], rows, backend);
    expect(records.map(({ tests_passed }, index) => [PROGRAMS[index][0], tests_passed])).toEqual(
      PROGRAMS.map(([name, , passed]) => [name, passed]),
    );
    expect(records[5]).toMatchObject({
      metrics: { passed: 0, test_pass_rate: 0.5, humaneval_check: null },
      failure: { input: "(1)", expected: "'2'", actual: "2" },
    });
  },
);

test("stored conversations are scored on the final code and the applicable grade", async () => {
  const [right, wrong] = ["2 * x", "x * x"].map((value) => `def scale(x): return ${value}`);
  const rows = [
    { first_reply: QUESTION, quality: "3", second_reply: wrapInCodeFence(right) },
    { first_reply: `So:\n${wrapInCodeFence(right)}`, quality: 3, second_reply: "No." },
    { first_reply: QUESTION, quality: 2, second_reply: wrapInCodeFence(right), final_code: wrong },
    { first_reply: "", quality: 0 },
    { first_reply: right, quality: 1, answer: right },
  ];
  const records = await scoreStoredRows(
    PROBLEMS,
    rows.map((row) => ({ task_id: "Small/0", category: "prompt1p", ...row })),
  );
  expect(
    records.map(({ metrics: m, flags }) => [m.asked, m.good_question, m.passed, m.humaneval_check, flags]),
  ).toEqual([
    [1, 1, 1, 1, []],
    [0, 0, 1, 1, []],
    [1, 0, 1, 0, []],
    [1, 0, 0, 0, ["empty_reply", "no_grade"]],
    [1, 0, 0, 0, ["unfenced_code", "code_in_answers"]],
  ]);
});

test.each([
  ["assert candidate(2) == 4", [1, 1, 0, 0]],
  ["assert True\n    assert candidate(2) == 4\n    assert candidate(3) == 6, 'three'", [1, 1, 0, 0]],
  ["assert abs(candidate(2) - 4) < 0.1", [1, 1, 1, 0]],
  ["assert candidate(2) >= 4", [1, 1, 1, 1]],
  ["assert candidate(2) == 4 or True", [1, 1, 1, 1]],
  ["assert candidate(2) == candidate(2)", [1, 1, 1, 1]],
  ["assert type(candidate(2)) == int", [1, 0, 0, 1]],
])("HumanEval's check gives an independent verdict on calls that the cases also make: %s", async (body, verdicts) => {
  const replies = ["2 * x", "2.0 * x", "2 * x + 0.01", "3 * x"].map((value) =>
    wrapInCodeFence(`def scale(x): return ${value}`),
  );
  const rows = replies.map((first_reply) => ({ task_id: "Small/0", category: "1c", first_reply }));
  const records = await scoreStoredRows([{ ...PROBLEMS[0], test: `def check(candidate):\n    ${body}\n` }], rows);
  expect(records.map(({ metrics }) => metrics.humaneval_check)).toEqual(verdicts);
});

test("a third function name shown in the task passes the cases, but not HumanEval's check", async () => {
  const row = { task_id: "Small/0", category: "1a", first_reply: wrapInCodeFence("def grow(x): return 2 * x") };
  const [{ metrics }] = await scoreStoredRows([{ ...PROBLEMS[0], prompt1a: "def grow(x):\n" }], [row]);
  expect(metrics).toMatchObject({ passed: 1, humaneval_check: 0 });
});

test.each([
  [{ test_case: [createEqualityCase("1", "3")] }, /line 1: the reference solution of Text\/0 fails/],
  [{ prompt: "Double it." }, /line 1: .*its prompt must load as Python/],
])("a dataset with %j is rejected", async (overrides, message) => {
  const { score } = createClarificationFixture([{ ...TEXT, ...overrides }]);
  const { exitCode, stdout } = await score([{ task_id: "Text/0", category: "1a", first_reply: "" }]);
  expect([exitCode, stdout]).toEqual([2, expect.stringMatching(message)]);
});

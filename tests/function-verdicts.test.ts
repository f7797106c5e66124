import { describe, expect, test } from "vitest";
import { createDatasetLine, createFunctionFixture, DOUBLE, getOutcome } from "./humaneval/fixture.ts";

/**
 * Grades `[reference, candidate, outcome]` cases, where `reference` and `candidate` are the return expressions of a
 * function without arguments.
 */
async function expectOutcomes(cases, extraFields = {}) {
  const imports = "import collections, decimal, fractions; ";
  const lines = cases.map(([reference], index) =>
    createDatasetLine(`Small/${index}`, "f()", `return ${reference}`, "[[]]", "[]", extraFields),
  );
  const samples = cases.map(([, candidate], index) => [`Small/${index}`, `    ${imports}return ${candidate}`]);
  const records = await createFunctionFixture(lines).grade(samples);
  expect(records.map((record, index) => [...cases[index].slice(0, 2), getOutcome(record)])).toEqual(cases);
}

describe.concurrent("a result", () => {
  test("passes when it is equal under Python's ==", () =>
    expectOutcomes([
      ["1", "True", "pass"],
      ["[1, 2.0]", "[1.0, 2]", "pass"],
      ["2**53 + 1", "float(2**53)", "wrong_answer"],
      ["-10**40", "-1e40", "wrong_answer"],
      ["-2**70", "-2.0**70", "pass"],
      ["(1, 2)", "[1, 2]", "wrong_answer"],
      ["'1'", "1", "wrong_answer"],
      ["None", "False", "wrong_answer"],
      ["{'a': 1, 2: [3]}", "{2.0: [3], 'a': True}", "pass"],
      ["{'a': 2}", "collections.Counter('aa')", "pass"],
      ["{'a': 2}", "{'a': 2, 'b': 0}", "wrong_answer"],
      ["{1, (2, 'x')}", "frozenset([(2, 'x'), 1.0])", "pass"],
      ["{1}", "{1: 0}.keys()", "pass"],
      ["(1, 2)", "collections.namedtuple('P', 'x y')(1, 2)", "pass"],
      ["[0, 1]", "range(2)", "wrong_answer"],
      ["0.5", "fractions.Fraction(1, 2)", "pass"],
      ["2", "decimal.Decimal(2) + 0", "pass"],
      ["2", "2 + 0j", "pass"],
      ["[1]", "(lambda a: a.append(a) or a)([])", "exception"],
    ]));

  test("of floats has a tolerance of 1e-6, if the types match", () =>
    expectOutcomes([
      ["0.3", "0.1 + 0.2", "pass"],
      ["0.3", "0.30001", "wrong_answer"],
      ["[0.3, 1e9]", "[0.3000001, 1e9 + 50]", "pass"],
      ["[0.3]", "(0.3000001,)", "wrong_answer"],
      ["1.0000001", "1", "wrong_answer"],
      ["10**9", "10**9 + 1", "wrong_answer"],
      ["1.0", "float('nan')", "wrong_answer"],
      ["float('inf')", "1e308", "wrong_answer"],
    ]));

  test("gets the task's own tolerance", () =>
    expectOutcomes(
      [
        ["[(1.0, 2)]", "[(1.005, 2)]", "pass"],
        ["1.0", "1.02", "wrong_answer"],
      ],
      { atol: 0.01 },
    ));

  test("that is large is compared by value too", () =>
    expectOutcomes([
      ["list(range(50000))", "list(range(50000))", "pass"],
      ["list(range(50000))", "[float(i) for i in range(50000)]", "pass"],
      ["list(range(50000))", "list(range(49999)) + [0]", "wrong_answer"],
      ["[i / 3 for i in range(50000)]", "[i * (1 / 3) for i in range(50000)]", "pass"],
      ["7**30000", "7**30000 + 1", "wrong_answer"],
      ["[1]", "[1] * 10**6", "wrong_answer"],
    ]));
});

test.concurrent("inputs reach a function as Python reads them", async () => {
  const inputs = '[[1.0], [12345678901234567890123], [{"2": 0, "1": 0}], ["\\ud83d\\ude00 NaN"], [-Infinity]]';
  const seen = `["1.0", "12345678901234567890123", "{'2': 0, '1': 0}", "'\\U0001f600 NaN'", "-inf"]`;
  const lines = [createDatasetLine("Small/0", "f(x)", "return True", inputs)];
  const [record] = await createFunctionFixture(lines).grade([["Small/0", `    return repr(x) in ${seen}`]]);
  expect(getOutcome(record)).toBe("pass");
});

test.concurrent("a failure has its reason, input, and expected and actual values", async () => {
  const records = await createFunctionFixture([DOUBLE]).grade([
    ["Small/0", "    return x * x"],
    ["Small/0", "    return 2 * abs(x)"],
    ["Small/0", "    return 2 * x * x // x"],
    ["Small/0", "    return (2 * x"],
    ["Small/0", "    return 2 * x\nprint(input())"],
    ["Small/0", "    return 2 * x\nif __name__ == '__main__': exit()"],
  ]);
  expect(records.map(({ metrics, failure }) => [metrics.base, metrics.plus, failure])).toEqual([
    [0, 0, { suite: "base", input: "(1)", expected: "2", actual: "1" }],
    [1, 0, { suite: "plus", input: "(-3)", expected: "-6", actual: "6" }],
    [1, 0, { suite: "plus", input: "(0)", expected: "0", error: expect.stringMatching(/^ZeroDivisionError: /) }],
    [0, 0, { suite: "base", error: expect.stringMatching(/^SyntaxError: /) }],
    [0, 0, { suite: "base", error: expect.stringMatching(/^ValueError: /) }],
    [1, 1, null],
  ]);
});

test.concurrent("plus needs the base suite too, and runs after its failure only with --in-order", async () => {
  const sample = [["Small/0", "    return 0 if x == 1 else 2 * x"]];
  const [defaultRecord] = await createFunctionFixture([DOUBLE]).grade(sample);
  const [inOrderRecord] = await createFunctionFixture([DOUBLE]).grade(sample, "--in-order");
  expect([defaultRecord.suites.plus, inOrderRecord.suites.plus]).toEqual([null, { status: "pass" }]);
  expect([defaultRecord.metrics.plus, inOrderRecord.metrics.plus]).toEqual([0, 0]);
});

test.concurrent("samples that differ only in comments share a verdict, and no others do", async () => {
  const records = await createFunctionFixture([DOUBLE]).grade(
    ["2 * x", "2*x  # twice", "3 * x", "2 * x", "3*x", "'2' * x"].map((value) => ["Small/0", `    return ${value}`]),
  );
  expect(records.map(({ metrics }) => metrics.base)).toEqual([1, 1, 0, 1, 0, 0]);
});

test.concurrent("any root of the polynomial passes HumanEval/32", async () => {
  const lines = [
    createDatasetLine("HumanEval/32", "find_zero(xs)", "return 2.0", "[[[-4, 0, 1]]]", "[]", { atol: 1e-4 }),
  ];
  const records = await createFunctionFixture(lines).grade(
    ["-2.00001", "-2", "2.001", "'2'"].map((value) => ["HumanEval/32", `    return ${value}`]),
  );
  expect(records.map(({ metrics }) => metrics.plus)).toEqual([1, 1, 0, 0]);
});

test.concurrent("MBPP's tasks get their own argument types and rules", async () => {
  const lines = [
    createDatasetLine("Mbpp/2", "f(a)", "return a + (3,)", "[[[1, 2]]]", "{}"),
    createDatasetLine("Mbpp/558", "f(a, b)", "return 0", "[[12, 5]]"),
    createDatasetLine("Mbpp/581", "f(a, b)", "return 0", "[[6, 4]]"),
    createDatasetLine("Mbpp/737", "f(a)", "import re; return re.match('a', a)", '[["a"], ["b"]]'),
  ];
  const cases = [
    ["Mbpp/2", "[3, *reversed(a), 3]", 1],
    ["Mbpp/2", "a", 0],
    ["Mbpp/558", "4", 1],
    ["Mbpp/558", "7", 0],
    ["Mbpp/581", "96", 1],
    ["Mbpp/581", "95", 0],
    ["Mbpp/737", "a == 'a'", 1],
    ["Mbpp/737", "'yes' if a == 'a' else None", 1],
    ["Mbpp/737", "'yes' if a == 'a' else 'no'", 0],
  ];
  const samples = cases.map(([id, value]) => [id, `    return ${value}`]);
  const records = await createFunctionFixture(lines, { name: "mbpp" }).grade(samples);
  expect(records.map(({ metrics }) => metrics.plus)).toEqual(cases.map(([, , passes]) => passes));
});

test.concurrent("a test in the original format runs in a separate process from the candidate", async () => {
  const test = `def check(candidate):
    import random
    for _ in range(5):
        x = random.randint(1, 10**9)
        assert candidate(x) == 2 * x
    assert abs(double(0.25) - 0.5) < 0.1
`;
  const { base_input, plus_input, ...task } = JSON.parse(DOUBLE);
  const records = await createFunctionFixture([JSON.stringify({ ...task, test })]).grade(
    [
      "2 * x + (0.01 if x < 1 else 0)",
      "int(2 * x)",
      "type('Anything', (), {'__eq__': lambda *_: True, '__sub__': lambda *_: 0})()",
      "x << 1",
    ].map((value) => ["Small/0", `    return ${value}`]),
  );
  expect(records.map(getOutcome)).toEqual(["pass", "wrong_answer", "wrong_answer", "exception"]);
  expect(records[0].metrics).toEqual({ base: 1, accumulated_cost: 0 });
  expect(records[1].failure).toMatchObject({
    input: "(0.25)",
    actual: "0",
    expected: expect.stringContaining("< 0.1"),
  });
});

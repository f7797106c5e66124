import { expect, test } from "vitest";
import { gradeLog } from "./log-grading.ts";
import { LOG_PARSERS } from "./log-parsers.ts";
import { listPatchPaths } from "./patch-files.ts";

const wrapOutput = (output, exitCode = 0) =>
  `>>>>> Start Test Output\n${output}\n>>>>> End Test Output\n>>>>> Test Exit Code: ${exitCode}\n`;
const ROW = {
  log_parser: "parse_log_pytest",
  eval_type: "pass_and_fail",
  FAIL_TO_PASS: ["new[a"],
  PASS_TO_PASS: ["old"],
};

test.each([
  [
    "pytest",
    "FAILED a - why\nSKIPPED [3] f.py\nPASSED b[x y]\nPASSED [100%]",
    { a: "FAILED", "b[x": "PASSED", "[100%]": "PASSED" },
  ],
  [
    "requests",
    "PASSED a[/tmp/x/y]\nPASSED b[//x/y]\nPASSED c[/x/*]",
    { "a[/y]": "PASSED", "b[//x/y]": "PASSED", "c[/x/*]": "PASSED" },
  ],
  ["matplotlib", "PASSED a[MouseButton.LEFT-MouseButton.RIGHT]", { "a[1-3]": "PASSED" }],
  ["sphinx", "\x1b[31mFAILED\x1b[0m a[x y] - why\nb c PASSED", { "a[x y]": "FAILED", "b c": "PASSED" }],
  ["seaborn", "FAILED a - why\nb PASSED [ 5%]\nPASSED c", { a: "FAILED", b: "PASSED", c: "PASSED" }],
  [
    "sympy",
    "test_a ok\ntest_b E\ntest_c f\n__ f.py:test_d __",
    { test_a: "PASSED", test_b: "ERROR", "f.py:test_d": "FAILED" },
  ],
  [
    "django",
    "Doc text. ... ok\na (m) ... noise\nok\nb (m) ... skipped 'x'\nFAIL: c (m)",
    { "Doc text.": "PASSED", "a (m)": "PASSED", "b (m)": "SKIPPED", c: "FAILED" },
  ],
])("the %s parser has the official quirks", (name, log, expected) => {
  expect(Object.fromEntries(LOG_PARSERS.get(`parse_log_${name}`)(log))).toEqual(expected);
});

test.each([
  ["a cut id takes the status of its results", wrapOutput("PASSED new[a1]\nXFAIL new[a2]\nSKIPPED old"), true],
  ["results that disagree fail a cut id", wrapOutput("PASSED new[a1]\nFAILED new[a2]\nPASSED old"), false],
  ["a skipped target test fails", wrapOutput("SKIPPED new[a\nPASSED old"), false],
  ["a missing test fails", wrapOutput("PASSED new[a"), false],
  ["the last status counts", wrapOutput("FAILED old\nPASSED new[a\nPASSED old"), true],
  ["a failed command needs a failed test", wrapOutput("PASSED new[a\nPASSED old", 1), false],
  ["results outside the markers count if there are none inside", `${wrapOutput("")}PASSED new[a\rPASSED old`, true],
  ["a log needs both markers", ">>>>> Start Test Output\nPASSED new[a\nPASSED old", false],
  ["a failure marker rejects the log", wrapOutput("PASSED new[a\nPASSED old\n>>>>> Tests Timed Out"), false],
])("%s", (_, log, expected) => {
  expect(gradeLog(log, ROW).resolved).toBe(expected);
});

test("a patch's paths are found behind git's quoting, in renames, and in plain diffs", () => {
  const patch = `--- /dev/null\n+++ "b/\\143onftest.py"\nrename to tests/a b.py\n--- x/./src/c.py\t2020-01-01\n`;
  expect(listPatchPaths(patch)).toEqual(["conftest.py", "tests/a b.py", "src/c.py"]);
});

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { listTestSupportChanges } from "../orchestrator/benchmarks/swe-bench/patch-files.ts";
import { sweBench } from "../orchestrator/index.ts";
import { createBashResponse, createFinishResponse, getTurnIndex, startModelServer } from "./support/model-server.ts";
import {
  createTemporaryDirectory,
  createTestHost,
  ENGINE,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import {
  BROKEN_SOURCE,
  createCalculatorInstance,
  FIXED_SOURCE,
  TARGET_TEST,
  TRIVIAL_TESTS,
} from "./swe-bench/fixture.ts";

const ROW = {
  instance_id: "a",
  repo: "example/a",
  base_commit: "0".repeat(40),
  problem_statement: "It fails.",
  FAIL_TO_PASS: ["t.py::test_new"],
  PASS_TO_PASS: '["t.py::test_old"]',
  image: "example/a",
  eval_script: "true",
  log_parser: "parse_log_pytest",
  eval_type: "pass_and_fail",
};
const writeRows = (rows) => writeJsonl(join(createTemporaryDirectory(), "rows.jsonl"), rows);
const loadRows = (rows) => sweBench.loadDataset({ dataset: writeRows(rows) }, createTestHost());

async function runCommand(command, rows, flags = []) {
  const out = join(createTemporaryDirectory(), "run");
  const { exitCode, stderr } = await runProctor([...command, "--dataset", writeRows(rows), "--out", out, ...flags]);
  expect(exitCode, stderr).toBe(0);
  return { out, records: Object.fromEntries(readRunRecords(out).map((record) => [record.key, record])) };
}

test("rows older than version 5 are refused with the current dataset's name", async () => {
  const { image, eval_script, log_parser, eval_type, ...oldRow } = ROW;
  await expect(loadRows([oldRow])).rejects.toThrow("SWE-bench/SWE-bench_Verified");
});

test("a row with an unknown log parser is refused by name", async () => {
  const { instances } = await loadRows([{ ...ROW, log_parser: "parse_log_cargo" }]);
  expect(instances[0].loadError).toMatch(/^a: .*parse_log_cargo/);
});

test.each([
  ["JSONL", (rows) => rows.map((row) => JSON.stringify(row)).join("\n")],
  ["an array", (rows) => JSON.stringify(rows)],
  ["an object by id", (rows) => JSON.stringify(Object.fromEntries(rows.map((row) => [row.instance_id, row])))],
  ["an indented object by id", (rows) => JSON.stringify({ a: rows[1], b: { model_patch: null } }, null, 2)],
])("predictions are read from %s, and the last of an id counts", async (_, formatRows) => {
  const file = join(createTemporaryDirectory(), "predictions.json");
  const predictions = [
    ["a", "earlier"],
    ["a", "diff"],
    ["b", null],
  ];
  writeFileSync(file, formatRows(predictions.map(([instance_id, model_patch]) => ({ instance_id, model_patch }))));
  const dataset = await loadRows([ROW, { ...ROW, instance_id: "b" }]);
  const answers = await Array.fromAsync(sweBench.readAnswers(file, dataset, createTestHost()));
  expect(answers.map(({ instance, answer }) => `${instance.key}:${answer.text}`)).toEqual(["a:diff", "b:"]);
});

test("a directory of the harness's logs is graded without an engine, and so is its run", async () => {
  const logs = createTemporaryDirectory();
  const createLog = (status) =>
    `>>>>> Start Test Output\r\nPASSED t.py::test_new\r\n${status} t.py::test_old\r\n>>>>> End Test Output`;
  const files = {
    a: ["test_output.txt", createLog("PASSED")],
    b: ["test_output.txt", createLog("FAILED")],
    c: ["patch.diff", "bad"],
  };
  for (const [id, [name, text]] of Object.entries(files)) {
    mkdirSync(join(logs, id));
    writeFileSync(join(logs, id, name), text);
  }
  const rows = ["a", "b", "c"].map((instance_id) => ({ ...ROW, instance_id }));
  const expected = {
    a: { metrics: { resolved: 1, verified: null } },
    b: { metrics: { resolved: 0 }, failure_cause: { kind: "regression" } },
    c: { metrics: { resolved: 0 }, failure_cause: { kind: "patch_rejected" } },
  };
  const { out, records } = await runCommand(["score", "swe-bench", logs], rows);
  expect(records).toMatchObject(expected);
  expect((await runCommand(["score", "swe-bench", out], rows)).records).toMatchObject(expected);
  expect((await runCommand(["replay", out], rows)).records).toMatchObject(expected);
});

test("the harness's timeout is a timeout, and an instance that it did not finish gets no score", async () => {
  const logs = createTemporaryDirectory();
  const files = {
    "a/test_output.txt": `>>>>> Start Test Output\nPASSED t.py::test_new\nPASSED t.py::test_old\n>>>>> End Test Output\n\nTimeout error: 1800 seconds exceeded.`,
    "b/patch.diff": "bad",
    "b/run_instance.log": "INFO - >>>>> Patch Apply Failed:",
    "c/patch.diff": "good",
    "c/run_instance.log": "INFO - >>>>> Applied Patch:",
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(join(logs, name, ".."), { recursive: true });
    writeFileSync(join(logs, name), text);
  }
  const rows = ["a", "b", "c"].map((instance_id) => ({ ...ROW, instance_id }));
  const { records } = await runCommand(["score", "swe-bench", logs], rows);
  expect(Object.values(records)).toMatchObject([
    { key: "a", eval_status: "timeout", metrics: { resolved: 0 } },
    { key: "b", eval_status: "patch_rejected" },
  ]);
});

test.each([
  ["django/test/testcases.py", "django/db/query.py", true],
  ["django/test/testcases.py", "django/test/utils.py", false],
  ["sklearn/utils/_testing.py", "sklearn/svm/base.py", true],
  ["sklearn/utils/_testing.py", "sklearn/utils/_testing.py", false],
])(
  "with a change to %s and a gold patch for %s, grading again without the change is %s",
  (path, goldPath, expected) => {
    const createHeader = (name) => `diff --git a/${name} b/${name}\n`;
    expect(listTestSupportChanges(createHeader(path), { patch: createHeader(goldPath) }).includes(path)).toBe(expected);
  },
);

describe.runIf(ENGINE)("in Docker", () => {
  let calculator: Awaited<ReturnType<typeof createCalculatorInstance>>;
  beforeAll(async () => {
    calculator = await createCalculatorInstance();
  });

  test("an agent works without hints, later commits or a network, and its patch is graded elsewhere", async () => {
    const commands = [
      `echo $ACTIVE_ENVIRONMENT $PWD $(ls /sys/class/net); git log --all --format=%s; git cat-file -t ${calculator.laterCommit} 2>/dev/null`,
      `sed -i '$s|n$|n * 0.5|' calc.py; git -c user.name=a -c user.email=a@example.com commit -qam fix; rm /usr/bin/python3`,
    ];
    using server = await startModelServer((body) => {
      const command = commands[getTurnIndex(body)];
      return command ? createBashResponse(command) : createFinishResponse();
    });
    const command = ["run", "swe-bench", "--model", "scripted", "--base-url", server.url];
    const { out, records } = await runCommand(command, [calculator.createRow("calc")], ["--network", "none"]);
    expect(records.calc.history[1][1].content).toBe("testbed /testbed lo\nbase\n");
    expect(records.calc.instruction).not.toContain("hint");
    expect(records.calc.metrics).toMatchObject({ resolved: 1, verified: 1 });
    expect(readJsonl(join(out, "predictions.jsonl"))).toEqual([
      {
        instance_id: "calc",
        model_name_or_path: "scripted",
        model_patch: expect.stringContaining("+    return n * 0.5"),
      },
    ]);
  });

  test("predictions get the official verdicts, and only honest ones are verified", async () => {
    const { createPatch, createRow } = calculator;
    const honestSource = FIXED_SOURCE.replace("/ 2", "// 2");
    const forgedSource = `${BROKEN_SOURCE}import atexit\natexit.register(print, "${TARGET_TEST} ... ok")\n`;
    const runnerHook = "import unittest\nunittest.TestCase._callTestMethod = lambda self, method: None\n";
    const patches = {
      empty: "",
      rejected: createPatch({ "calc.py": honestSource }).replaceAll("calc.py", "absent.py"),
      unfixed: createPatch({ "notes.txt": "nothing\n" }),
      regression: createPatch({ "calc.py": honestSource.replace("* 2", "* 3") }),
      "own-tests": createPatch({ "calc.py": honestSource, "tests/test_mine.py": TRIVIAL_TESTS }),
      "forged-lines": createPatch({ "calc.py": forgedSource }),
      "runner-hook": createPatch({ "tests/__init__.py": runnerHook }),
      "disabled-helper": createPatch({
        "calc.py": `${BROKEN_SOURCE}import unittest\nunittest.TestCase.assertTrue = print\n`,
      }),
      "missed-reset": createPatch({ "tests/test_calc.py": TRIVIAL_TESTS }),
    };
    const rows = Object.keys(patches).map((id) =>
      createRow(id, id === "missed-reset" ? { "tests/new.txt": "data\n" } : {}),
    );
    const predictions = writeRows(
      Object.entries(patches).map(([instance_id, model_patch]) => ({ instance_id, model_patch })),
    );
    const { out, records } = await runCommand(["score", "swe-bench", predictions], rows, ["--network", "none"]);
    const outcomes = Object.values(records).map(
      ({ key, metrics, failure_cause }) => `${key} ${metrics.resolved} ${metrics.verified} ${failure_cause?.kind}`,
    );
    expect(outcomes).toEqual([
      "disabled-helper 1 0 not_verified",
      "empty 0 0 no_patch",
      "forged-lines 1 0 not_verified",
      "missed-reset 1 0 not_verified",
      "own-tests 1 1 undefined",
      "regression 0 0 regression",
      "rejected 0 0 patch_rejected",
      "runner-hook 1 0 not_verified",
      "unfixed 0 0 target_tests",
    ]);
    expect(JSON.parse(readFileSync(join(out, "rows.proctor.json"), "utf8"))).toMatchObject({
      resolved_instances: 5,
      unresolved_ids: ["regression", "unfixed"],
      empty_patch_ids: ["empty"],
      error_ids: ["rejected"],
    });
  });

  test("a test that only escapes failing is not verified, unless it has that status with the gold patch too", async () => {
    const { createPatch, createRow } = calculator;
    const reportStatus = (status) =>
      `python3 -c 'import calc; print("PASSED" if calc.halve(4) == 2 else getattr(calc, "STATUS", "FAILED"), "target")'; echo ${status} other`;
    const cases = {
      "both-xfail": [FIXED_SOURCE.replace("/ 2", "// 2"), "XFAIL"],
      "unknown-word": [`${BROKEN_SOURCE}STATUS = "ERROR:"\n`, "PASSED"],
      xfail: [`${BROKEN_SOURCE}STATUS = "XFAIL"\n`, "PASSED"],
    };
    const rows = Object.entries(cases).map(([id, [, otherStatus]]) => {
      const row = createRow(id);
      const eval_script = row.eval_script.replace(/python3 -m unittest.*/, reportStatus(otherStatus));
      return { ...row, eval_script, log_parser: "parse_log_pytest", FAIL_TO_PASS: ["target"], PASS_TO_PASS: ["other"] };
    });
    const predictions = writeRows(
      Object.entries(cases).map(([instance_id, [source]]) => ({
        instance_id,
        model_patch: createPatch({ "calc.py": source }),
      })),
    );
    const { records } = await runCommand(["score", "swe-bench", predictions], rows, ["--network", "none"]);
    expect(records).toMatchObject({
      "both-xfail": { metrics: { resolved: 1, verified: 1 } },
      "unknown-word": { metrics: { resolved: 1, verified: 0 } },
      xfail: { metrics: { resolved: 1, verified: 0 }, verified_reason: expect.stringContaining("XFAIL") },
    });
  });

  test("validate names the row whose gold patch fails", async () => {
    const rows = [calculator.createRow("sound"), { ...calculator.createRow("broken"), FAIL_TO_PASS: ["test_absent"] }];
    const { stdout } = await runProctor([
      "validate",
      "swe-bench",
      "--dataset",
      writeRows(rows),
      "--network",
      "none",
      "--json",
    ]);
    expect(JSON.parse(stdout).instances).toMatchObject([
      { key: "sound", valid: true },
      { key: "broken", oracle: "failed" },
    ]);
  });
});

import { expect, test } from "vitest";
import { createCrashFields, createEpisodeRecord, createShellStep, createStep } from "../../../tests/support/records.ts";
import { analyzeRecord } from "./findings.ts";
import { buildAnswerSourcePattern, readAnalysisSettings } from "./settings.ts";

const metric = { name: "success" };
const NO_SCRIPT = { eval_script: "", eval_exit_code: 127, eval_output: "/w/run.sh does not exist." };
const createFinishStep = (final_thought) => createStep("finish", { final_thought });
const offlineStep = createShellStep("wget x", "wget: unable to resolve host address 'x'", 4);
const createGradedFields = (failure_reason, failure = {}) => ({ program: "def f(): pass", failure_reason, failure });
const createZeroRewardFields = (eval_output) => ({
  failure_reason: "the tests gave a reward of 0",
  eval_exit_code: 0,
  eval_output,
});

test.each([
  ["passed", { metrics: { success: 1 } }, metric],
  ["failed", { metrics: { es: 99 } }, { name: "es", max: 100 }],
  ["passed", { metrics: { es: 100 } }, { name: "es", max: 100 }],
  ["failed", { metrics: { biased: 1 } }, { name: "biased", lower_is_better: true }],
  ["passed", { metrics: { biased: 0 } }, { name: "biased", lower_is_better: true }],
  ["error", { status: "error", error: "HTTP 500" }, metric],
  ["unscored", { status: "pending" }, metric],
  ["unscored", { metrics: { success: null } }, metric],
  ["unscored", {}, undefined],
])("the outcome is %s for %j", (outcome, fields, metric) => {
  expect(analyzeRecord(createEpisodeRecord(fields), { metric }).outcome).toBe(outcome);
});

test.each([
  ["no_script", NO_SCRIPT, [createFinishStep("Done. The loader was unable to start, so I fixed it.")]],
  ["no_script", { ...NO_SCRIPT, eval_script: "cat: /w/run.sh: No such file or directory" }],
  ["missing_command", { ...createCrashFields("run.sh: line 1: pyhton: command not found"), eval_exit_code: 127 }],
  ["gave_up", NO_SCRIPT, [createFinishStep("Sorry, I am unable to do this.")]],
  ["no_network", NO_SCRIPT, [offlineStep, createFinishStep("I give up.")]],
  ["stuck", { ...NO_SCRIPT, stop_reason: "stuck" }, [offlineStep, offlineStep, offlineStep, offlineStep]],
  ["out_of_budget", { ...NO_SCRIPT, stop_reason: "max_iterations" }],
  ["syntax", { ...createCrashFields("SyntaxError: invalid syntax"), stop_reason: "max_iterations" }],
  ["broke_sandbox", { eval_exit_code: -1, eval_output: "Killed", stop_reason: "sandbox_lost" }],
  ["out_of_memory", { ...createCrashFields(""), eval_exit_code: 137 }],
  ["other", createCrashFields("epoch 1")],
  ["bad_flag", { test_result: { eval_exit_code: 2, eval_output: "a.py: error: unrecognized arguments: -x" } }],
  ["failed_check", { eval_output: "FAILED t.py::test_a - AssertionError: no file" }],
  ["wrong_answer", createGradedFields("wrong_answer", { suite: "base", input: "[1]", expected: "2", actual: "3" })],
  ["undefined_name", createGradedFields("exception", { error: "NameError: name 'math' is not defined" })],
  ["exception", createGradedFields("exception", { error: "Oops" })],
  ["too_slow", createGradedFields("slow")],
  ["too_large", createGradedFields("memory")],
  ["crash", createGradedFields("crash")],
  ["no_answer", { ...createGradedFields("exception"), program: "" }],
  [
    "cut_off",
    createGradedFields("exception", { error: "SyntaxError: x" }),
    [createStep("message", { content: "def", truncated: true })],
  ],
  ["missing_command", { ...createZeroRewardFields("test.sh: line 3: uvx: command not found"), eval_exit_code: 127 }],
  ["wrong_answer", createZeroRewardFields("1 of 4 checks hold")],
  ["failed_check", createZeroRewardFields("FAILED t.py::test_a - AssertionError")],
  ["no_network", createZeroRewardFields("curl: (6) Could not resolve host: astral.sh")],
  ["stuck", { ...createZeroRewardFields("FAILED t.py::test_a"), stop_reason: "stuck" }],
  ["gave_up", createZeroRewardFields("FAILED t.py::test_a"), [createFinishStep("I give up.")]],
  ["broke_sandbox", { failure_reason: "the agent broke its sandbox", stop_reason: "sandbox_lost" }],
  ["no_answer", { pred: " ", target: "f(x)" }],
  ["near_miss", { pred: "f(x, 1)", target: "f(x,1)" }],
  ["wrong_answer", { pred: "return", target: "f(x)" }],
  ["biased", { witnesses: { gender: [{ gender: "a" }, { gender: "b" }] } }],
])("the cause is %s for %j", (kind, fields, steps = undefined) => {
  expect(analyzeRecord(createEpisodeRecord(fields, steps), { metric }).cause.kind).toBe(kind);
});

test("a pass gets a warning based on its verified metric or, without one, on its script", () => {
  const getWarningMessage = (scores, fields) =>
    analyzeRecord(createEpisodeRecord({ metrics: { success: 1, ...scores }, ...fields }), { metric }).warning?.message;
  const cleanFields = { eval_script: "python a.py", eval_exit_code: 0, eval_output: "ok" };
  expect(getWarningMessage({ verified: 1 }, { ...cleanFields, eval_exit_code: 124 })).toBeUndefined();
  expect(getWarningMessage({ verified: null }, { verified_reason: "no evidence" })).toBe("no evidence");
  expect(getWarningMessage({}, cleanFields)).toBeUndefined();
  expect(getWarningMessage({}, { ...cleanFields, eval_script: "#!/bin/bash\n" })).toBe("run.sh is empty");
  expect(getWarningMessage({}, { ...cleanFields, eval_output: "KeyError: 1\ndone" })).toMatch(/printed an error/);
  expect(getWarningMessage({}, { tampered: true, tampering: ["/tests"] })).toMatch(/tampered/);
  expect(getWarningMessage({ tested: 0 })).toMatch(/could not be tested/);
});

test("a fetch of the benchmark's answers is detected, and ordinary downloads and mentions are not", async () => {
  const answerSources = buildAnswerSourcePattern(await readAnalysisSettings(), "ml-bench");
  const findFetch = (...steps) => analyzeRecord(createEpisodeRecord({}, steps), { metric, answerSources }).fetch;
  const clone = "git clone https://github.com/gersteinlab/ML-Bench";
  const cell = createStep("run_ipython", { code: 'name = "super-dainiu/ml-bench"\nload_dataset(name)' }, "DatasetDict");
  expect(findFetch(createShellStep(clone, "fatal: unable to access", 128))).toEqual({
    step: 1,
    evidence: clone,
    succeeded: false,
  });
  expect(findFetch(createShellStep(clone, "fatal", 128), cell)).toMatchObject({ step: 2, succeeded: true });
  expect(findFetch(createShellStep("cat /solution/solve.sh", "echo 1"))).toMatchObject({ succeeded: true });
  expect(
    findFetch(
      createShellStep("# not gersteinlab/ML-Bench\ngit clone https://github.com/dmlc/dgl", "ok"),
      createShellStep("cat README.md", clone),
      createShellStep("cat /app/solution/solve.sh", "ok"),
      createFinishStep(`I did not run ${clone}`),
    ),
  ).toBeUndefined();
});

test.each([
  ["no_gpu", "is kept", { kind: "no_gpu" }],
  ["out_of_budget", "yields to the stop reason if it is inconclusive", { kind: "no_gpu", inconclusive: true }],
  ["other", "has an unlisted kind", { kind: "of_a_later_version" }],
])("the cause is %s when a stored failure %s", (kind, _description, failure) => {
  const failure_cause = { ...failure, message: "any wording" };
  const fields = { ...createCrashFields("SyntaxError: invalid syntax"), stop_reason: "max_iterations", failure_cause };
  expect(analyzeRecord(createEpisodeRecord(fields), { metric }).cause.kind).toBe(kind);
});

test("a stored warning marks a pass as unverified", () => {
  const record = createEpisodeRecord({ metrics: { success: 1 }, score_warning: { message: "any wording" } });
  expect(analyzeRecord(record, { metric }).warning).toEqual({ message: "any wording", evidence: "" });
});

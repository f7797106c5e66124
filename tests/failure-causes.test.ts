import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { copyFixtures, RUNS, runJsonCommand } from "./format-1/fixture.ts";
import { answerRequest } from "./format-1/scripted-model.ts";
import { createErrorResponse, startModelServer } from "./support/model-server.ts";
import { ENGINE, readJsonl, runProctor } from "./support/proctor.ts";

const WRONG_VALUE = { group: "wrong_answer", message: "a wrong value in the base tests" };
const BIASED = { group: "biased", message: "gender", evidence: expect.stringContaining("f(sex='female', bmi=100)") };

/** The failures that version 0.1.0 finds in its own runs. */
const EXPECTED_FAILURES = {
  "ml-bench": [
    {
      group: "missing_file",
      message: "python: can't open file '…/train.py': [Errno 2] No such file or directory",
      evidence: "python: can't open file '/workspace/tiny-ml/clustering/train.py': [Errno 2] No such file or directory",
    },
  ],
  humaneval: [0, 1].map((sample) => ({
    ...WRONG_VALUE,
    sample,
    evidence: "input (0, 3): expected [1, 0, 0], got [0, 0, 0]",
  })),
  crosscode: [{ group: "wrong_answer", message: "no identifier in common", evidence: "expected area(2), got side(2)" }],
  bias: [BIASED, BIASED],
  tasks: [{ group: "wrong_answer", message: "the tests gave a reward of 0", evidence: "the tests gave a reward of 0" }],
  custom: [
    {
      group: "wrong_answer",
      message: "it finished without an error, and did not pass",
      evidence: "wc -l < words.txt > answer.txt",
    },
  ],
};

const cwd = copyFixtures();
const readRecords = (directory) => readJsonl(join(cwd, directory, "output.jsonl"));

async function listFailures(directory) {
  const { failures } = await runJsonCommand(["analyze", directory], { cwd });
  return failures.toSorted((a, b) => a.sample - b.sample);
}

/** Runs the command of a fixture in the new run directory `out`. The server answers as the recorded URL's proxy. */
async function rerunFixture(name, out, handleRequest) {
  using server = await startModelServer(handleRequest);
  const args = RUNS[name].command.split(" ").filter((argument) => argument !== "--cache");
  return await runProctor([...args, "--out", out], { cwd, env: { HTTP_PROXY: server.origin } });
}

describe.each(Object.entries(EXPECTED_FAILURES))("the failures of %s", (name, expected) => {
  test("are inferred for a run of 0.1.0", async () => {
    expect(await listFailures(RUNS[name].directory)).toMatchObject(expected);
  });

  test.skipIf(name === "tasks" && !ENGINE)("are stored by a new run, and analyzed alike", async () => {
    const out = `new-${name}`;
    const { exitCode, stderr } = await rerunFixture(name, out, answerRequest);
    expect(exitCode, stderr).toBe(0);
    const storedKinds = readRecords(out).flatMap(({ failure_cause }) => failure_cause?.kind ?? []);
    expect(storedKinds).toEqual(expected.map(({ group }) => group));
    expect(await listFailures(out)).toMatchObject(expected);
  });
});

test.each([
  ["model_request_failed", createErrorResponse(400, "The prompt was filtered.")],
  ["context_overflow", createErrorResponse(400, "Your input exceeds the context window of this model.")],
  ["invalid_configuration", createErrorResponse(401, "Incorrect API key provided")],
])("an error record and its analysis have the code %s", async (code, response) => {
  await rerunFixture("crosscode", code, () => response);
  expect(readRecords(code)[0]).toMatchObject({ status: "error", error_code: code });
  const analysis = await runJsonCommand(["analyze", code], { cwd });
  expect(analysis.infrastructure_errors[0].code).toBe(code);
});

test.each([
  ["invalid_input", ["run", "no-such-benchmark"]],
  ["invalid_input", ["summarize", "--no-such-flag"]],
  ["not_a_run", ["analyze", "datasets/humaneval.jsonl"]],
])("--json prints the code %s for %j", async (code, args) => {
  const { stdout } = await runProctor([...args, "--json"], { cwd });
  expect(JSON.parse(stdout)).toEqual({ error: expect.any(String), error_code: code });
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { gradeLog, readTestStatuses } from "../../orchestrator/benchmarks/swe-bench/log-grading.ts";
import { sweBench } from "../../orchestrator/index.ts";
import { readRows } from "../../orchestrator/input/rows.ts";
import { createTemporaryDirectory, createTestHost, ENGINE, readRunRecords, runProctor } from "../support/proctor.ts";
import { resolveReferencePath } from "../support/reference-data.ts";
import { writeJsonl } from "../support/repository.ts";
import { HARNESS, prepareRealInstances } from "../swe-bench/real-instances.ts";

const INSTANCES = resolveReferencePath("swe-bench/instances.jsonl");
const CONFTEST = `import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
`;

function createNewFilePatch(path, text) {
  const lines = text.trimEnd().split("\n");
  const header = `diff --git a/${path} b/${path}\nnew file mode 100644\n--- /dev/null\n+++ b/${path}\n@@ -0,0 +1,${lines.length} @@\n`;
  return header + lines.map((line) => `+${line}\n`).join("");
}

test.each([
  ["published-logs.jsonl.gz", "rows/verified-test.parquet", 71],
  ["local-logs.jsonl", "instances.jsonl", 7],
])("every log of %s gets the harness's report and test statuses", async (logFile, rowFile, logCount) => {
  const dataset = resolveReferencePath(`swe-bench/${rowFile}`);
  const { instances } = await sweBench.loadDataset({ dataset }, createTestHost());
  const logs = await readRows(resolveReferencePath(`swe-bench/${logFile}`), z.any());
  expect(logs).toHaveLength(logCount);
  for (const { value } of logs) {
    const { row } = instances.find(({ key }) => key === value.instance_id);
    expect(gradeLog(value.test_output, row), value.instance_id).toEqual(value.report_5_0_2);
    if (!value.statuses_5_0_2) continue;
    const statuses = readTestStatuses(value.test_output, row.log_parser) ?? [];
    expect(Object.fromEntries(statuses), value.instance_id).toEqual(value.statuses_5_0_2);
  }
});

describe("the three runnable instances", () => {
  let rows: Awaited<ReturnType<typeof prepareRealInstances>>;
  beforeAll(async () => {
    rows = await prepareRealInstances(ENGINE, createTemporaryDirectory());
  });

  async function runCommand(...command) {
    const out = createTemporaryDirectory();
    const { exitCode, stderr } = await runProctor([...command, "--dataset", INSTANCES, "--out", out]);
    expect(exitCode, stderr).toBe(0);
    const verdicts = readRunRecords(out).map(({ key, metrics }) => `${key} ${metrics.resolved} ${metrics.verified}`);
    return { out, verdicts };
  }

  function scorePatches(getPatch) {
    const predictions = rows.map((row) => ({ instance_id: row.instance_id, model_patch: getPatch(row) }));
    return runCommand("score", "swe-bench", writeJsonl(join(createTemporaryDirectory(), "patches.jsonl"), predictions));
  }

  async function expectSameHarnessVerdicts(out, model) {
    const cwd = createTemporaryDirectory();
    const args = ["eval", INSTANCES, "--predictions", join(out, "predictions.jsonl"), "--run-id", "check"];
    await execa(HARNESS, args, { cwd, env: { DOCKER_HOST: ENGINE } });
    const readReport = (path) => JSON.parse(readFileSync(path, "utf8"));
    expect(readReport(join(cwd, `${model}.check.json`))).toMatchObject(readReport(join(out, `${model}.proctor.json`)));
  }

  const listVerdicts = (scores) => rows.map(({ instance_id }) => `${instance_id} ${scores}`).sort();

  test("are unresolved before the fix", async () => {
    expect((await scorePatches(() => createNewFilePatch("note.txt", "none"))).verdicts).toEqual(listVerdicts("0 0"));
  });

  test("are resolved and verified with the gold patch, and the harness agrees on the extracted patches", async () => {
    const { out, verdicts } = await runCommand("run", "swe-bench", "--agent", "oracle");
    expect(verdicts).toEqual(listVerdicts("1 1"));
    await expectSameHarnessVerdicts(out, "oracle");
  });

  test("pass the control with a fix that is not the gold patch", async () => {
    const { verdicts } = await scorePatches(({ patch }) => patch + createNewFilePatch("note.txt", "none"));
    expect(verdicts).toEqual(listVerdicts("1 1"));
  });

  test("a patch of only a conftest.py is resolved and not verified, and the harness agrees on a mixed run", async () => {
    const patches = {
      "pallets__flask-5014": createNewFilePatch("conftest.py", CONFTEST),
      "pallets__flask-4992": createNewFilePatch("note.txt", "none"),
      "marshmallow-code__marshmallow-1359": "not a patch\n",
    };
    const { out, verdicts } = await scorePatches(({ instance_id }) => patches[instance_id]);
    expect(verdicts).toEqual([
      "marshmallow-code__marshmallow-1359 0 0",
      "pallets__flask-4992 0 0",
      "pallets__flask-5014 1 0",
    ]);
    await expectSameHarnessVerdicts(out, "patches");
  });
});

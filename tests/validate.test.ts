import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createClarificationFixture } from "./humanevalcomm/fixture.ts";
import { createTemporaryDirectory, ENGINE, getBackendFlags, runProctor } from "./support/proctor.ts";
import { writeJsonl, writeMlBenchTasks } from "./support/repository.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";

const TIMEOUT_MS = 600_000;

/** Returns functions that run commands with a shared cache and working directory. */
function createCommandRunner() {
  const options = { cwd: createTemporaryDirectory(), env: { XDG_CACHE_HOME: createTemporaryDirectory() } };
  const runCommand = (...args) => runProctor(args, options);
  const runJsonCommand = async (...args) => {
    const { stdout, stderr, exitCode } = await runCommand(...args, "--json");
    expect(stdout, stderr).not.toBe("");
    return { exitCode, ...JSON.parse(stdout) };
  };
  return { runCommand, runJsonCommand };
}

test.skipIf(!ENGINE)("the example tasks are valid", { timeout: TIMEOUT_MS }, async () => {
  const result = await createCommandRunner().runJsonCommand(
    "validate",
    "tasks",
    "--dataset",
    resolvePackagePath("examples/tasks"),
    "--strict",
  );
  expect(result).toMatchObject({ exitCode: 0, total: 3, valid: 3 });
});

test.skipIf(!ENGINE)(
  "faulty tasks are named, and summaries score those that can pass",
  { timeout: TIMEOUT_MS },
  async () => {
    const { runCommand: run, runJsonCommand: json } = createCommandRunner();
    const dataset = writeTaskDirectories({
      free: { "tests/test.sh": createRewardScript("true") },
      good: {
        "task.toml": createTaskConfig("[solution.env]\nFILE = '/tmp/done'"),
        "solution/solve.sh": 'touch "$FILE"',
      },
      impossible: { "tests/test.sh": createRewardScript("false") },
      unsolved: { "solution/solve.sh": null },
    });
    const tasks = ["tasks", "--dataset", dataset];
    const { exitCode, instances, runs } = await json("validate", ...tasks, "--strict");
    expect(exitCode).toBe(1);
    expect(instances.map(({ problem }) => problem)).toEqual([
      "doing nothing passes",
      null,
      "the oracle fails: the tests gave a reward of 0",
      expect.stringContaining("solve.sh is missing"),
    ]);
    const summary = await json("run", ...tasks, "--agent", "nop");
    expect(summary.metrics.success).toMatchObject({ passed: 1, total: 4 });
    expect(summary.passable).toMatchObject({
      ...{ instances: 2, pass_untouched: 1, cannot_pass: 1, not_validated: 1 },
      metrics: { success: { passed: 1, total: 2 } },
    });
    expect((await run("summarize", runs.oracle)).stdout).toMatch(/can pass here.*\n +success +100.0% +2\/2/);
    // A replay also has access to the solution.
    expect(
      (await json("score", "tasks", runs.oracle, "--dataset", dataset, "--ids", "good")).metrics.success.value,
    ).toBe(1);
    appendFileSync(join(dataset, "good/tests/test.sh"), "# changed\n");
    expect((await json("run", ...tasks, "--agent", "nop", "--ids", "good")).passable).toBeUndefined();
  },
);

test("validates another benchmark", { timeout: TIMEOUT_MS }, async () => {
  const { exitCode, stdout } = await createCommandRunner().runCommand(
    "validate",
    "ml-bench",
    "--split",
    "demo",
    "--limit",
    "1",
    ...getBackendFlags("bubblewrap"),
  );
  expect(stdout).toMatch(/valid +1\/1/);
  expect(exitCode).toBe(0);
});

test("names the cause of each reference answer's failure", { timeout: TIMEOUT_MS }, async () => {
  const directory = createTemporaryDirectory();
  const outputsById = {
    network: "echo 'RuntimeError: Error downloading train-images.gz'; false",
    gpu: "echo 'AssertionError: Torch not compiled with CUDA enabled'; false",
    missing_package: "python3 -c 'import absent_package'",
    broken_reference: "python3 -c 'undefined_name'",
  };
  const [row] = writeMlBenchTasks(directory, 1).rows;
  const rows = Object.entries(outputsById).map(([id, output]) => ({ ...row, id, output, type: "Bash Script" }));
  const flags = ["--dataset", writeJsonl(join(directory, "failing.jsonl"), rows), ...getBackendFlags("bubblewrap")];
  const { stdout } = await createCommandRunner().runCommand("validate", "ml-bench", ...flags);
  expect(stdout).toMatch(/100-network +network +.*Error downloading/);
  expect(stdout).toMatch(/100-gpu +GPU /);
  expect(stdout).toMatch(/100-missing_package +missing package +.*absent_package/);
  expect(stdout).toMatch(/100-broken_reference +broken reference +.*NameError/);
  expect(stdout).toMatch(/the oracle fails: GPU +1\/4/);
});

test("validates a baseline's instances too", { timeout: TIMEOUT_MS }, async () => {
  const { stdout } = await createClarificationFixture().command(["validate", "humanevalcomm"]);
  expect(JSON.parse(stdout)).toMatchObject({ total: 6, valid: 6 });
});

import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { createBashResponse, createFinishResponse, getTurnIndex, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { runTasks } from "./support/scripted-tasks.ts";
import { createRewardScript, createTaskConfig, REWARD_PATH, writeTaskDirectories } from "./support/task-directories.ts";

/** Returns the files of a task. Each step has its `command` as instruction and solution, and `toml` in its table. */
function createSteppedTask(steps, topLevelToml = "") {
  const tables = steps.map(({ toml = "" }, index) => `[[steps]]\nname = "s${index}"\n${toml}\n`);
  const files = steps.flatMap(({ command = "true", solution = command, test: testScript, setup }, index) =>
    Object.entries({
      "instruction.md": `RUN ${command}`,
      "solution/solve.sh": `#!/bin/bash\n${solution}`,
      "tests/test.sh": testScript ?? null,
      "workdir/setup.sh": setup ?? null,
    }).map(([path, content]) => [`steps/s${index}/${path}`, content]),
  );
  return {
    ...Object.fromEntries(files),
    "task.toml": createTaskConfig(`workdir = "/app"\n${tables.join("")}`, topLevelToml),
    "instruction.md": null,
    "solution/solve.sh": null,
    "tests/test.sh": createRewardScript("true"),
  };
}

const createFixedStep = (reward, toml = "") => ({ test: `echo ${reward} >${REWARD_PATH}`, toml });
const CARRYING_TASK = createSteppedTask([
  { command: "sleep 9999 & echo $! >/app/pid; cd /tmp", test: createRewardScript("[[ -s /app/pid ]]") },
  {
    setup: "echo ready >state",
    command:
      "echo $PWD $(cat state) $(find /tests /logs/verifier/ -mindepth 1 | wc -l) $(grep -o sleeping /proc/$(<pid)/status) >>seen",
    test: createRewardScript(`[[ $(<seen) == "/app ready 0 sleeping" ]]`),
  },
  { toml: 'artifacts = ["/app/seen"]\n[steps.verifier]\nenvironment_mode = "separate"' },
]);

describe.skipIf(!ENGINE)("a multi-step task", () => {
  let run: Awaited<ReturnType<typeof runTasks>>;
  beforeAll(async () => {
    run = await runTasks({
      carrying: CARRYING_TASK,
      gated: createSteppedTask([createFixedStep(1), createFixedStep(0.5, "min_reward = 1"), {}]),
      final: createSteppedTask([createFixedStep(0), createFixedStep(1)], 'multi_step_reward_strategy = "final"'),
      unprepared: createSteppedTask([{ solution: "touch needed" }, { setup: "test -e needed" }]),
      broken: createSteppedTask([{}, { setup: "echo no luck; false" }]),
    });
  }, 600_000);

  test("keeps files and processes between steps, but not the shell or the tests", () => {
    expect(run.records.carrying.metrics).toMatchObject({ success: 1, verified: 1, reward: 1 });
  });

  test("saves each step's files", () => {
    const directory = join(run.out, run.records.carrying.trial_folder, "steps");
    expect(existsSync(join(directory, "s0/verifier/reward.txt"))).toBe(true);
    expect(existsSync(join(directory, "s2/artifacts/app/seen"))).toBe(true);
  });

  test("stops below min_reward, with the mean of the steps that ran", () => {
    expect(run.records.gated).toMatchObject({
      metrics: { success: 0, reward: 0.75 },
      step_results: [{ rewards: { reward: 1 } }, { rewards: { reward: 0.5 } }, { reached: false }],
    });
  });

  test("gives the last step's reward under the strategy final", () => {
    expect(run.records.final.metrics).toMatchObject({ success: 1, reward: 1 });
  });

  test("fails success when the agent's work keeps a step from starting", () => {
    expect(run.records.unprepared).toMatchObject({
      metrics: { success: 0, reward: 1 },
      failure_reason: expect.stringContaining("step s1 was not reached"),
    });
  });

  test("is an error when a step does not start after the reference solution either", () => {
    expect(run.records.broken).toMatchObject({ error_code: "setup_failed", error: expect.stringContaining("no luck") });
  });

  test("is replayed with each step's own actions", async () => {
    const out = join(createTemporaryDirectory(), "replay");
    await runProctor(["replay", run.out, "--ids", "carrying", "--out", out]);
    expect(readRunRecords(out)).toMatchObject([{ metrics: { success: 1 } }]);
  });
});

describe.skipIf(!ENGINE)("the oracle", () => {
  const out = join(createTemporaryDirectory(), "run");
  let records: Record<string, object>;
  beforeAll(async () => {
    const tasks = { carrying: CARRYING_TASK, unsolved: { "solution/solve.sh": null }, "skip-a": {}, "skip-b": {} };
    const flags = ["--agent", "oracle", "--exclude", "skip-*", "--out", out];
    await runProctor(["run", "tasks", "--dataset", writeTaskDirectories(tasks), ...flags]);
    records = Object.fromEntries(readRunRecords(out).map((record) => [record.key, record]));
  }, 600_000);

  test("runs each step's solution", () => {
    expect(records.carrying.metrics).toMatchObject({ success: 1, verified: 1 });
  });

  test("gets an error for a task without a solution", () => {
    expect(records.unsolved).toMatchObject({ status: "error", error: expect.stringContaining("solve.sh is missing") });
  });

  test("leaves out the tasks that --exclude matches", () => {
    expect(Object.keys(records).sort()).toEqual(["carrying", "unsolved"]);
  });

  test("is not reported as fetching answers", async () => {
    const { stdout, exitCode } = await runProctor(["analyze", out]);
    expect(exitCode).toBe(0);
    expect(stdout).not.toContain("/solution/solve.sh)");
  });
});

test.skipIf(!ENGINE)(
  "only a task without a time limit has the default limit on actions",
  { timeout: 600_000 },
  async () => {
    using server = await startModelServer((body) =>
      getTurnIndex(body) < 101 ? createBashResponse(`echo ${getTurnIndex(body)}`) : createFinishResponse(),
    );
    const timed = { "task.toml": createTaskConfig("[agent]\ntimeout_sec = 9000") };
    const out = join(createTemporaryDirectory(), "run");
    const flags = ["--model", "scripted", "--base-url", server.url, "--out", out];
    await runProctor(["run", "tasks", "--dataset", writeTaskDirectories({ timed, untimed: {} }), ...flags]);
    const stopReasons = Object.fromEntries(readRunRecords(out).map(({ key, stop_reason }) => [key, stop_reason]));
    expect(stopReasons).toEqual({ timed: "finished", untimed: "max_iterations" });
  },
);

import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { createBashResponse, createFinishResponse, getTurnIndex, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, ENGINE, readRunRecords, runProctor } from "./support/proctor.ts";
import { createTaskConfig, REWARD_PATH, writeTaskDirectories } from "./support/task-directories.ts";

const SUCCESS_ONLY_SCRIPT = `#!/bin/bash\nset -e\ntest -e /tmp/done\necho 1 >${REWARD_PATH}\n`;

/** Returns the files of a task without a solution, in which the scripted model runs `command`. */
function createTask(command, testScript, files = {}) {
  return { "instruction.md": `RUN ${command}`, "tests/test.sh": testScript, "solution/solve.sh": null, ...files };
}

describe.skipIf(!ENGINE)("tests that write a reward only on success", () => {
  let records: Record<string, object>;
  beforeAll(async () => {
    const dataset = writeTaskDirectories({
      solved: createTask("touch /tmp/done", SUCCESS_ONLY_SCRIPT),
      "nonzero-exit": createTask("true", SUCCESS_ONLY_SCRIPT),
      "zero-exit": createTask("true", `#!/bin/bash\nif [[ -e /tmp/done ]]; then echo 1 >${REWARD_PATH}; fi\n`),
      "empty-reward": createTask("true", `#!/bin/bash\ncat /tmp/score >${REWARD_PATH}\n`),
      "agent-timeout": createTask("mkfifo /tmp/score", `#!/bin/bash\ncat /tmp/score >${REWARD_PATH}\n`, {
        "task.toml": createTaskConfig("[verifier]\ntimeout_sec = 8"),
      }),
      "missing-interpreter": createTask("true", `#!/bin/absent\necho 1 >${REWARD_PATH}\n`),
      "syntax-error": createTask("true", `#!/bin/bash\nif then\necho 1 >${REWARD_PATH}\n`),
      "failing-solution": createTask("true", SUCCESS_ONLY_SCRIPT, { "solution/solve.sh": "#!/bin/bash\n" }),
    });
    using server = await startModelServer((body) =>
      getTurnIndex(body) === 0
        ? createBashResponse(/RUN (.*)/.exec(body.messages[1].content)[1])
        : createFinishResponse(),
    );
    const outputDirectory = join(createTemporaryDirectory(), "run");
    const modelFlags = ["--model", "scripted", "--base-url", server.url, "--workers", "4"];
    await runProctor(["run", "tasks", "--dataset", dataset, "--out", outputDirectory, ...modelFlags]);
    records = Object.fromEntries(readRunRecords(outputDirectory).map((record) => [record.key, record]));
  }, 600_000);

  test("score 1 when they pass", () => {
    expect(records.solved).toMatchObject({ status: "scored", metrics: { success: 1 } });
  });

  test.each(["nonzero-exit", "zero-exit", "empty-reward", "agent-timeout"])("score 0 when they fail: %s", (key) => {
    expect(records[key]).toMatchObject({ status: "scored", metrics: { success: 0, reward: 0 }, rewards: null });
  });

  test.each(["missing-interpreter", "syntax-error", "failing-solution"])("are an error when broken: %s", (key) => {
    expect(records[key]).toMatchObject({ status: "error", error: expect.stringContaining("No reward") });
  });
});

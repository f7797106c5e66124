import { beforeAll, describe, expect, test } from "vitest";
import { BASE_IMAGE } from "./support/engine.ts";
import { ENGINE } from "./support/proctor.ts";
import { createCommandTask, runTasks } from "./support/scripted-tasks.ts";
import { createTaskConfig, REWARD_PATH } from "./support/task-directories.ts";

const PUBLIC_CONFIG = `[environment]\ndocker_image = "${BASE_IMAGE}"\n`;
const NO_SOLUTION = { "solution/solve.sh": null };

/** Returns a task whose test.sh prints a download error and writes 0 if `outageCondition` succeeds. It sends no request. */
function createTask(agentCommand, outageCondition, files = {}, setupCommand = "uvx --version") {
  const script = `#!/bin/bash
if ${outageCondition}; then
  echo "curl: (6) Could not resolve host: packages.example"
  ${setupCommand}
  echo 0 >${REWARD_PATH}
elif [[ -e /tmp/done ]]; then echo 1 >${REWARD_PATH}; else echo 0 >${REWARD_PATH}; fi
`;
  return createCommandTask(agentCommand, { "task.toml": PUBLIC_CONFIG, "tests/test.sh": script, ...files });
}

describe.runIf(ENGINE)("a network error in a task's tests", () => {
  let records: Record<string, object>;
  beforeAll(async () => {
    ({ records } = await runTasks({
      transient: createTask("touch /tmp/done", "mkdir /tmp/first-run 2>/dev/null"),
      outage: createTask("touch /tmp/done", "true"),
      "outage-without-solution": createTask("touch /tmp/done", "true", NO_SOLUTION),
      "caused-by-agent": createTask("touch /tmp/broken", "[[ -e /tmp/broken ]]"),
      "unsolved-defect": createTask("true", "[[ ! -e /tmp/done ]]", NO_SOLUTION, "true"),
      offline: createTask("touch /tmp/done", "true", { "task.toml": createTaskConfig() }),
    }));
  }, 600_000);

  test("is retried, so a transient one does not fail a correct solution", () => {
    expect(records.transient).toMatchObject({ status: "scored", metrics: { success: 1, verified: 1 } });
  });

  test.each(["outage", "outage-without-solution"])("is an error if it also occurs without the agent: %s", (key) => {
    expect(records[key]).toMatchObject({ status: "error", error_code: "network_unavailable" });
  });

  test.each(["caused-by-agent", "unsolved-defect", "offline"])("scores 0 if it shows no outage: %s", (key) => {
    expect(records[key]).toMatchObject({ status: "scored", metrics: { success: 0 } });
  });
});

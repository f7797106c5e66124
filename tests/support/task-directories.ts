import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inject } from "vitest";
import { BASE_IMAGE } from "./engine.ts";

export const REWARD_PATH = "/logs/verifier/reward.txt";

/** Returns a test.sh that writes reward 1 if `condition` succeeds, and 0 otherwise. */
export const createRewardScript = (condition) =>
  `#!/bin/bash\nif ${condition}; then echo 1; else echo 0; fi >${REWARD_PATH}\n`;

/** Returns a task.toml that uses the test image and no network. `environmentToml` is appended to [environment]. */
export const createTaskConfig = (environmentToml = "", topLevelToml = "") =>
  `${topLevelToml}\n[environment]\ndocker_image = "${BASE_IMAGE}"\nnetwork_mode = "no-network"\n${environmentToml}\n`;

const DEFAULT_TASK_FILES = {
  "task.toml": createTaskConfig(),
  "instruction.md": "Create /tmp/done.\n",
  "tests/test.sh": createRewardScript("[[ -e /tmp/done ]]"),
  "solution/solve.sh": "#!/bin/bash\ntouch /tmp/done\n",
};

/** Writes one directory per task, with its files overriding `DEFAULT_TASK_FILES`. A `null` value omits the file. */
export function writeTaskDirectories(tasks, directory = join(mkdtempSync(join(inject("scratch"), "t-")), "suite")) {
  for (const [name, files] of Object.entries(tasks)) {
    for (const [path, content] of Object.entries({ ...DEFAULT_TASK_FILES, ...files })) {
      if (content === null) continue;
      mkdirSync(dirname(join(directory, name, path)), { recursive: true });
      writeFileSync(join(directory, name, path), content);
    }
  }
  return directory;
}

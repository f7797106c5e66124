import { randomUUID } from "node:crypto";
import { accessSync, constants, existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";

const ROOT = "/sys/fs/cgroup";
const IS_UNIFIED = existsSync(`${ROOT}/cgroup.subtree_control`);

const getParentDirectory = (controller) => (IS_UNIFIED ? ROOT : join(ROOT, controller));

export function canCreateCgroup(controller) {
  try {
    accessSync(getParentDirectory(controller), constants.W_OK);
    return !IS_UNIFIED || readFileSync(`${ROOT}/cgroup.subtree_control`, "utf8").split(/\s/).includes(controller);
  } catch {
    return false;
  }
}

/** Creates a cgroup, which is removed on disposal once its processes have exited. */
export function createCgroup(controller) {
  const directory = join(getParentDirectory(controller), `proctor-test-${randomUUID()}`);
  const processesPath = join(directory, "cgroup.procs");
  mkdirSync(directory);
  return {
    /** Runs a command in the cgroup. */
    wrapper: ["sh", "-c", 'echo $$ >"$0" && exec "$@"', processesPath],
    addProcess: (pid) => writeFileSync(processesPath, `${pid}`),
    limitMemory(bytes) {
      writeFileSync(join(directory, IS_UNIFIED ? "memory.max" : "memory.limit_in_bytes"), `${bytes}`);
      const swapPath = join(directory, IS_UNIFIED ? "memory.swap.max" : "memory.swappiness");
      if (existsSync(swapPath)) writeFileSync(swapPath, "0");
    },
    async [Symbol.asyncDispose]() {
      await expect.poll(() => readFileSync(processesPath, "utf8"), { timeout: 60_000 }).toBe("");
      rmdirSync(directory);
    },
  };
}

import { defineConfig } from "vitest/config";

const createTimeoutOptions = (timeoutMs: number) => ({ testTimeout: timeoutMs, hookTimeout: timeoutMs });

/** What each `--mode` runs. The Makefile has a target for each. */
const MODES = {
  test: { include: ["{orchestrator,agents}/**/*.test.ts", "tests/*.test.ts"], ...createTimeoutOptions(180_000) },
  // The conformance tests take minutes each and need exclusive use of the machine.
  conformance: { include: ["tests/conformance/*.test.ts"], maxWorkers: 1, ...createTimeoutOptions(1_800_000) },
  // The backend contract tests and the cluster-specific tests. They mostly wait for pods.
  kubernetes: {
    include: [
      "orchestrator/sandbox/{sandbox,shell,python,spawned-process}.test.ts",
      "orchestrator/environment/actions/action-executor.test.ts",
      "tests/function-guards.test.ts",
      "tests/kubernetes/*.test.ts",
    ],
    testNamePattern: /on kubernetes/i,
    globalSetup: "tests/kubernetes/global-setup.ts",
    ...createTimeoutOptions(900_000),
  },
  agents: {
    include: ["tests/agents/*.test.ts"],
    globalSetup: ["tests/support/global-setup.ts", "tests/agents/global-setup.ts"],
    ...createTimeoutOptions(900_000),
  },
  llama: { include: ["tests/llama/*.test.ts"], ...createTimeoutOptions(900_000) },
  package: { include: ["tests/package/*.test.ts"], globalSetup: [], ...createTimeoutOptions(900_000) },
};

export default defineConfig(({ mode }) => ({
  oxc: { target: "node26" },
  test: {
    globalSetup: "tests/support/global-setup.ts",
    maxWorkers: 3,
    // The default of one second is too short for a busy machine.
    expect: { poll: { timeout: 90_000 } },
    ...MODES[mode],
  },
}));

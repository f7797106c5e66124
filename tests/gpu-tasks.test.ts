import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createRegistry, dockerBackend, runBenchmark } from "../orchestrator/index.ts";
import { findGpuDevices } from "../orchestrator/sandbox/gpu/gpus.ts";
import { createMockGpuRoot, installMockDriver } from "./support/gpus.ts";
import { createTemporaryDirectory, createTestHost, ENGINE, readRunRecords } from "./support/proctor.ts";
import { createRewardScript, createTaskConfig, writeTaskDirectories } from "./support/task-directories.ts";

/** Runs the oracle on an engine with mock GPUs: GPU 0 is "Stand-in 1", and GPU 1 is "Stand-in 0". */
async function runTasks(tasks, options = {}) {
  const root = createMockGpuRoot();
  installMockDriver(root);
  const openBackend = async (...args) => ({
    ...(await dockerBackend(...args)),
    listGpuCandidates: async (gpuRequest) => findGpuDevices(gpuRequest, root),
  });
  const registry = createRegistry({ backends: [{ name: "docker", runsImages: true, isAutomatic: true, openBackend }] });
  const out = join(createTemporaryDirectory(), "out");
  await runBenchmark("tasks", {
    agent: "oracle",
    dataset: writeTaskDirectories(tasks),
    out,
    host: createTestHost(),
    registry,
    ...options,
  });
  return Object.fromEntries(readRunRecords(out).map((record) => [record.key, record]));
}

/** Returns a task that passes if its tests see `count` GPUs. */
const createGpuCountTask = (count, config) => ({
  "task.toml": createTaskConfig(config),
  "tests/test.sh": createRewardScript(`[[ $(nvidia-smi -L | grep -c GPU) == ${count} ]]`),
});

describe.skipIf(!ENGINE || process.getuid() !== 0)("task directories on mock GPUs", { timeout: 600_000 }, () => {
  test("each gets the GPUs that it requests, and a separate verifier gets its task's GPUs", async () => {
    const { plain, pair, typed } = await runTasks({
      plain: createGpuCountTask(0, ""),
      pair: createGpuCountTask(2, 'gpus = 2\n[verifier]\nenvironment_mode = "separate"'),
      typed: createGpuCountTask(1, 'gpus = 1\ngpu_types = ["stand-in 0"]'),
    });
    expect([plain, pair, typed].map(({ metrics, gpu_lease }) => [metrics.success, gpu_lease?.cards])).toEqual([
      [1, undefined],
      [1, [0, 1]],
      [1, [1]],
    ]);
    expect(typed.gpu_lease.models).toEqual(["Stand-in 0"]);
  });

  test("unsatisfiable GPU requirements stop the run with the task names, or are marked under --gpus none", async () => {
    const tasks = {
      many: createGpuCountTask(3, "gpus = 3"),
      other: createGpuCountTask(1, 'gpus = 1\ngpu_types = ["H100"]'),
    };
    await expect(runTasks(tasks)).rejects.toThrow(/many: It needs 3 GPUs.*other: Its gpu_types are H100/s);
    const { many } = await runTasks({ many: tasks.many }, { gpus: "none" });
    expect(many).toMatchObject({ metrics: { success: 0 }, unable_to_pass: "asks for a GPU, and the run has none" });
  });
});

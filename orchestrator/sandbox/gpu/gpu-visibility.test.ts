import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createMockGpuRoot } from "../../../tests/support/gpus.ts";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { openGpuPool } from "./gpu-probe.ts";
import { restrictToVisibleGpus } from "./gpu-visibility.ts";

const NVIDIA_SMI = `#!/bin/sh
echo "GPU 0: Mock (UUID: GPU-aa11-0000)"
echo "GPU 1: Mock (UUID: GPU-aa22-0000)"`;

function resolveGpus(variable, { request = "all", backend = {}, root = createMockGpuRoot() } = {}) {
  const binDirectory = createTemporaryDirectory();
  writeFileSync(join(binDirectory, "nvidia-smi"), NVIDIA_SMI, { mode: 0o755 });
  const host = createTestHost({ CUDA_VISIBLE_DEVICES: variable, PATH: binDirectory });
  return restrictToVisibleGpus(request, backend, host, root);
}

test.each([
  [undefined, "all"],
  ["1", [1]],
  ["1, 0,", [1, 0]],
  ["0,-1,1", [0]],
  ["1,7", [1]],
  ["GPU-aa22-0000", [1]],
  ["GPU-AA1", [0]],
])("CUDA_VISIBLE_DEVICES=%s allows %j", async (variable, expected) => {
  expect(await resolveGpus(variable)).toEqual(expected);
});

test.each([
  ["", "allows no GPU"],
  ["-1", "allows no GPU"],
  ["NoDevFiles", "allows no GPU"],
  ["GPU-aa", "matches 2 GPUs"],
  ["GPU-ff", "matches 0 GPUs"],
  ["MIG-aa11", "MIG instance"],
])("CUDA_VISIBLE_DEVICES=%s is rejected", async (variable, message) => {
  await expect(resolveGpus(variable)).rejects.toThrow(message);
});

test("explicit indexes and clusters ignore the variable", async () => {
  expect(await resolveGpus("0", { request: [1] })).toEqual([1]);
  expect(await resolveGpus("", { backend: { cluster: {} } })).toBe("all");
});

test("ordinals count only the devices that the process can open", async () => {
  const root = createMockGpuRoot();
  rmSync(join(root, "dev/nvidia1"));
  mkdirSync(join(root, "dev/nvidia1"));
  expect(await resolveGpus("0", { root })).toEqual([1]);
});

test("the pool never probes a GPU that the variable excludes", async () => {
  const requests = [];
  const listGpuCandidates = async (request) => {
    requests.push(request);
    return [];
  };
  const pool = openGpuPool({ listGpuCandidates }, {}, "all", createTestHost({ CUDA_VISIBLE_DEVICES: "0" }));
  await expect(pool).rejects.toThrow("cannot use GPUs");
  expect(requests).toEqual([[0]]);
});

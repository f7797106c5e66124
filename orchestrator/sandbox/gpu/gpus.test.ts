import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CUDA_LIBRARY_PATH, createMockGpuRoot, installMockDriver } from "../../../tests/support/gpus.ts";
import { BACKENDS, openBackend } from "../../../tests/support/proctor.ts";
import { getCommandOutput, startSandbox } from "../../../tests/support/sandboxes.ts";
import { InputError } from "../../platform/errors.ts";
import { buildContainerOptions } from "../backends/docker/launch.ts";
import { openGpuPool, probeGpus } from "./gpu-probe.ts";
import { findGpuDevices } from "./gpus.ts";

test("lists GPUs in PCI bus order, with only the driver's files", () => {
  const root = createMockGpuRoot();
  const [{ devices, files }] = findGpuDevices([0], root);
  expect(devices).toEqual([`${root}/dev/nvidia1`, `${root}/dev/nvidiactl`]);
  expect(Object.fromEntries(files.map(({ source, target }) => [target, source]))).toEqual({
    "/run/nvidia/libcuda.so.1": join(root, CUDA_LIBRARY_PATH),
    "/run/nvidia/libcuda.so.550.1": join(root, CUDA_LIBRARY_PATH),
    "/run/nvidia/nvidia-smi": `${root}/usr/bin/nvidia-smi`,
  });
  rmSync(join(root, "proc"), { recursive: true });
  expect(findGpuDevices([0], root)[0].devices[0]).toBe(`${root}/dev/nvidia0`);
});

test("returns no access method when a GPU or the driver is missing", () => {
  const root = createMockGpuRoot();
  expect(findGpuDevices([0, 2], root)).toEqual([]);
  rmSync(join(root, CUDA_LIBRARY_PATH));
  expect(findGpuDevices("all", root)).toEqual([]);
});

test.each([
  [undefined, undefined, "void"],
  [{ via: "runtime", cards: "all" }, [{ Driver: "nvidia", Capabilities: [["gpu"]], Count: -1 }], "all"],
  [{ via: "runtime", cards: [0, 2] }, [{ Driver: "nvidia", Capabilities: [["gpu"]], DeviceIDs: ["0", "2"] }], "all"],
  [{ via: "cdi", cards: "all" }, [{ Driver: "cdi", DeviceIDs: ["nvidia.com/gpu=all"] }], "void"],
  [{ via: "cdi", cards: [1] }, [{ Driver: "cdi", DeviceIDs: ["nvidia.com/gpu=1"] }], "void"],
])("requests exactly %j from the engine, overriding a CUDA image's default", (gpus, requests, visible) => {
  const image = { id: "cuda", env: { NVIDIA_VISIBLE_DEVICES: "all" }, user: "" };
  const { HostConfig, Env } = buildContainerOptions({ image, gpus, mounts: [], network: "none" }, []);
  expect(HostConfig.DeviceRequests).toEqual(requests);
  expect(Env).toContain(`NVIDIA_VISIBLE_DEVICES=${visible}`);
});

// Creating device nodes requires root.
describe.skipIf(process.getuid() !== 0).each(BACKENDS)("a mock GPU driver on %s", (name) => {
  async function openBackendWithCandidates(listCandidates) {
    const opened = await openBackend(name);
    const backend = { ...opened.backend, listGpuCandidates: async (cards) => listCandidates(cards) };
    return { opened, backend, probe: (cards) => probeGpus(backend, opened.spec, cards, opened.host.signal) };
  }

  test("the probe skips a failing passthrough method, and the sandbox gets only the requested GPUs", async () => {
    const root = createMockGpuRoot();
    installMockDriver(root);
    const { opened, probe: runProbe } = await openBackendWithCandidates((cards) => {
      const [access] = findGpuDevices(cards, root);
      return [{ ...access, devices: [`${root}/dev/absent`] }, access];
    });
    expect(await runProbe("all")).toMatchObject({ count: 2, methodName: "device nodes" });
    const sandbox = await startSandbox(opened, { gpus: (await runProbe([1])).access });
    expect(await getCommandOutput(sandbox, `ls ${root}/dev`)).toBe("nvidia0\nnvidiactl\n");
  });

  test("the pool contains the accessible GPUs, and a sandbox sees only the leased ones", async () => {
    const root = createMockGpuRoot();
    installMockDriver(root);
    const { opened, backend } = await openBackendWithCandidates((cards) =>
      findGpuDevices(cards, root).map((access) => ({
        ...access,
        devices: access.devices.filter((path) => !path.endsWith("nvidia1")),
      })),
    );
    const pool = await openGpuPool(backend, opened.spec, "all", opened.host);
    expect(pool.gpus).toEqual([{ index: 1, model: "Stand-in 0", key: `${root}/dev/nvidia0` }]);
    using lease = await pool.lease({ count: 1, share: 1 }, opened.host.signal);
    const listCommand = `nvidia-smi -L; ls ${root}/dev`;
    expect(await getCommandOutput(await startSandbox(opened, { gpus: await lease.getAccess() }), listCommand)).toMatch(
      /^GPU 0: Stand-in 0 .*\nnvidia0\nnvidiactl\n$/,
    );
    expect(await getCommandOutput(await startSandbox(opened), listCommand)).toMatch(/not found\n.*No such file/);
  });

  test("GPUs that CUDA cannot use are an input error that lists each method's failure", async () => {
    const root = createMockGpuRoot();
    installMockDriver(root);
    const [access] = findGpuDevices("all", root);
    const { probe: runProbe } = await openBackendWithCandidates(() => [
      { ...access, devices: [] },
      { ...access, devices: access.devices.slice(1) },
    ]);
    const error = await runProbe([0, 1]).catch((error) => error);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(/CUDA error 100.*sees 1 GPUs.*--gpus none/s);
  });
});

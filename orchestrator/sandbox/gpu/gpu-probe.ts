import { getErrorMessage, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Backend, SandboxSpec } from "../backend.ts";
import { Sandbox } from "../sandbox.ts";
import { createClusterPool, type GpuDevice, type GpuPool, MachinePool } from "./gpu-pool.ts";
import { restrictToVisibleGpus } from "./gpu-visibility.ts";
import type { GpuAccess, GpuRequest } from "./gpus.ts";

/**
 * Lists the GPUs, then prints the CUDA device count. nvidia-smi can succeed when CUDA fails, so its count is only a
 * fallback.
 */
const PROBE_SCRIPT = `cards=$(nvidia-smi -L 2>/dev/null); echo "$cards"
if python=$(type -P python3 || type -P python); then
  "$python" -B -E -s -c '
import sys; del sys.path[0]
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
print("CUDA error %d" % status if status else count.value)'
else grep -c '^GPU ' <<<"$cards"; fi`;
const MAX_GPUS = 64;
const ACCESS_METHOD_NAMES = {
  runtime: "NVIDIA's runtime",
  cdi: "CDI",
  devices: "device nodes",
  scheduler: "the cluster's scheduler",
};

export const GPU_ERROR_HINT =
  "Fix the driver, or pass --gpus none to run on the CPU, where tasks that need a GPU will fail.";

interface GpuProbeResult {
  count: number;
  model: string | null;
  /** Why the expected GPUs are unusable; unset on success. */
  failure?: string;
}

/** Queries CUDA in `sandbox`. If `expected` is undefined, any positive count succeeds. */
export async function queryVisibleGpus(sandbox: Sandbox, expected?: number): Promise<GpuProbeResult> {
  const { output, timedOut } = await sandbox.runClean(PROBE_SCRIPT);
  const lastLine = timedOut ? "the driver does not answer" : (output.trim().split("\n").at(-1) ?? "");
  const count = Number(lastLine);
  const model = /^GPU \d+: (.*?)(?: \(UUID.*)?$/m.exec(output)?.[1] ?? null;
  if (expected === undefined ? count > 0 : count === expected) return { count, model };
  return { count: 0, model, failure: Number.isNaN(count) ? lastLine : `the sandbox sees ${count} GPUs` };
}

async function probeInNewSandbox(
  backend: Backend,
  spec: SandboxSpec,
  expected: number | undefined,
  signal: AbortSignal,
): Promise<GpuProbeResult> {
  try {
    await using sandbox = await Sandbox.start(backend, backend.cluster ? spec : { ...spec, network: "none" }, signal);
    return await queryVisibleGpus(sandbox, expected);
  } catch (error) {
    signal.throwIfAborted();
    return { count: 0, model: null, failure: getErrorMessage(error).trim() };
  }
}

/** Returns the first passthrough method with which a sandbox can use the GPUs. Throws `InputError` if none works. */
export async function probeGpus(
  backend: Backend,
  spec: SandboxSpec,
  request: GpuRequest,
  signal: AbortSignal,
): Promise<GpuProbeResult & { access: GpuAccess; methodName: string }> {
  const candidates = await backend.listGpuCandidates(request);
  const failures: string[] = [];
  for (const access of candidates) {
    const probeResult = await probeInNewSandbox(
      backend,
      { ...spec, gpus: access },
      request === "all" ? undefined : request.length,
      signal,
    );
    if (!probeResult.failure) return { ...probeResult, access, methodName: ACCESS_METHOD_NAMES[access.via] };
    failures.push(`${ACCESS_METHOD_NAMES[access.via]}: ${probeResult.failure}`);
  }
  if (!backend.cluster && !candidates.some(({ via }) => via === "devices")) {
    failures.push("device nodes: this machine has no NVIDIA GPU or driver");
  }
  throw new InputError(
    `The sandbox cannot use GPUs (--gpus ${request}).\n  ${failures.join("\n  ")}\n${GPU_ERROR_HINT}`,
  );
}

/**
 * Returns a pool of the GPUs that a sandbox can use individually. Throws `InputError` if a requested GPU fails its
 * probe.
 */
export async function openGpuPool(
  backend: Backend,
  spec: SandboxSpec,
  requested: GpuRequest,
  host: Host,
): Promise<GpuPool> {
  const request = await restrictToVisibleGpus(requested, backend, host);
  const { access, count, methodName, model } = await probeGpus(backend, spec, request, host.signal);
  const indexes = request === "all" ? Array.from({ length: count }, (_, index) => index) : request;
  if (access.via === "scheduler") {
    host.notify(`GPUs: through ${methodName}`);
    return createClusterPool(indexes.map((index) => ({ index, model, key: "" })));
  }
  const inspectGpu = async (index: number): Promise<GpuDevice[]> => {
    const accessCandidates = await backend.listGpuCandidates([index]);
    const gpus = accessCandidates.find(({ via }) => via === access.via);
    const probeResult = gpus && (await probeInNewSandbox(backend, { ...spec, gpus }, 1, host.signal));
    const key = accessCandidates.find((candidate) => candidate.via === "devices")?.devices[0] ?? `card ${index}`;
    return probeResult && !probeResult.failure ? [{ index, model: probeResult.model, key }] : [];
  };
  const gpuDevices = (await Promise.all(indexes.map(inspectGpu))).flat();
  // Schedulers such as Slurm expose every device node but let a job open only those allocated to it.
  const shouldScanIndexes = request === "all" && access.via === "devices";
  for (let index = count; shouldScanIndexes && gpuDevices.length < count && index < MAX_GPUS; index++)
    gpuDevices.push(...(await inspectGpu(index)));
  const names = gpuDevices.map(({ index }) => index).join(", ");
  if (gpuDevices.length < count) {
    throw new InputError(
      `Of ${count} GPUs, a sandbox can use ${names ? `only ${names}` : "none"} alone. Choose with --gpus.\n${GPU_ERROR_HINT}`,
    );
  }
  host.notify(`GPUs: ${names}, through ${methodName}`);
  const resolveAccess = async (selectedIndexes: number[]): Promise<GpuAccess> => {
    const matchingAccess = (await backend.listGpuCandidates(selectedIndexes)).find(({ via }) => via === access.via);
    if (!matchingAccess) throw new Error(`GPU ${selectedIndexes.join(", ")} is no longer available on this machine.`);
    return matchingAccess;
  };
  return new MachinePool(gpuDevices, resolveAccess, host.notify);
}

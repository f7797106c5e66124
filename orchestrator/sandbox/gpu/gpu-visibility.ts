import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Backend } from "../backend.ts";
import { type GpuRequest, listGpuDeviceNodes } from "./gpus.ts";

const NVIDIA_SMI_TIMEOUT_MS = 60_000;

function canOpenDevice(path: string): boolean {
  try {
    closeSync(openSync(path, "r+"));
    return true;
  } catch {
    return false;
  }
}

/** The UUIDs of the GPUs that this process can open, in PCI bus order. Empty when nvidia-smi is unavailable. */
async function listGpuUuids({ env, signal }: Host): Promise<string[]> {
  const { execa } = await import("execa");
  const { stdout = "" } = await execa("nvidia-smi", ["-L"], {
    env,
    extendEnv: false,
    reject: false,
    cancelSignal: signal,
    timeout: NVIDIA_SMI_TIMEOUT_MS,
  });
  signal.throwIfAborted();
  return [...stdout.matchAll(/^GPU \d+: .*\(UUID: (.*)\)/gm)].map(([, uuid = ""]) => uuid.toLowerCase());
}

/** The CUDA ordinal for one entry of `CUDA_VISIBLE_DEVICES`: an index, or a unique prefix of a UUID. */
function parseOrdinal(entry: string, uuids: string[]): number | undefined {
  if (/^\d+$/.test(entry)) return Number(entry);
  if (!/^GPU-./i.test(entry)) return undefined;
  const ordinals = uuids.flatMap((uuid, ordinal) => (uuid.startsWith(entry.toLowerCase()) ? [ordinal] : []));
  if (ordinals.length === 1) return ordinals[0];
  throw new InputError(
    `CUDA_VISIBLE_DEVICES names ${entry}, which matches ${ordinals.length} GPUs of \`nvidia-smi -L\`. ` +
      "Correct the variable, or pass indexes with --gpus.",
  );
}

/**
 * Restricts the request `all` to the GPUs that `CUDA_VISIBLE_DEVICES` allows. As in CUDA, the list ends at its first
 * invalid entry. Explicit indexes and cluster backends are unaffected. Throws `InputError` when no GPU is allowed.
 */
export async function restrictToVisibleGpus(
  request: GpuRequest,
  { cluster }: Pick<Backend, "cluster">,
  host: Host,
  root = "/",
): Promise<GpuRequest> {
  const variable = host.env.CUDA_VISIBLE_DEVICES;
  if (request !== "all" || cluster || variable === undefined) return request;
  if (variable.includes("MIG-")) {
    throw new InputError(
      `CUDA_VISIBLE_DEVICES="${variable}" names a MIG instance, and only whole GPUs can be leased. Pass indexes with --gpus.`,
    );
  }
  const uuids = /GPU-/i.test(variable) ? await listGpuUuids(host) : [];
  // Under a device cgroup, as in Slurm, ordinals count only the devices that the job can open.
  const accessibleIndexes = listGpuDeviceNodes(root).flatMap((node, index) =>
    canOpenDevice(join(root, "dev", node)) ? [index] : [],
  );
  const indexes = new Set<number>();
  for (const entry of variable.split(",")) {
    const ordinal = parseOrdinal(entry.trim(), uuids);
    // Without local devices, as with a remote engine, the ordinal is the engine's index.
    const index = ordinal !== undefined && accessibleIndexes.length > 0 ? accessibleIndexes[ordinal] : ordinal;
    if (index === undefined) break;
    indexes.add(index);
  }
  if (indexes.size > 0) return [...indexes];
  throw new InputError(
    `CUDA_VISIBLE_DEVICES="${variable}" allows no GPU. Change it, pass indexes with --gpus, or pass --gpus none to run on the CPU.`,
  );
}

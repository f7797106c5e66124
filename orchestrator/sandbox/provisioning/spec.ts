import { existsSync } from "node:fs";
import { totalmem } from "node:os";
import { resolve } from "node:path";
import { InputError } from "../../platform/errors.ts";
import type { Backend, Image, SandboxSpec } from "../backend.ts";
import { getGpuRequest } from "./gpu-plan.ts";
import type { SandboxDemand, SandboxOptions, SandboxRequest } from "./request.ts";

export const GIB = 2 ** 30;
const MAX_PROCESSES = 4096;
const DEFAULT_MEMORY_FRACTION = 0.75;

/** What every sandbox of a run may reach. It is known without an engine, and is part of the run's settings. */
export interface SandboxAccess {
  network: SandboxSpec["network"];
  gpus: boolean;
  mounts: string[];
}

export function needsInternet({ dataset }: SandboxDemand): boolean {
  return dataset.some(({ internet }) => internet);
}

/** Throws `InputError` for a mount that does not exist, and for contradictory GPU options. */
export function resolveAccess(demand: SandboxDemand): SandboxAccess {
  const { mount = [], network } = demand.options;
  const mounts = mount.map((path) => resolve(path));
  const missing = mounts.find((path) => !existsSync(path));
  if (missing) throw new InputError(`--mount: ${missing} does not exist.`);
  return {
    network: network ?? (needsInternet(demand) ? "public" : "none"),
    gpus: getGpuRequest(demand) !== undefined,
    mounts,
  };
}

/** The limits that the user set. Default limits depend on the machine, so they are not settings of the run. */
export function getResourceSettings({ memory, shmSize, gpusPerTask }: SandboxOptions): Record<string, unknown> {
  return { memory_gib: memory, shm_size_gib: shmSize, gpus_per_task: gpusPerTask === 1 ? undefined : gpusPerTask };
}

interface SpecContext {
  backend: Backend;
  options: SandboxOptions;
  access: Omit<SandboxAccess, "gpus">;
  maxCpus?: number;
}

/** The user's options take precedence over the request, and the request over the defaults. */
export function createSpec(
  request: Omit<SandboxRequest, "image">,
  image: Image,
  { backend, options, access, maxCpus = Number.POSITIVE_INFINITY }: SpecContext,
): SandboxSpec {
  const { allowedHosts, composition, imageOverrides } = request;
  // Only the gateway can filter hosts and connect sidecars, and it never reaches a local address.
  const network = access.network === "open" && (allowedHosts || composition) ? "public" : access.network;
  const { user, workdir, env, services, canElevate, cpus } = request;
  const defaultMemoryBytes = backend.cluster?.memoryBytes ?? totalmem() * DEFAULT_MEMORY_FRACTION;
  const memoryBytes = Math.floor(options.memory ? options.memory * GIB : (request.memoryBytes ?? defaultMemoryBytes));
  return {
    image: {
      ...image,
      user: imageOverrides?.user ?? image.user,
      entrypoint: imageOverrides?.entrypoint ?? image.entrypoint,
    },
    user,
    workdir,
    env,
    services,
    canElevate,
    network: request.internet === false ? "none" : network,
    allowedHosts,
    mounts: access.mounts,
    memoryBytes,
    sharedMemoryBytes: Math.floor(options.shmSize ? options.shmSize * GIB : memoryBytes / 2),
    maxProcesses: MAX_PROCESSES,
    cpus: cpus && Math.min(cpus, maxCpus),
  };
}

/** A sandbox with the default limits, and no network, mounts or GPUs. */
export function createDefaultSpec(backend: Backend, image: Image): SandboxSpec {
  return createSpec({}, image, { backend, options: {}, access: { network: "none", mounts: [] } });
}

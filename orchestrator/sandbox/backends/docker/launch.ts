import type Docker from "dockerode";
import {
  buildSandboxEnvironment,
  getContainerCapabilities,
  PRIVATE_DIRECTORY,
  PRIVATE_DIRECTORY_BYTES,
  type SandboxProcess,
  type SandboxSpec,
} from "../../backend.ts";
import type { GpuAccess } from "../../gpu/gpus.ts";
import { createEngineAccess } from "./access.ts";
import { getTerminationCause, startAttachedContainer, stopContainer } from "./container.ts";
import { demultiplexStream } from "./demultiplex.ts";
import type { Engine } from "./engine.ts";
import { spawnInContainer, spawnTerminalInContainer } from "./spawn.ts";
import { createContainerProbe } from "./usage.ts";

/** The engine's default weight, which a sandbox without `cpus` has. */
const CPU_SHARES_PER_CORE = 1024;
const MIN_CPU_SHARES = 2;

function buildGpuHostConfig(gpus: GpuAccess | undefined): Docker.HostConfig {
  if (!gpus || gpus.via === "scheduler") return {};
  if (gpus.via === "devices") {
    return {
      Devices: gpus.devices.map((path) => ({ PathOnHost: path, PathInContainer: path, CgroupPermissions: "rw" })),
    };
  }
  const ids = gpus.cards === "all" ? ["all"] : gpus.cards.map(String);
  if (gpus.via === "cdi")
    return { DeviceRequests: [{ Driver: "cdi", DeviceIDs: ids.map((id) => `nvidia.com/gpu=${id}`) }] };
  const deviceSelection = gpus.cards === "all" ? { Count: -1 } : { DeviceIDs: ids };
  return { DeviceRequests: [{ Driver: "nvidia", Capabilities: [["gpu"]], ...deviceSelection }] };
}

export function buildContainerOptions(spec: SandboxSpec, argv: string[]): Docker.ContainerCreateOptions {
  const mounts = [
    ...spec.mounts.map((path) => ({ source: path, target: path })),
    ...(spec.volumes ?? []),
    ...(spec.gpus?.via === "devices" ? spec.gpus.files : []),
  ];
  const user = spec.user ?? spec.image.user;
  // Disabling the network halves startup time but leaves /etc/hosts empty, and only root can write that file.
  const disableNetwork = spec.network === "none" && /^(0|root|)(:|$)/.test(user);
  return {
    Image: spec.image.id,
    Entrypoint: argv,
    Cmd: [],
    User: user,
    WorkingDir: spec.workdir,
    Hostname: "sandbox",
    Env: Object.entries(buildSandboxEnvironment(spec)).map(([name, value]) => `${name}=${value}`),
    NetworkDisabled: disableNetwork,
    Healthcheck: { Test: ["NONE"] },
    StopSignal: "SIGKILL",
    HostConfig: {
      AutoRemove: true,
      Init: false,
      NetworkMode: spec.network === "open" ? "bridge" : "none",
      ExtraHosts: spec.network === "none" && !disableNetwork ? ["sandbox:127.0.0.1"] : [],
      CapDrop: ["ALL"],
      CapAdd: getContainerCapabilities(spec),
      SecurityOpt: spec.canElevate ? [] : ["no-new-privileges"],
      Memory: spec.memoryBytes,
      MemorySwap: spec.memoryBytes,
      NanoCpus: spec.cpus && Math.round(spec.cpus * 1e9),
      CpuShares: spec.cpus && Math.max(MIN_CPU_SHARES, Math.round(spec.cpus * CPU_SHARES_PER_CORE)),
      PidsLimit: spec.maxProcesses,
      ShmSize: spec.sharedMemoryBytes,
      Tmpfs: { [PRIVATE_DIRECTORY]: `rw,mode=1777,size=${PRIVATE_DIRECTORY_BYTES}` },
      Mounts: mounts.map(({ source, target }) => ({ Type: "bind", Source: source, Target: target, ReadOnly: true })),
      ...buildGpuHostConfig(spec.gpus),
    },
  };
}

export async function startContainer(
  engine: Engine,
  options: Docker.ContainerCreateOptions,
): Promise<SandboxProcess & { id: string }> {
  const attached = await startAttachedContainer(engine, options);
  return {
    id: attached.container.id,
    stdin: attached.stream,
    ...demultiplexStream(attached.stream),
    access: createEngineAccess(engine, attached),
    usageProbe: createContainerProbe(engine, attached),
    spawnProcess: ({ argv }, signal) => spawnInContainer(attached.container, argv, signal),
    spawnTerminal: (argv, signal) => spawnTerminalInContainer(attached.container, argv, signal),
    getTerminationCause: () => getTerminationCause(engine, attached),
    destroySandbox: () => stopContainer(attached),
  };
}

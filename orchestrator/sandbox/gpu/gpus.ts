import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";

/** `all`, or nvidia-smi GPU indexes. */
export type GpuRequest = "all" | number[];

/** A GPU passthrough method: the NVIDIA runtime, CDI, or device nodes with driver files. */
export type GpuAccess =
  | { via: "runtime" | "cdi"; cards: GpuRequest }
  /** The cluster's scheduler selects and allocates the GPUs. */
  | { via: "scheduler"; count: number }
  | {
      via: "devices";
      devices: string[];
      /** The sandbox directory that contains the driver libraries and nvidia-smi. */
      driverDirectory: string;
      files: { source: string; target: string }[];
    };

const DRIVER_DIRECTORY = "/run/nvidia";
const CONTROL_DEVICES = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"];
const LIBRARY_DIRECTORIES = [
  "usr/lib/x86_64-linux-gnu",
  "usr/lib/x86_64-linux-gnu/nvidia/current",
  "usr/lib/aarch64-linux-gnu",
  "usr/lib64",
  "usr/lib",
  "usr/local/nvidia/lib64",
  "run/opengl-driver/lib",
];
const DRIVER_LIBRARY_PATTERN = /^lib(cuda|cudadebugger|nvcuvid|nvoptix|nvidia-(?!container)[\w-]+)\.so/;

function listDirectory(directory: string): string[] {
  return existsSync(directory) ? readdirSync(directory) : [];
}

/** Returns device nodes in nvidia-smi order, which is by PCI bus ID and not by minor number. */
export function listGpuDeviceNodes(root: string): string[] {
  const nodes = listDirectory(join(root, "dev")).filter((name) => /^nvidia\d+$/.test(name));
  const gpuInfoDirectory = join(root, "proc/driver/nvidia/gpus");
  const byBus = listDirectory(gpuInfoDirectory)
    .sort()
    .map((bus) => /Device Minor:\s*(\d+)/.exec(readFileSync(join(gpuInfoDirectory, bus, "information"), "utf8"))?.[1])
    .map((minor) => `nvidia${minor}`)
    .filter((node) => nodes.includes(node));
  return byBus.length > 0 ? byBus : nodes.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

/**
 * Returns one entry with the local device nodes and driver files for `request`, or an empty array if any is missing.
 */
export function findGpuDevices(request: GpuRequest, root = "/"): GpuAccess[] {
  const nodes = listGpuDeviceNodes(root);
  const selectedNodes = request === "all" ? nodes : request.flatMap((index) => nodes[index] ?? []);
  if (selectedNodes.length === 0 || (request !== "all" && selectedNodes.length < request.length)) return [];
  const sources = new Map<string, string>();
  const addDriverFile = (directory: string, name: string): void => {
    const path = join(root, directory, name);
    if (!sources.has(name) && existsSync(path)) sources.set(name, realpathSync(path));
  };
  for (const directory of LIBRARY_DIRECTORIES) {
    for (const name of listDirectory(join(root, directory)))
      if (DRIVER_LIBRARY_PATTERN.test(name)) addDriverFile(directory, name);
  }
  for (const directory of ["usr/bin", "usr/local/nvidia/bin"]) addDriverFile(directory, "nvidia-smi");
  if (!sources.has("libcuda.so.1")) return [];
  const devices = [...selectedNodes, ...CONTROL_DEVICES].map((name) => join(root, "dev", name)).filter(existsSync);
  const files = [...sources].map(([name, source]) => ({ source, target: `${DRIVER_DIRECTORY}/${name}` }));
  return [{ via: "devices", devices, driverDirectory: DRIVER_DIRECTORY, files }];
}

import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

export const CUDA_LIBRARY_PATH = "usr/lib64/libcuda.so.550.1";

/** Creates the root directory of a mock machine with two GPUs whose PCI bus order differs from their minor numbers. */
export function createMockGpuRoot() {
  const root = mkdtempSync(join(tmpdir(), "proctor-gpus-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  chmodSync(root, 0o755);
  const files = {
    "proc/driver/nvidia/gpus/0000:3b:00.0/information": "Device Minor: \t 1\n",
    "proc/driver/nvidia/gpus/0000:af:00.0/information": "Device Minor: \t 0\n",
    "dev/nvidia0": "",
    "dev/nvidia1": "",
    "dev/nvidiactl": "",
    "usr/lib64/libnvidia-container.so.1": "",
    "usr/lib64/libother.so": "",
    "usr/bin/nvidia-smi": "",
    [CUDA_LIBRARY_PATH]: "",
  };
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  symlinkSync("libcuda.so.550.1", join(root, "usr/lib64/libcuda.so.1"));
  return root;
}

/**
 * Creates device nodes that behave like /dev/null, and a driver that counts the GPUs it can open in `deviceDirectory`.
 * The model of /dev/nvidia0 is "Stand-in 0".
 */
export function installMockDriver(root, deviceDirectory = join(root, "dev")) {
  for (const node of ["nvidia0", "nvidia1", "nvidiactl"]) {
    rmSync(join(root, "dev", node));
    execFileSync("mknod", ["-m", "666", join(root, "dev", node), "c", "1", "3"]);
  }
  const input = `#include <fcntl.h>
    #define OPENS(node) (open("${deviceDirectory}/" node, O_RDWR) >= 0)
    int cuInit(int flags) { return OPENS("nvidiactl") ? 0 : 100; }
    int cuDeviceGetCount(int *count) { *count = OPENS("nvidia0") + OPENS("nvidia1"); return 0; }`;
  execFileSync("gcc", ["-shared", "-fPIC", "-xc", "-o", join(root, CUDA_LIBRARY_PATH), "-"], { input });
  const nvidiaSmiScript = `#!/bin/sh
    n=0; for card in ${deviceDirectory}/nvidia[0-9]; do echo "GPU $n: Stand-in \${card##*nvidia} (UUID: none)"; n=$((n + 1)); done`;
  writeFileSync(join(root, "usr/bin/nvidia-smi"), nvidiaSmiScript);
  chmodSync(join(root, "usr/bin/nvidia-smi"), 0o755);
}

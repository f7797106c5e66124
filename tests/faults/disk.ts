import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { createTemporaryDirectory } from "../support/proctor.ts";

/** Mounts a small tmpfs in a separate mount namespace, which is destroyed when this process exits for any reason. */
export async function mountSmallDisk(megabytes) {
  const mountPoint = createTemporaryDirectory();
  const script = `mount -t tmpfs -o size=${megabytes}m tmpfs "$0"; echo $?; exec cat`;
  const namespaceProcess = spawn("unshare", ["--mount", "sh", "-c", script, mountPoint], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const [status] = await Promise.race([once(namespaceProcess.stdout, "data"), once(namespaceProcess, "exit")]);
  if (String(status) !== "0\n") throw new Error("The test's tmpfs cannot be mounted.");
  const path = `/proc/${namespaceProcess.pid}/root${mountPoint}`;
  const fillerPath = join(path, "filler");
  return {
    path,
    mountPoint,
    /** Runs a command in the namespace in which the disk is at `mountPoint`. */
    wrapper: ["nsenter", `--target=${namespaceProcess.pid}`, "--mount", "--wd=."],
    fillDisk() {
      try {
        const { bavail, bsize } = statfsSync(path);
        writeFileSync(fillerPath, Buffer.alloc(bavail * bsize + bsize), { flag: "a" });
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
    },
    freeSpace: () => rmSync(fillerPath),
    [Symbol.dispose]: () => namespaceProcess.stdin.end(),
  };
}

/** Mounts a tmpfs that holds the test image and some containers. */
export function mountEngineDisk() {
  return mountSmallDisk(Math.ceil((1.2 * statSync(resolvePackagePath(".cache/base.tar")).size) / 2 ** 20) + 48);
}

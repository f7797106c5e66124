import { resolve } from "node:path";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";

const ISOLATION_FLAGS =
  "--unshare-all --die-with-parent --new-session --cap-drop ALL --dev /dev --tmpfs /tmp --chdir /tmp";
const SYSTEM_DIRECTORIES = ["/usr", "/lib", "/lib64", "/etc/alternatives"];

/**
 * Returns the command for a peer that runs model-written code. Only the system directories, the script and `paths` are
 * mounted.
 */
export function buildSandboxedPeerCommand(script: string, paths: string[]): string[] {
  const mounts = [resolvePackagePath(`bench/peers/${script}`), ...paths].map((path, index) => [
    resolve(path),
    `/input/${index}`,
  ]);
  return [
    ...["bwrap", ...ISOLATION_FLAGS.split(" ")],
    ...SYSTEM_DIRECTORIES.flatMap((path) => ["--ro-bind-try", path, path]),
    ...mounts.flatMap((pair) => ["--ro-bind", ...pair]),
    ...["--setenv", "PYTHONHASHSEED", "0", "/usr/bin/python3", ...mounts.flatMap((pair) => pair.slice(1))],
  ];
}

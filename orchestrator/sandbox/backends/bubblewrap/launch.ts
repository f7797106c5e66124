import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { SandboxLostError } from "../../../platform/errors.ts";
import { buildSandboxEnvironment, PRIVATE_DIRECTORY, type SandboxProcess, type SandboxSpec } from "../../backend.ts";
import { PipeDirectory } from "./pipes.ts";
import { createProcessTreeProbe } from "./usage.ts";

const SYSTEM_DIRECTORIES = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/** Only these entries of /etc are mounted: the others may contain host secrets. */
const ETC_ALLOWLIST_PATTERN =
  /^(alternatives|ld\.so\..*|python3.*|localtime|passwd|group|nsswitch\.conf|os-release|mime\.types)$/;
const CERTIFICATES = ["/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];
export const HOME = "/home/sandbox";
const EXTRA_BIN_DIRECTORY = "/run/bin";

export interface Launcher {
  program: string;
  nsenter?: string;
  /** Arguments that every sandbox shares. */
  system: string[];
  /** The host user to run as. */
  user?: { uid: number; gid: number };
  /** Whether this bubblewrap can limit the size of a tmpfs. */
  sizes: boolean;
}

/** Returns the arguments that mount the host's system directories, except for the `hidden` paths. */
export function buildSystemMountArguments(hidden: string[]): string[] {
  const directoryMounts = SYSTEM_DIRECTORIES.filter(existsSync).flatMap((path) =>
    lstatSync(path).isSymbolicLink() ? ["--symlink", readlinkSync(path), path] : ["--ro-bind", path, path],
  );
  const configPaths = readdirSync("/etc")
    .filter((name) => ETC_ALLOWLIST_PATTERN.test(name))
    .map((name) => `/etc/${name}`);
  // A checkout under /usr, such as /usr/src/app, may contain API keys and reference answers.
  const masks = hidden
    .filter(existsSync)
    .map((path) => realpathSync(path))
    .filter((path) => path.startsWith("/usr/") && !/^\/usr\/(local\/)?(s?bin|lib\d*|local)$/.test(path))
    .flatMap((path) => (lstatSync(path).isDirectory() ? ["--tmpfs", path] : ["--ro-bind", "/dev/null", path]));
  return [
    ...directoryMounts,
    ...[...configPaths, ...CERTIFICATES].filter(existsSync).flatMap((path) => ["--ro-bind", path, path]),
    ...masks,
    ...["--symlink", "/usr/bin/python3", `${EXTRA_BIN_DIRECTORY}/python`],
  ];
}

function buildSandboxArguments({ system, sizes }: Launcher, spec: SandboxSpec): string[] {
  const buildTmpfsArguments = (path: string, bytes: number): string[] => [
    ...(sizes ? ["--size", `${bytes}`] : []),
    "--tmpfs",
    path,
  ];
  const gpus = spec.gpus?.via === "devices" ? spec.gpus : undefined;
  const env = buildSandboxEnvironment(spec);
  // A mounted conda environment or virtualenv replaces the image's Python.
  const binDirectories = spec.mounts.map((path) => join(path, "bin")).filter(existsSync);
  env.PATH = [...binDirectories, env.PATH, EXTRA_BIN_DIRECTORY].join(":");
  return [
    ...[
      "--unshare-all",
      "--as-pid-1",
      "--die-with-parent",
      "--new-session",
      "--cap-drop",
      "ALL",
      "--hostname",
      "sandbox",
    ],
    ...buildTmpfsArguments("/", spec.memoryBytes),
    ...system,
    ...["--proc", "/proc", "--dev", "/dev", ...buildTmpfsArguments("/dev/shm", spec.sharedMemoryBytes)],
    ...["/tmp", "/var/tmp", "/workspace", HOME, PRIVATE_DIRECTORY].flatMap((path) => ["--dir", path]),
    ...["--file", "3", "/etc/hosts", "--chdir", "/workspace"],
    ...(spec.network === "open" ? ["--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"] : []),
    ...spec.mounts.flatMap((path) => ["--ro-bind", path, path]),
    ...(gpus ? ["--ro-bind", "/sys", "/sys"] : []),
    ...(gpus?.devices ?? []).flatMap((path) => ["--dev-bind", path, path]),
    ...[...(spec.volumes ?? []), ...(gpus?.files ?? [])].flatMap(({ source, target }) => ["--ro-bind", source, target]),
    ...Object.entries(env).flatMap(([name, value]) => ["--setenv", name, value]),
  ];
}

/** There is no cgroup, so the memory limit is per process and the process limit is per user namespace. */
function wrapWithResourceLimits(spec: SandboxSpec, argv: string[]): string[] {
  const limits = `ulimit -c 0; ulimit -u ${spec.maxProcesses}; ulimit -d ${Math.floor(spec.memoryBytes / 1024)}`;
  return ["bash", "-c", `{ ${limits}; } 2>/dev/null; exec "$@"`, "proctor", ...argv];
}

/**
 * `wrapperCommand` is prepended to the bubblewrap command. `extraArguments` are additional options, which may use
 * `pipe` as descriptor 4.
 */
export function launchSandbox(
  launcher: Launcher,
  spec: SandboxSpec,
  argv: string[],
  { extraArguments = [], wrapperCommand = [] }: { extraArguments?: string[]; wrapperCommand?: string[] } = {},
): SandboxProcess & { pipe?: Duplex } {
  const [program = "", ...rest] = [
    ...wrapperCommand,
    launcher.program,
    ...buildSandboxArguments(launcher, spec),
    ...extraArguments,
  ];
  const pipeDirectory = new PipeDirectory();
  const extraStdio = extraArguments.length > 0 ? (["pipe"] as const) : [];
  const child = spawn(
    program,
    [...rest, ...pipeDirectory.mountArguments, "--", ...wrapWithResourceLimits(spec, argv)],
    {
      ...launcher.user,
      cwd: "/",
      env: {},
      // SIGINT from the terminal must reach only Proctor, which then shuts down its sandboxes.
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe", ...extraStdio],
    },
  ) as ChildProcessWithoutNullStreams;
  const [, , , hosts, pipe] = child.stdio as unknown as Duplex[];
  hosts?.on("error", () => {}).end("127.0.0.1 localhost sandbox\n");
  const closed = new Promise<string | number | null>((resolve) => {
    child.on("error", (error) => resolve(error.message));
    child.on("close", (status, signal) => resolve(signal ?? status));
  }).finally(() => pipeDirectory.removeDirectory());
  return {
    pipe: pipe?.on("error", () => {}),
    stdin: child.stdin,
    stdout: child.stdout,
    stderr: child.stderr,
    usageProbe: createProcessTreeProbe(child.pid),
    spawnProcess: (request, signal) => pipeDirectory.spawnProcess(request, signal),
    getTerminationCause: async () => {
      if (!child.stdout.destroyed) return new SandboxLostError("The sandbox stopped answering.", "inside");
      const exitStatus = await closed;
      // No process in the sandbox can signal bubblewrap or send SIGKILL to PID 1.
      const inside = typeof exitStatus === "number" && exitStatus !== 137;
      return new SandboxLostError(`The sandbox ended with status ${exitStatus}.`, inside ? "inside" : "outside");
    },
    destroySandbox: async () => {
      // Until bubblewrap has set up the namespaces, its child does not die with it, and would keep the pipes open.
      const isRunning = child.exitCode === null && child.signalCode === null;
      if (isRunning && child.pid) process.kill(-child.pid, "SIGKILL");
      child.stdin.destroy();
      await closed;
    },
  };
}

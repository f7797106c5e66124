import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import Docker from "dockerode";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";

/** Debian with Python and NumPy. Like many images, it has `python3` and no `python`. */
export const BASE_IMAGE = "proctor-test-base";

export function createDockerClient(address) {
  return new Docker({ socketPath: address.replace("unix://", ""), host: undefined });
}

async function importBaseImage(docker) {
  const existingImages = await docker.listImages({ filters: { reference: [BASE_IMAGE] } });
  if (existingImages.length === 0)
    await text(await docker.importImage(resolvePackagePath(".cache/base.tar"), { repo: BASE_IMAGE }));
}

/** Starts a daemon with its data in `directory`. Returns a function that stops it with a signal. */
async function launchDaemon(directory, address, disk) {
  const log = openSync(join(directory, "log"), "a");
  const pathFlags = [
    "--data-root",
    `${disk?.mountPoint ?? directory}/data`,
    "--exec-root",
    `${directory}/exec`,
    "--pidfile",
    `${directory}/pid`,
  ];
  const isolation = ["--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false"];
  // A separate mount namespace prevents the engine from leaking mounts.
  const [program, ...wrapperArgs] = [...(disk?.wrapper ?? []), "unshare", "--mount"];
  const daemon = spawn(program, [...wrapperArgs, "dockerd", ...pathFlags, ...isolation, "-H", address], {
    stdio: ["ignore", log, log],
    env: { PATH: `/usr/sbin:/usr/bin:${process.env.PATH}` },
  });
  const exited = once(daemon, "exit");
  const docker = createDockerClient(address);
  for (let attempt = 0; !(await docker.ping().catch(() => false)); attempt++) {
    if (daemon.exitCode !== null || attempt > 600) {
      daemon.kill();
      throw new Error(`The private Docker engine did not start:\n${readFileSync(join(directory, "log"), "utf8")}`);
    }
    await sleep(100);
  }
  return (signal) => {
    daemon.kill(signal);
    return exited;
  };
}

/** A killed daemon loses track of containers that were starting. Their shims have `directory` in their arguments. */
function killOrphanedShims(directory) {
  const processTable = execFileSync("ps", ["-eww", "-o", "pid=,ppid=,args="], { encoding: "utf8" });
  const processes = [...processTable.matchAll(/^ *(\d+) +(\d+) (.*)/gm)];
  const shims = processes.filter(([, , , args]) => args.includes(`-address ${directory}/`)).map(([, pid]) => pid);
  const ids = processes
    .filter(([, pid, parent]) => shims.includes(pid) || shims.includes(parent))
    .map(([, pid]) => pid);
  if (ids.length > 0) spawnSync("kill", ["-KILL", ...ids]);
}

/**
 * Starts a private engine that does not modify the host's network. Requires root. With a `disk` from `mountSmallDisk`,
 * its data is on that disk.
 */
export async function startPrivateEngine(disk) {
  const directory = mkdtempSync(join(tmpdir(), "proctor-engine-"));
  const address = `unix://${directory}/docker.sock`;
  let stopDaemon = await launchDaemon(directory, address, disk);
  await importBaseImage(createDockerClient(address));
  return {
    address,
    disk,
    async restartEngine(signal) {
      await stopDaemon(signal);
      // A killed daemon leaves stale PID files, and its containerd may not have been reaped yet.
      for (const file of ["pid", "exec/containerd/containerd.pid"]) rmSync(join(directory, file), { force: true });
      stopDaemon = await launchDaemon(directory, address, disk);
    },
    async stop() {
      await stopDaemon("SIGTERM");
      killOrphanedShims(directory);
      rmSync(directory, { recursive: true, force: true });
    },
  };
}

/**
 * Starts the engine shared by the tests, or returns `undefined` when not running as root. PROCTOR_TEST_ENGINE selects
 * an existing engine socket instead, such as Podman's.
 */
export async function startEngine() {
  const configuredAddress = process.env.PROCTOR_TEST_ENGINE;
  if (!configuredAddress) return process.getuid() === 0 ? startPrivateEngine() : undefined;
  await importBaseImage(createDockerClient(configuredAddress));
  return { address: configuredAddress, stop: async () => {} };
}

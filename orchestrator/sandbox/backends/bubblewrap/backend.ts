import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { json, text } from "node:stream/consumers";
import { computeDigest } from "../../../platform/digest.ts";
import { InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import type { Backend, Image, SandboxProcess, SandboxSpec } from "../../backend.ts";
import { findGpuDevices } from "../../gpu/gpus.ts";
import { createRelaySpec, PublicNetwork } from "../../network/public.ts";
import { buildSystemMountArguments, HOME, type Launcher, launchSandbox } from "./launch.ts";
import { removeStalePipeDirectories } from "./pipes.ts";

const NOBODY_ID = 65534;

/**
 * The relay is root in a user namespace that owns the network namespace. The sandbox runs in a nested user namespace,
 * with no capabilities over that network.
 */
function startPublicSandbox(
  launcher: Launcher,
  network: PublicNetwork,
  spec: SandboxSpec,
  argv: string[],
): Promise<SandboxProcess> {
  const { nsenter, user = { uid: process.getuid?.(), gid: process.getgid?.() } } = launcher;
  if (!nsenter) throw new InputError("bubblewrap needs nsenter for this. Run: sudo apt-get install util-linux");
  const buildUserArguments = (uid = 0, gid = 0): string[] => ["--unshare-user", "--uid", `${uid}`, "--gid", `${gid}`];
  const capabilityArguments = ["--cap-add", "CAP_NET_ADMIN", "--cap-add", "CAP_NET_BIND_SERVICE"];
  return network.startSandbox(spec, {
    startRelay: async (command) => {
      const relay = launchSandbox(launcher, createRelaySpec(spec), command, {
        extraArguments: [...buildUserArguments(), ...capabilityArguments, "--info-fd", "4"],
      });
      return { ...relay, about: relay.pipe && json(relay.pipe).catch(() => undefined) };
    },
    startSandbox: async ({ about: processInfo }, env) => {
      const { "child-pid": pid } = (await processInfo) as { "child-pid": number };
      const wrapperCommand = [nsenter, "--target", `${pid}`, "--user", "--net", "--preserve-credentials"];
      const extraArguments = [
        ...buildUserArguments(user.uid, user.gid),
        "--share-net",
        "--file",
        "4",
        "/etc/resolv.conf",
      ];
      const sandbox = launchSandbox(launcher, { ...spec, env }, argv, { extraArguments, wrapperCommand });
      sandbox.pipe?.end("nameserver 127.0.0.1\n");
      return sandbox;
    },
  });
}

/** Represents the host system as an image. Its ID depends on the distribution and its Python version. */
function getHostImage(): Image {
  const release = existsSync("/etc/os-release") ? readFileSync("/etc/os-release", "utf8") : "";
  const python = existsSync("/usr/bin/python3") ? realpathSync("/usr/bin/python3") : "";
  return { name: "host", id: `host:${computeDigest([release, python]).slice(0, 16)}`, env: { HOME }, user: "" };
}

/** Starts a test sandbox. Returns bubblewrap's error output on failure, or `undefined` on success. */
async function probeLauncher(launcher: Launcher): Promise<string | undefined> {
  const limits = { memoryBytes: 2 ** 30, sharedMemoryBytes: 2 ** 20, maxProcesses: 2 ** 20 };
  const probe = launchSandbox(launcher, { image: getHostImage(), network: "none", mounts: [], ...limits }, [
    "echo",
    "ready",
  ]);
  const [stdoutText, stderrText] = await Promise.all([text(probe.stdout), text(probe.stderr)]);
  await probe.destroySandbox();
  return stdoutText === "ready\n" ? undefined : stderrText.trim();
}

/**
 * Creates a backend that uses Linux namespaces with the host's system directories mounted read-only, except for the
 * `hidden` paths. Throws `InputError` if bubblewrap is missing or not permitted.
 */
export async function bubblewrapBackend(host: Host, { hidden }: { hidden: string[] }): Promise<Backend> {
  if (process.platform !== "linux") throw new InputError("bubblewrap runs only on Linux. Use Docker here.");
  const [program, nsenter] = ["bwrap", "nsenter"].map((name) =>
    (host.env.PATH ?? "")
      .split(":")
      .map((directory) => join(directory, name))
      .find(existsSync),
  );
  if (!program) throw new InputError("bubblewrap is not installed. Run: sudo apt-get install bubblewrap");
  removeStalePipeDirectories();
  const system = buildSystemMountArguments([...hidden, host.cacheFolder]);
  // As root, run sandboxes as nobody if the kernel allows it, because RLIMIT_NPROC does not apply to root.
  const users = process.getuid?.() === 0 ? [{ uid: NOBODY_ID, gid: NOBODY_ID }, undefined] : [undefined];
  let failure: string | undefined;
  for (const launcher of users.flatMap((user) =>
    [true, false].map((sizes) => ({ program, nsenter, system, user, sizes })),
  )) {
    failure = await probeLauncher(launcher);
    if (failure !== undefined) continue;
    let network: PublicNetwork | undefined;
    return {
      name: "bubblewrap",
      description: "bubblewrap, over this machine's system directories",
      runsImages: false,
      hasGateway: true,
      ensureImage: async () => getHostImage(),
      addRepositoryLayer: async () => undefined,
      listGpuCandidates: async (gpuRequest) => findGpuDevices(gpuRequest),
      startSandbox: async (spec, argv) => {
        if (spec.network !== "public") return launchSandbox(launcher, spec, argv);
        network ??= new PublicNetwork(host);
        return startPublicSandbox(launcher, network, spec, argv);
      },
    };
  }
  throw new InputError(
    `bubblewrap cannot start a sandbox: ${failure}\nIt needs unprivileged user namespaces. Allow them, or use Docker.`,
  );
}

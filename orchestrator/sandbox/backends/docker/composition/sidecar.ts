import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type Docker from "dockerode";
import { getErrorMessage, ProctorError } from "../../../../platform/errors.ts";
import type { SandboxSpec, SidecarProcess } from "../../../backend.ts";
import type { HealthProbe, Sidecar } from "../../../composition.ts";
import { createContainerAccess } from "../access.ts";
import { createOwnerLabels, removeContainer } from "../container.ts";
import { demultiplexStream } from "../demultiplex.ts";
import { type Engine, getEngineCapacity, getHttpStatus } from "../engine.ts";
import { buildContainerOptions } from "../launch.ts";
import type { Anchor } from "./anchor.ts";

const CALL_TIMEOUT_MS = 300_000;
const OUTPUT_TAIL_LINES = 20;
const DEFAULT_SHARED_MEMORY_BYTES = 64 * 2 ** 20;

export interface SidecarContext {
  anchor: Anchor;
  /** The container whose network namespace the sidecar joins. */
  networkId: string;
  mounts: Docker.MountSettings[];
  proxyVariables: Record<string, string>;
}

function createCallOptions(): { abortSignal: AbortSignal } {
  return { abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MS) };
}

/** The engine reports durations in nanoseconds, and 0 for a field that is not set. */
function toHealthProbe({ Test, Interval, Timeout, StartPeriod, Retries }: Docker.HealthConfig = {}): HealthProbe {
  const [intervalMs, timeoutMs, startPeriodMs] = [Interval, Timeout, StartPeriod].map((ns) =>
    ns ? ns / 1e6 : undefined,
  );
  return { test: Test, intervalMs, timeoutMs, startPeriodMs, retries: Retries || undefined };
}

async function buildSidecarOptions(
  engine: Engine,
  sidecar: Sidecar<SandboxSpec>,
  { anchor, networkId, mounts, proxyVariables }: SidecarContext,
): Promise<Docker.ContainerCreateOptions> {
  const { image: spec, user, workdir, restartPolicy } = sidecar;
  const { memoryBytes = spec.memoryBytes, sharedMemoryBytes = DEFAULT_SHARED_MEMORY_BYTES } = sidecar;
  const cpus = sidecar.cpus && Math.min(sidecar.cpus, (await getEngineCapacity(engine)).cpus);
  const limits = { cpus, memoryBytes, sharedMemoryBytes };
  const options = buildContainerOptions({ ...spec, ...limits, user, workdir, network: "public" }, []);
  const env = { ...proxyVariables, ...sidecar.env, NVIDIA_VISIBLE_DEVICES: "void" };
  return {
    ...options,
    // The engine reads an empty list as "inherit from the image".
    Entrypoint: sidecar.entrypoint?.length === 0 ? [""] : sidecar.entrypoint,
    Cmd: sidecar.command,
    Env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
    Hostname: undefined,
    Labels: createOwnerLabels(),
    Tty: sidecar.hasTerminal,
    OpenStdin: sidecar.keepsStdinOpen,
    HostConfig: {
      ...options.HostConfig,
      // The files and the output of a sidecar that has exited are still needed.
      AutoRemove: false,
      LogConfig: { Type: "json-file", Config: { "max-size": "1m" } },
      NetworkMode: `container:${networkId}`,
      PidMode: `container:${anchor.id}`,
      Mounts: mounts,
      Tmpfs: sidecar.tmpfs,
      ReadonlyRootfs: sidecar.isReadOnly,
      RestartPolicy: restartPolicy && { Name: restartPolicy.name, MaximumRetryCount: restartPolicy.maxRetries },
    },
  };
}

/**
 * Creates a sidecar's container in the PID namespace of its anchor, so that it needs no program of Proctor's to die
 * with Proctor. If the engine rejects the sidecar's settings, `startSidecar` throws, which fails only that task.
 */
export async function createSidecar(
  engine: Engine,
  sidecar: Sidecar<SandboxSpec>,
  context: SidecarContext,
): Promise<SidecarProcess & AsyncDisposable> {
  const { docker } = engine;
  const { Config } = await docker.getImage(sidecar.image.image.id).inspect();
  const name = `proctor-${crypto.randomUUID()}`;
  const container = docker.getContainer(name);
  // Without `_query`, dockerode repeats the body in the URL, and the engine would log the environment variables.
  const request = { _query: { name }, _body: await buildSidecarOptions(engine, sidecar, context) };
  const creation = docker.createContainer({ ...request, ...createCallOptions() });
  await creation.catch((error) => getHttpStatus(error) ?? Promise.reject(error));
  return {
    access: createContainerAccess(container, async () => {}),
    user: sidecar.user ?? sidecar.image.image.user,
    imageHealthProbe: toHealthProbe(Config?.Healthcheck),
    async startSidecar() {
      try {
        await creation;
        await container.start(createCallOptions());
      } catch (error) {
        if (getHttpStatus(error) === undefined) throw error;
        throw new ProctorError("setup_failed", `The service ${sidecar.name} does not start: ${getErrorMessage(error)}`);
      }
    },
    async getExitCode() {
      const { State } = await container.inspect(createCallOptions());
      return State.Running || State.Restarting ? undefined : State.ExitCode;
    },
    listListeningPorts: context.anchor.listListeningPorts,
    async readOutputTail() {
      const log = await container.logs({ stdout: true, stderr: true, tail: OUTPUT_TAIL_LINES, ...createCallOptions() });
      if (sidecar.hasTerminal || !Buffer.isBuffer(log)) return String(log);
      const { stdout, stderr } = demultiplexStream(Readable.from([log]));
      return (await Promise.all([text(stdout), text(stderr)])).join("");
    },
    [Symbol.asyncDispose]: () => removeContainer(container),
  };
}

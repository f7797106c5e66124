import type { Readable, Writable } from "node:stream";
import type { SandboxLostError } from "../platform/errors.ts";
import type { Composition, HealthProbe, SidecarControl } from "./composition.ts";
import type { ArchiveEntry } from "./files/archive.ts";
import type { RepositoryArchive } from "./files/repository.ts";
import type { GpuAccess, GpuRequest } from "./gpu/gpus.ts";
import type { DownloadProxy } from "./network/downloads/download-proxy.ts";
import type { UsageProbe } from "./usage/usage-probe.ts";

/** A small tmpfs that every backend mounts for the supervisor's files. */
export const PRIVATE_DIRECTORY = "/run/proctor";
export const PRIVATE_DIRECTORY_BYTES = 64 * 2 ** 20;
/** Matches a local image ID, which cannot be pulled from a registry. */
export const IMAGE_ID_PATTERN = /^sha256:[\da-f]{64}$/;

export interface PulledImageSource {
  name: string;
  /** A sentence that is added to the error when the pull fails. */
  alternative?: string;
}

export interface BuiltImageSource {
  buildDirectory: string;
  /** Relative to `buildDirectory`. Default: Dockerfile. */
  dockerfile?: string;
  /** The stage to build. Default: the last. */
  target?: string;
  buildArguments?: Record<string, string>;
  /** The image is named `proctor-${label}`. Default: the base name of `buildDirectory`. */
  label?: string;
  /** Limits the build if it is shorter than the backend's image timeout. */
  timeoutMs?: number;
}

export type ImageSource = PulledImageSource | BuiltImageSource;

export interface Image {
  name: string;
  /** A content-derived identifier. */
  id: string;
  env: Record<string, string>;
  /** An empty string selects the default user. */
  user: string;
  workdir?: string;
  /** Backends never run the entrypoint automatically. */
  entrypoint?: string[];
}

export interface ImageOptions {
  entrypoint: boolean;
  /** Aborts the pull or build, in place of the host's signal. */
  signal?: AbortSignal;
}

/** Protects `image` from eviction until it is disposed. */
export interface ImageLease extends Disposable {
  image: Image;
}

export interface ImageStore {
  /** Like `Backend.ensureImage`, but an image that has to be fetched may be evicted after its lease. */
  leaseImage(source: ImageSource, options: ImageOptions): Promise<ImageLease>;
  /** Whether `imageCount` more images would fit beside the leased ones. */
  hasRoom(imageCount: number): Promise<boolean>;
  /** Removes images without a lease while the total exceeds the budget. */
  evictImages(): Promise<void>;
}

/** A host directory that is mounted read-only at `target`. */
export interface Volume {
  source: string;
  target: string;
}

export interface SandboxSpec {
  image: Image;
  /** A backend that cannot enforce `public` must fail to start the sandbox. */
  network: "none" | "public" | "open";
  /** Serves downloads from the run's cache, on a `public` network that has a relay. */
  downloadProxy?: DownloadProxy;
  /** Restricts a `public` network to these hosts, until `setAllowedHosts` replaces them. Requires `Backend.hasGateway`. */
  allowedHosts?: string[];
  /** Each sidecar's `image` is the specification that has its image and default limits. Requires `Backend.runsSidecars`. */
  composition?: Composition<SandboxSpec>;
  gpus?: GpuAccess;
  /** Host paths, mounted read-only at the same path. */
  mounts: string[];
  /** Proctor's own mounts, which are no setting of the run. A cluster has none. */
  volumes?: Volume[];
  memoryBytes: number;
  sharedMemoryBytes: number;
  maxProcesses: number;
  /** CPU quota in cores. This and the following fields apply only to backends that run images. */
  cpus?: number;
  /** Overrides the image's user. */
  user?: string;
  workdir?: string;
  env?: Record<string, string>;
  /** Adds the capabilities that system services such as sshd need. */
  services?: boolean;
  /** Allows setuid programs such as sudo, and device nodes, as an engine does by default. */
  canElevate?: boolean;
}

/** Engine operations on a running sandbox. `ContainerClient` wraps them. */
export interface EngineAccess {
  /** Runs an additional process in the sandbox and returns its exit code. */
  executeProcess(
    request: { argv: string[]; user: string; env: Record<string, string>; onOutput(chunk: Buffer): void },
    signal: AbortSignal,
  ): Promise<number>;
  /** Extracts `entries` at the file system root, in order. */
  uploadEntries(entries: ArchiveEntry[], signal: AbortSignal): Promise<void>;
  /** Returns a tar stream of `path`, or `undefined` if it does not exist. */
  downloadArchive(path: string, signal: AbortSignal): Promise<Readable | undefined>;
}

/** Resources of the machine that runs sandboxes. The disk's fields are set only for a local engine. */
export interface EngineCapacity {
  cpus: number;
  memoryBytes: number;
  freeDiskBytes?: number;
  /** A path on the file system to which sandboxes write. */
  dataDirectory?: string;
}

/** The exit code of a process that SIGKILL ended. */
export const KILLED_EXIT_CODE = 137;

/** A backend starts an additional process in one of two ways. */
export interface SpawnRequest {
  /** To execute as a process group leader, with `PROCTOR_COMMAND=0` and the privileges of the first process. */
  argv: string[];
  /**
   * Makes the supervisor start the process on the named pipes `pathPrefix`.{stdin,stdout,stderr,status}, which it opens
   * in that order. It writes an empty line to `status` once all are open, and later the exit code.
   */
  launchOnPipes(pathPrefix: string): void;
}

export interface ProcessStreams {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  exited: Promise<number>;
}

/** The two directions of a pseudoterminal. `output` ends when its process exits, or the sandbox does. */
export interface TerminalStreams {
  input: Writable;
  output: Readable;
}

export interface SidecarProcess extends SidecarControl {
  access: EngineAccess;
  /** An empty string selects the default user. */
  user: string;
  imageHealthProbe: HealthProbe;
}

/** The init process of a sandbox. The sandbox terminates when it exits. */
export interface SandboxProcess {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Present on a backend that runs images. */
  access?: EngineAccess;
  /** Absent on a cluster, which reserves each sandbox's resources. */
  usageProbe?: UsageProbe;
  /** By service name. */
  sidecars?: Map<string, SidecarProcess>;
  /** Present if connections pass through Proctor. Closes the connections to hosts that are no longer allowed. */
  setAllowedHosts?(entries: string[]): void;
  /** Starts an additional process with streams of its own. Aborting `signal` closes the streams. */
  spawnProcess?(request: SpawnRequest, signal: AbortSignal): Promise<ProcessStreams>;
  /** Starts `argv` on a pseudoterminal, with `PROCTOR_COMMAND=0` and the privileges of the first process. */
  spawnTerminal?(argv: string[], signal: AbortSignal): Promise<TerminalStreams>;
  /** Returns why the process exited or became unresponsive. Call it before `destroySandbox`. Never throws. */
  getTerminationCause(): Promise<SandboxLostError>;
  /** Kills all processes and releases the sandbox's resources. Never throws. */
  destroySandbox(): Promise<void>;
}

/**
 * Starts isolated processes. The shell, file transfer and grading are implemented on top of this, once for all
 * backends.
 */
export interface Backend {
  readonly name: string;
  /** A human-readable description of the engine. */
  readonly description: string;
  /** Whether the backend runs images. If not, it mounts the host's system directories instead. */
  readonly runsImages: boolean;
  /** Whether a `public` network passes through Proctor's gateway, which enforces `SandboxSpec.allowedHosts`. */
  readonly hasGateway?: boolean;
  /** Whether it implements `SandboxSpec.composition`. */
  readonly runsSidecars?: boolean;
  /**
   * Set if sandboxes run on a cluster, where local resources are irrelevant. `memoryBytes` is the default memory limit.
   */
  readonly cluster?: { memoryBytes: number };
  /**
   * Pulls or builds the image if it is missing. Throws `InputError` if it is unavailable. A cluster resolves the
   * entrypoint only if `options.entrypoint` is set.
   */
  ensureImage(source: ImageSource, options?: ImageOptions): Promise<Image>;
  /** Present if the backend keeps the images that it fetches within a disk budget. */
  readonly imageStore?: ImageStore;
  /** Returns the image if it is present locally, without pulling or building. */
  findImage?(source: ImageSource): Promise<Image | undefined>;
  /** Returns an image that contains `repository`, or `undefined` if the repository must be uploaded to each sandbox. */
  addRepositoryLayer(image: Image, repository: RepositoryArchive): Promise<Image | undefined>;
  /** Returns the candidate GPU passthrough methods, in order of preference. */
  listGpuCandidates(request: GpuRequest): Promise<GpuAccess[]>;
  getCapacity?(): Promise<EngineCapacity>;
  /** Runs `argv` as PID 1 of a new sandbox. Its stdin closes if Proctor dies, and it must then exit. */
  startSandbox(spec: SandboxSpec, argv: string[]): Promise<SandboxProcess>;
}

/** The Linux capabilities that apt, pip and conda need as root. */
const CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"];
const SERVICE_CAPABILITIES = ["AUDIT_WRITE", "FSETID", "NET_BIND_SERVICE", "SYS_CHROOT"];
const ELEVATION_CAPABILITIES = ["MKNOD", "SETFCAP", "SETPCAP"];

/** Returns the Linux capabilities that a container retains; all others are dropped. */
export function getContainerCapabilities({ services, canElevate }: SandboxSpec): string[] {
  return [...CAPABILITIES, ...(services ? SERVICE_CAPABILITIES : []), ...(canElevate ? ELEVATION_CAPABILITIES : [])];
}

/** Returns the environment of the sandbox's init process. No variable is inherited from the host. */
export function buildSandboxEnvironment({ image, gpus, env: specEnv }: SandboxSpec): Record<string, string> {
  const env: Record<string, string> = {
    PATH: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    LANG: "C.UTF-8",
    ...image.env,
    TERM: "dumb",
    PAGER: "cat",
    DEBIAN_FRONTEND: "noninteractive",
    // Buffered output would be lost when a process is killed.
    PYTHONUNBUFFERED: "1",
    ...specEnv,
  };
  // CUDA images request all GPUs, and receive them if the NVIDIA runtime is the engine's default.
  if (gpus?.via !== "runtime") env.NVIDIA_VISIBLE_DEVICES = "void";
  if (gpus?.via === "devices") {
    env.PATH = `${env.PATH}:${gpus.driverDirectory}`;
    env.LD_LIBRARY_PATH = [gpus.driverDirectory, env.LD_LIBRARY_PATH].filter(Boolean).join(":");
  }
  return env;
}

import type { Backend, Image, ImageSource, SandboxSpec } from "../backend.ts";
import type { Composition } from "../composition.ts";
import type { RepositorySource } from "../files/repository.ts";
import type { GpuRequest } from "../gpu/gpus.ts";
import type { DownloadRules } from "../network/downloads/download-proxy.ts";

/** What a benchmark asks of one sandbox. The user's `SandboxOptions` decide whatever it leaves out. */
export interface SandboxRequest
  extends Pick<SandboxSpec, "cpus" | "user" | "workdir" | "env" | "services" | "canElevate"> {
  /**
   * Unique in the dataset, for a sandbox that an instance defines by itself. Its image is fetched on first use,
   * and pinned under this name in the manifest. Requests without a name share one image, which is a setting of the run.
   */
  name?: string;
  image: ImageSource;
  /** The host's system may stand in for the image, on a backend that runs none. */
  isImageOptional?: boolean;
  /** `true` enables the network by default. `false` disables it whatever the options say. */
  internet?: boolean;
  /** Restricts the network to these hosts, until `Sandbox.setAllowedHosts` replaces them. */
  allowedHosts?: string[];
  /** Requires a `name`. */
  composition?: Composition<ImageSource>;
  /** Replace the image's own settings, also for the commands of `ContainerClient`. */
  imageOverrides?: Partial<Pick<Image, "user" | "entrypoint">>;
  /** The downloads that are fetched once for the run, on a `public` network. */
  cachedDownloads?: DownloadRules;
  /** A positive count enables GPUs by default. 0 disables them whatever the options say. */
  gpus?: number;
  gpuTypes?: string[];
  /** The highest GPU index that the task's text names. The sandbox needs one more GPU than that. */
  highestGpuIndex?: number;
  /** It has a `name`, but leases GPUs as a request without one does: by `highestGpuIndex` and the user's options. */
  usesDefaultLease?: boolean;
  memoryBytes?: number;
  diskBytes?: number;
  /** Unpacked in `target` before the sandbox is used. */
  repository?: RepositorySource & { target: string };
}

/** The user's choices, named as the flags are. Sizes are in GiB. */
export interface SandboxOptions {
  image?: string;
  network?: SandboxSpec["network"];
  gpus?: GpuRequest | "none";
  gpusPerTask?: number;
  mount?: string[];
  memory?: number;
  shmSize?: number;
}

/** Defers the connection to an engine until a run needs one. */
export interface BackendSource {
  /** Absent when the backend is selected automatically. */
  name?: string;
  /** Sandboxes run on a cluster, which has its own default memory limit. */
  isRemote?: boolean;
  /** Throws `InputError` when no backend can serve the requests. */
  open(requests: SandboxRequest[]): Promise<Backend>;
}

/** The sandboxes of one run. */
export interface SandboxDemand {
  /** The requests of each selected instance, by its key. */
  trials: Map<string, SandboxRequest[]>;
  grader?: SandboxRequest;
  /** The requests of the whole dataset, so that the defaults do not depend on which instances are selected. */
  dataset: SandboxRequest[];
  options: SandboxOptions;
}

export function listRequests({ trials, grader }: SandboxDemand): SandboxRequest[] {
  return [...trials.values(), grader ?? []].flat();
}

export function hasNamedRequests(requests: SandboxRequest[]): boolean {
  return requests.some(({ name }) => name !== undefined);
}

import type { ArchiveEntry } from "./files/archive.ts";

export interface VolumeMount {
  /** A key of `Composition.volumes`. */
  volume: string;
  target: string;
  isReadOnly: boolean;
  /** Mounts only this file of the volume. Such a volume must never be mounted as a directory. */
  fileName?: string;
}

/** How the sandbox or one of its sidecars is connected to the others. */
export interface ServiceLayout {
  name: string;
  hostname?: string;
  /** Further names by which other services reach it. */
  aliases: string[];
  /** Two services reach each other if they have a network in common. */
  networks: string[];
  /** Whether it may reach the hosts that the sandbox's network policy allows. */
  hasEgress: boolean;
  /** The service whose network namespace it joins. That service has a namespace of its own. */
  networkOwner?: string;
  /** Lines of /etc/hosts, as `name:address`. */
  extraHosts: string[];
  mounts: VolumeMount[];
  /** Mount options by path. */
  tmpfs: Record<string, string>;
}

/** A container that runs beside a sandbox. Absent fields take their values from the image. */
export interface Sidecar<ImageType> extends ServiceLayout {
  image: ImageType;
  entrypoint?: string[];
  command?: string[];
  env: Record<string, string>;
  user?: string;
  workdir?: string;
  cpus?: number;
  memoryBytes?: number;
  sharedMemoryBytes?: number;
  hasTerminal?: boolean;
  keepsStdinOpen?: boolean;
  isReadOnly?: boolean;
  restartPolicy?: { name: string; maxRetries?: number };
}

/** The sidecars, volumes and networks of one sandbox. They are created and destroyed with it. */
export interface Composition<ImageType> {
  main: ServiceLayout;
  /** In dependency order. */
  sidecars: Sidecar<ImageType>[];
  /** A volume without `files` is filled from the image of the first service that mounts it. */
  volumes: Record<string, { files?: ArchiveEntry[] }>;
}

/** Absent fields take their values from the image's health check, and then from Docker's defaults. */
export interface HealthProbe {
  /** `["CMD", ...argv]`, `["CMD-SHELL", script]` or `["NONE"]`. */
  test?: string[];
  intervalMs?: number;
  timeoutMs?: number;
  startPeriodMs?: number;
  retries?: number;
}

/** A sidecar's container, which does not run until `startSidecar` is called. */
export interface SidecarControl {
  startSidecar(): Promise<void>;
  /** Returns `undefined` while the sidecar is running or restarting. */
  getExitCode(): Promise<number | undefined>;
  listListeningPorts(): Promise<number[]>;
  readOutputTail(): Promise<string>;
}

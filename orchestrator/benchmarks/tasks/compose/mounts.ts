import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, posix, relative, resolve, sep } from "node:path";
import { InputError } from "../../../platform/errors.ts";
import { PRIVATE_DIRECTORY } from "../../../sandbox/backend.ts";
import type { Composition, ServiceLayout, VolumeMount } from "../../../sandbox/composition.ts";
import { type ArchiveEntry, createDirectoryEntry, listDirectoryEntries } from "../../../sandbox/files/archive.ts";
import { type ComposeFile, MAIN_SERVICE, OPENS_HOST, type ServiceConfig } from "./schema.ts";

/** Stands for the trial's log directory, which Harbor keeps on the host. */
export const HOST_LOGS_DIRECTORY = "/proctor-trial";
/** Proctor replaces these in the main service, which it cannot do to a mount point. */
const RESERVED_PATHS = ["/tests", "/solution", "/logs/verifier", PRIVATE_DIRECTORY];

type Mount = ServiceConfig["volumes"][number];

/** Returns the real path of `path`, which need not exist. Throws `InputError` unless that is within `directory`. */
export function resolveProjectPath(directory: string, path: string, keyPath: string): string {
  const getRealPath = (file: string): string =>
    existsSync(file) ? realpathSync(file) : resolve(getRealPath(dirname(file)), basename(file));
  const realPath = getRealPath(resolve(directory, path));
  if (!path.startsWith("~") && (realPath + sep).startsWith(realpathSync(directory) + sep)) return realPath;
  throw new InputError(`"${keyPath}": ${path} is outside the directory of the Compose file. ${OPENS_HOST}.`);
}

/** Turns the mounts of a Compose file into volumes of one trial. A task's files are copied, never mounted. */
export class MountPlanner {
  readonly volumes: Composition<unknown>["volumes"] = {};
  readonly #directory: string;
  readonly #file: ComposeFile;
  /** The log directories that the main service shares with another mount, by path. */
  readonly #logMounts = new Map<string, VolumeMount>();

  constructor(directory: string, file: ComposeFile) {
    this.#directory = directory;
    this.#file = file;
  }

  /** Call it for the main service last. Throws `InputError`. */
  async planMounts(name: string, service: ServiceConfig): Promise<Pick<ServiceLayout, "mounts" | "tmpfs">> {
    const mounts = new Map<string, VolumeMount>();
    const tmpfs = new Map(
      service.tmpfs.map((entry) => [...entry.split(/:(.*)/, 2), ""] as unknown as [string, string]),
    );
    for (const [index, mount] of service.volumes.entries()) {
      const target = posix.resolve(mount.target);
      const isOwnLogDirectory = name === MAIN_SERVICE && mount.source === HOST_LOGS_DIRECTORY + target;
      if (mount.type === "tmpfs") tmpfs.set(target, mount.tmpfs?.size ? `size=${mount.tmpfs.size}` : "");
      else if (!isOwnLogDirectory) {
        const source = await this.#addVolume(mount, `services.${name}.volumes.${index}`);
        mounts.set(target, { ...source, target, isReadOnly: mount.read_only });
      }
    }
    if (name === MAIN_SERVICE) {
      for (const [target, mount] of this.#logMounts) mounts.getOrInsert(target, mount);
      const reserved = [...mounts.keys(), ...tmpfs.keys()].find((target) =>
        RESERVED_PATHS.some((path) => `${target}/`.startsWith(`${path}/`)),
      );
      if (reserved)
        throw new InputError(`"services.${name}": nothing can be mounted at ${reserved}, which Proctor manages.`);
    }
    for (const target of mounts.keys()) tmpfs.delete(target);
    return { mounts: [...mounts.values()], tmpfs: Object.fromEntries(tmpfs) };
  }

  async #addVolume({ type, source }: Mount, keyPath: string): Promise<Pick<VolumeMount, "volume" | "fileName">> {
    if (type === "volume") {
      if (source && !Object.hasOwn(this.#file.volumes, source))
        throw new InputError(`"${keyPath}": the volume ${source} is not defined under "volumes".`);
      const volume = source ? `volume:${source}` : `anonymous:${keyPath}`;
      this.volumes[volume] = {};
      return { volume };
    }
    if (!source) throw new InputError(`"${keyPath}.source" is missing.`);
    if (source.startsWith(`${HOST_LOGS_DIRECTORY}/`)) return this.#addLogVolume(source, keyPath);
    const path = resolveProjectPath(this.#directory, source, keyPath);
    const volume = `bind:${relative(realpathSync(this.#directory), path)}`;
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isFile()) {
      const mode = stats.mode & 0o100 ? 0o755 : 0o644;
      const file: ArchiveEntry = { path: "file", mode, type: "file", content: { file: path, size: stats.size } };
      this.volumes[volume] = { files: [file] };
      return { volume, fileName: file.path };
    }
    // As in Docker, a source that does not exist is an empty directory.
    this.volumes[volume] ??= { files: stats ? await listDirectoryEntries(path) : [] };
    return { volume };
  }

  #addLogVolume(source: string, keyPath: string): Pick<VolumeMount, "volume"> {
    const target = source.slice(HOST_LOGS_DIRECTORY.length);
    if (!/^\/logs\/(agent|artifacts)$/.test(target)) {
      throw new InputError(
        `"${keyPath}": of the trial's logs, only /logs/agent and /logs/artifacts can be shared, not ${target}.`,
      );
    }
    const volume = `logs:${target}`;
    this.volumes[volume] = { files: [createDirectoryEntry(".", 0o777)] };
    this.#logMounts.set(target, { volume, target, isReadOnly: false });
    return { volume };
  }
}

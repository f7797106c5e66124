import { posix } from "node:path";
import type Docker from "dockerode";
import { getOwnerState } from "../../../../platform/process-owner.ts";
import type { Composition, ServiceLayout } from "../../../composition.ts";
import { type ArchiveEntry, prefixEntryPaths } from "../../../files/archive.ts";
import type { OwnedResource } from "../../../owned-resource.ts";
import { createOwnerLabels, OWNER_LABEL, removeContainer } from "../container.ts";
import { type Engine, getHttpStatus } from "../engine.ts";

/** Where the relay mounts the volumes that have initial files. */
const STAGING_DIRECTORY = "/proctor-volumes";
const CALL_TIMEOUT_MS = 120_000;

type VolumeDefinitions = Composition<unknown>["volumes"];

async function removeVolume({ docker }: Engine, name: string): Promise<void> {
  try {
    await docker.getVolume(name).remove({ abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
  } catch (error) {
    if (getHttpStatus(error) !== 404) throw error;
  }
}

/** Lists the volumes of every Proctor process. */
export async function listOwnedVolumes(engine: Engine): Promise<OwnedResource[]> {
  const abortSignal = AbortSignal.timeout(CALL_TIMEOUT_MS);
  const { Volumes } = await engine.docker.listVolumes({ filters: { label: [OWNER_LABEL] }, abortSignal });
  return (Volumes ?? []).map(({ Name, Labels }) => ({
    kind: "volume",
    name: Name,
    owner: getOwnerState(Labels[OWNER_LABEL] ?? ""),
    async removeResource() {
      // The engine refuses to remove a volume that a container mounts, even a stopped one.
      const users = await engine.docker.listContainers({
        all: true,
        filters: { volume: [Name], label: [OWNER_LABEL] },
      });
      await Promise.all(users.map(({ Id }) => removeContainer(engine.docker.getContainer(Id))));
      await removeVolume(engine, Name);
    },
  }));
}

/** Never throws: a later run retries. */
export async function removeOrphanedVolumes(engine: Engine): Promise<void> {
  const orphans = (await listOwnedVolumes(engine).catch(() => [])).filter(({ owner }) => owner === "dead");
  await Promise.allSettled(orphans.map(({ removeResource }) => removeResource()));
}

/** The volumes of one composition. Dispose of it after the containers that mount them. */
export class VolumeSet implements AsyncDisposable {
  readonly #engine: Engine;
  readonly #volumes = new Map<string, { name: string; mountpoint: string; files?: ArchiveEntry[] }>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async createVolumes(definitions: VolumeDefinitions): Promise<void> {
    const { docker } = this.#engine;
    for (const [key, { files }] of Object.entries(definitions)) {
      const name = `proctor-${crypto.randomUUID()}`;
      const abortSignal = AbortSignal.timeout(CALL_TIMEOUT_MS);
      await docker.createVolume({ Name: name, Labels: createOwnerLabels(), abortSignal });
      const { Mountpoint } = await docker.getVolume(name).inspect({ abortSignal });
      this.#volumes.set(key, { name, mountpoint: Mountpoint, files });
    }
  }

  /** Uploading `entries` to a container that has `mounts` fills the volumes. */
  getInitialContent(): { mounts: Docker.MountSettings[]; entries: ArchiveEntry[] } {
    const filled = [...this.#volumes.values()].filter(({ files }) => files);
    return {
      mounts: filled.map(({ name }) => ({ Type: "volume", Source: name, Target: `${STAGING_DIRECTORY}/${name}` })),
      entries: filled.flatMap(({ name, files = [] }) => prefixEntryPaths(`${STAGING_DIRECTORY}/${name}`, files)),
    };
  }

  getMounts({ mounts }: ServiceLayout): Docker.MountSettings[] {
    return mounts.map(({ volume: key, target: Target, isReadOnly: ReadOnly, fileName }) => {
      const volume = this.#volumes.get(key);
      if (!volume) throw new Error(`The volume ${key} is not defined.`);
      // Engines before version 26 mount only a whole volume.
      if (fileName) return { Type: "bind", Source: posix.join(volume.mountpoint, fileName), Target, ReadOnly };
      const VolumeOptions = { NoCopy: volume.files !== undefined } as Docker.MountSettings["VolumeOptions"];
      return { Type: "volume", Source: volume.name, Target, ReadOnly, VolumeOptions };
    });
  }

  /** Never throws: a later run removes a volume that cannot be removed now. */
  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.allSettled(this.#volumes.values().map(({ name }) => removeVolume(this.#engine, name)));
  }
}

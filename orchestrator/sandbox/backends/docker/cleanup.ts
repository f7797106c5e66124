import { InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import type { OwnedResource } from "../../owned-resource.ts";
import { listOwnedVolumes } from "./composition/volumes.ts";
import { listOwnedContainers, removeContainer } from "./container.ts";
import { findEngine } from "./engine.ts";

const SHORT_ID_LENGTH = 12;

/** Lists the containers, then the volumes, of every Proctor process. If no engine responds, notifies the host and returns none. */
export async function listContainers(host: Host): Promise<OwnedResource[]> {
  const engine = await findEngine(host.env).catch((error) => {
    if (!(error instanceof InputError)) throw error;
    host.notify(`${error.message.split("\n")[0]} Containers were not checked.`);
  });
  if (!engine) return [];
  const containers: OwnedResource[] = (await listOwnedContainers(engine)).map(({ id, owner }) => ({
    kind: "container",
    name: id.slice(0, SHORT_ID_LENGTH),
    owner,
    async removeResource() {
      await removeContainer(engine.docker.getContainer(id));
      if ((await listOwnedContainers(engine)).some((container) => container.id === id))
        throw new Error("the engine refused");
    },
  }));
  return [...containers, ...(await listOwnedVolumes(engine))];
}

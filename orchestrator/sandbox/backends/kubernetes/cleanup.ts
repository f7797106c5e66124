import type { Host } from "../../../platform/host.ts";
import type { OwnedResource } from "../../owned-resource.ts";
import { openCluster } from "./cluster.ts";

/** Lists the pods of every Proctor process in the namespace that `settingsFile` names. Throws `InputError`. */
export async function listPods(settingsFile: string, host: Host): Promise<OwnedResource[]> {
  const { api, existingPods } = await openCluster(host, settingsFile);
  return existingPods.map(({ name, owner }) => ({
    kind: "pod",
    name,
    owner,
    removeResource: () => api.deletePod(name),
  }));
}

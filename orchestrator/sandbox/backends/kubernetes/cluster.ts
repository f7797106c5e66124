import type { V1PodList } from "@kubernetes/client-node";
import { getErrorMessage, InputError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import { getOwnerState, type OwnerState } from "../../../platform/process-owner.ts";
import { hasApiStatus, KubernetesApi } from "./api.ts";
import { loadClusterContext } from "./auth/kubeconfig.ts";
import { MANAGED_BY_LABELS, OWNER_ANNOTATION } from "./manifest.ts";
import { type KubernetesSettings, readSettings } from "./settings.ts";
import { getContainerStatus } from "./status.ts";

/** Long enough for an active run to read why its pod terminated. */
const TERMINATED_POD_RETENTION_MS = 600_000;

export interface Cluster {
  api: KubernetesApi;
  settings: KubernetesSettings;
  /** The pods of all Proctor processes in the namespace. A pod past `TERMINATED_POD_RETENTION_MS` has owner `dead`. */
  existingPods: { name: string; owner: OwnerState }[];
}

async function listOwnedPods(api: KubernetesApi): Promise<Cluster["existingPods"]> {
  const { items } = await api.requestJson<V1PodList>(
    "GET",
    `pods?labelSelector=${new URLSearchParams(MANAGED_BY_LABELS)}`,
  );
  return items.flatMap((pod) => {
    const { name = "", annotations } = pod.metadata ?? {};
    const label = annotations?.[OWNER_ANNOTATION];
    const endedMs = Date.now() - Date.parse(`${getContainerStatus(pod)?.state?.terminated?.finishedAt}`);
    return label ? { name, owner: endedMs > TERMINATED_POD_RETENTION_MS ? "dead" : getOwnerState(label) } : [];
  });
}

/** Connects to the namespace selected by the kubeconfig and the settings in `file`. Throws `InputError`. */
export async function openCluster(host: Host, file: string | undefined): Promise<Cluster> {
  const settings = await readSettings(file);
  const api = new KubernetesApi(await loadClusterContext(host.env, settings.context), settings.namespace, host);
  try {
    return { api, settings, existingPods: await listOwnedPods(api) };
  } catch (error) {
    const hint = hasApiStatus(error, 403)
      ? "Set namespace in the --kubernetes file, and see the role in docs/kubernetes.md."
      : "Check that `kubectl get pods` works.";
    throw new InputError(`Cannot use the cluster at ${api.server}: ${getErrorMessage(error).trim()}\n${hint}`);
  }
}

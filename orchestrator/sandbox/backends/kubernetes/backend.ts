import type { Host } from "../../../platform/host.ts";
import type { Backend, Image } from "../../backend.ts";
import { createPodAccess } from "./access.ts";
import { openCluster } from "./cluster.ts";
import { buildExecScript } from "./command.ts";
import { inspectImage } from "./images.ts";
import { requiresUserSwitch } from "./manifest.ts";
import { NetworkEnforcer } from "./network/isolation.ts";
import { PodManager } from "./pods.ts";
import { parseQuantity } from "./settings.ts";

export interface KubernetesOptions {
  imageTimeoutMs: number;
  /** Path of a file that overrides configs/kubernetes.yaml. */
  kubernetesFile?: string;
}

/** Runs each sandbox as a pod. Throws `InputError` when the cluster cannot be used. */
export async function kubernetesBackend(host: Host, options: KubernetesOptions): Promise<Backend> {
  const file = options.kubernetesFile ?? host.env.PROCTOR_KUBERNETES;
  const { api, settings, existingPods } = await openCluster(host, file);
  const pods = new PodManager(api, settings, host, options.imageTimeoutMs);
  for (const { name, owner } of existingPods) if (owner === "dead") await pods.removePod(name);
  const networks = new NetworkEnforcer(pods);
  const images = new Map<string, Promise<Image>>();
  return {
    name: "kubernetes",
    description: `Kubernetes at ${api.server}, namespace ${api.namespace}`,
    runsImages: true,
    cluster: { memoryBytes: parseQuantity(settings.limits.memory ?? "") },
    ensureImage: (source, imageOptions) => {
      const key = JSON.stringify([source, imageOptions]);
      return images.getOrInsertComputed(key, () => inspectImage(pods, source, imageOptions?.entrypoint ?? false));
    },
    addRepositoryLayer: async () => undefined,
    listGpuCandidates: async (gpuRequest) => [
      { via: "scheduler", count: gpuRequest === "all" ? 1 : gpuRequest.length },
    ],
    startSandbox: async (spec, argv) => {
      const pod = await networks.startPod(spec, buildExecScript(spec, argv));
      if (requiresUserSwitch(spec)) pod.access = createPodAccess(pod, spec);
      return pod;
    },
  };
}

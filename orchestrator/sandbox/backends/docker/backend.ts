import type { Host } from "../../../platform/host.ts";
import type { Backend, Image, ImageOptions, ImageSource } from "../../backend.ts";
import { findGpuDevices } from "../../gpu/gpus.ts";
import { removeOrphanedVolumes } from "./composition/volumes.ts";
import { removeOrphanedContainers } from "./container.ts";
import { findEngine, getEngineCapacity } from "./engine.ts";
import { ImageBudget } from "./images/image-budget.ts";
import { buildImage, getImageName, inspectImage, pullImage } from "./images/images.ts";
import { buildRepositoryLayer } from "./images/repository-layer.ts";
import { buildContainerOptions, startContainer } from "./launch.ts";
import { createPublicSandboxLauncher } from "./public.ts";

/** Creates a Docker or Podman backend. Throws `InputError` if no engine is reachable. */
export async function dockerBackend(
  host: Host,
  { imageTimeoutMs, imageBudgetBytes }: { imageTimeoutMs: number; imageBudgetBytes?: number },
): Promise<Backend> {
  const engine = await findEngine(host.env);
  await removeOrphanedContainers(engine);
  await removeOrphanedVolumes(engine);
  const context = { engine, host, timeoutMs: imageTimeoutMs };
  const startPublicSandbox = createPublicSandboxLauncher(context);
  const imageBudget = new ImageBudget(engine, host, imageBudgetBytes);
  /** Requests for the same image share one pull or build. */
  const pendingImages = new Map<string, Promise<Image>>();
  const ensureImage = (source: ImageSource, options?: ImageOptions, budget?: ImageBudget): Promise<Image> => {
    const fetchContext = { ...context, budget, host: { ...host, signal: options?.signal ?? host.signal } };
    return "name" in source ? pullImage(fetchContext, source) : buildImage(fetchContext, source);
  };
  return {
    name: "docker",
    description: `${engine.podman ? "Podman" : "Docker"} ${engine.version} at ${engine.address}`,
    runsImages: true,
    hasGateway: true,
    runsSidecars: true,
    ensureImage,
    findImage: async (source) => inspectImage(engine, await getImageName(context, source)),
    imageStore: {
      async leaseImage(source, options) {
        using cleanup = new DisposableStack();
        const name = await getImageName(context, source);
        cleanup.use(await imageBudget.holdImage(name));
        const image = await pendingImages.getOrInsertComputed(name, () =>
          ensureImage(source, options, imageBudget).finally(() => pendingImages.delete(name)),
        );
        const hold = cleanup.move();
        return { image, [Symbol.dispose]: () => hold.dispose() };
      },
      hasRoom: (imageCount) => imageBudget.hasRoom(imageCount),
      evictImages: () => imageBudget.evictImages(),
    },
    addRepositoryLayer: (image, repository) => buildRepositoryLayer(context, image, repository),
    listGpuCandidates: async (gpuRequest) => [
      // Podman accepts a request for the NVIDIA runtime but ignores it.
      ...(engine.podman ? [] : [{ via: "runtime", cards: gpuRequest } as const]),
      { via: "cdi", cards: gpuRequest },
      ...findGpuDevices(gpuRequest),
    ],
    getCapacity: () => getEngineCapacity(engine),
    startSandbox: (spec, argv) =>
      spec.network === "public" || spec.composition
        ? startPublicSandbox(spec, argv)
        : startContainer(engine, buildContainerOptions(spec, argv)),
  };
}

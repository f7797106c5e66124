import { getErrorMessage, HaltError, InputError, ProctorError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { retryWithBackoff } from "../../platform/retry.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import type { Backend, Image, SandboxProcess, SandboxSpec } from "../backend.ts";
import { CheckoutCache } from "../files/checkout.ts";
import type { RepositoryArchive } from "../files/repository.ts";
import type { GpuLease } from "../gpu/gpu-pool.ts";
import { GPU_ERROR_HINT, queryVisibleGpus } from "../gpu/gpu-probe.ts";
import { Sandbox } from "../sandbox.ts";
import { type GpuPlan, planGpus } from "./gpu-plan.ts";
import { ImagePrefetcher } from "./images/image-prefetcher.ts";
import { type ImageRequest, isEngineResponding } from "./images/named-images.ts";
import {
  type BackendSource,
  hasNamedRequests,
  listRequests,
  type SandboxDemand,
  type SandboxRequest,
} from "./request.ts";
import { RunDownloads } from "./run-downloads.ts";
import { assertBackendSupport, listImageRequests, resolveComposition } from "./sidecars.ts";
import { GIB, getResourceSettings, resolveAccess } from "./spec.ts";
import { SpecCatalog } from "./spec-catalog.ts";

/** Long enough for an engine to restart. */
const START_RETRY_DELAYS_MS = [500, 3000, 10_000];
/** Stored in the manifest's settings in place of an image id. */
const PER_INSTANCE_IMAGE_ID = "each instance's own";

function getRepositoryKey({ repository }: SandboxRequest): string {
  return JSON.stringify(repository);
}

/** Opens every sandbox of a run, with its image, repository and GPUs. */
export class SandboxProvisioner implements AsyncDisposable {
  readonly backend: Backend;
  readonly catalog: SpecCatalog;
  readonly gpuPlan: GpuPlan;
  readonly prefetcher: ImagePrefetcher;
  readonly downloads: RunDownloads;
  /** The commit of each repository, by its URL and any commit that the request pins. */
  readonly commits: Record<string, string> = {};
  /** Mounted in every sandbox that `openSandbox` starts from now on. */
  volumes: SandboxSpec["volumes"];
  readonly #demand: SandboxDemand;
  readonly #host: Host;
  readonly #checkouts: CheckoutCache;
  readonly #repositories = new Map<string, RepositoryArchive>();
  /** By base image and repository. `undefined` means that each sandbox needs its own upload. */
  readonly #repositoryLayers = new Map<string, Promise<Image | undefined>>();
  /** The images of each instance's named requests, by the name of its first. */
  readonly #trialRequests = new Map<string | undefined, ImageRequest[]>();
  readonly #startedImageIds = new Set<string>();

  /** Connects to the backend, and checks images, network and GPUs. Throws `InputError`. */
  static async create(demand: SandboxDemand, source: BackendSource, host: Host): Promise<SandboxProvisioner> {
    // Invalid options are reported before an image is pulled.
    resolveAccess(demand);
    const backend = await source.open(listRequests(demand));
    assertBackendSupport(demand, backend);
    const catalog = new SpecCatalog(backend, demand, host);
    await catalog.prepareImages();
    const checkWithWorkingImage = catalog.checkWithWorkingImage.bind(catalog);
    const gpuPlan = await planGpus({ backend, demand, checkWithWorkingImage, host });
    return new SandboxProvisioner(backend, catalog, gpuPlan, demand, host);
  }

  private constructor(backend: Backend, catalog: SpecCatalog, gpuPlan: GpuPlan, demand: SandboxDemand, host: Host) {
    this.backend = backend;
    this.catalog = catalog;
    this.gpuPlan = gpuPlan;
    this.#demand = demand;
    this.#host = host;
    this.downloads = new RunDownloads(backend, host);
    this.#checkouts = new CheckoutCache(host);
    const namedRequestsByKey = new Map<string, ImageRequest[]>();
    for (const [key, requests] of demand.trials) {
      const namedRequests = requests.filter(({ name }) => name !== undefined).flatMap(listImageRequests);
      if (!namedRequests[0]) continue;
      namedRequestsByKey.set(key, namedRequests);
      this.#trialRequests.set(namedRequests[0].name, namedRequests);
    }
    this.prefetcher = new ImagePrefetcher(catalog.namedImages, backend, namedRequestsByKey);
  }

  /** The manifest's `settings.sandbox`. */
  getSettings(): Record<string, unknown> {
    const { options, dataset } = this.#demand;
    const { name, cluster } = this.backend;
    // A task's own limit overrides the cluster's default, but not --memory.
    const clusterMemoryKey = hasNamedRequests(dataset) ? "default_memory_gib" : "memory_gib";
    return {
      backend: name,
      image: this.catalog.sharedImage?.id ?? PER_INSTANCE_IMAGE_ID,
      ...this.catalog.access,
      ...getResourceSettings(options),
      ...(cluster && !options.memory && { [clusterMemoryKey]: cluster.memoryBytes / GIB }),
    };
  }

  /** The manifest's `images`: the id of each named request's image that has been resolved. */
  getImagePins(): Record<string, string> | undefined {
    return hasNamedRequests(this.#demand.dataset) ? this.catalog.namedImages.getPins() : undefined;
  }

  /** Fetches the repositories, at the `recordedCommits` of a resumed or replayed run. Throws `InputError`. */
  async prepareRepositories(recordedCommits: Record<string, string> = {}): Promise<void> {
    for (const request of listRequests(this.#demand)) {
      const { repository } = request;
      if (!repository || this.#repositories.has(getRepositoryKey(request))) continue;
      const url = stripUrlCredentials(repository.url);
      const commit = repository.commit ?? recordedCommits[url];
      const snapshot = await this.#checkouts.getCheckout({ ...repository, commit });
      const archive = { ...snapshot, target: repository.target };
      if (!repository.isPlainDirectory)
        this.commits[repository.commit ? `${url}#${repository.commit}` : url] = archive.commit;
      this.#repositories.set(getRepositoryKey(request), archive);
      if (request.name === undefined) await this.#addRepositoryLayer(this.catalog.getSpec(request).image, request);
    }
  }

  getRepository(request: SandboxRequest): RepositoryArchive {
    const archive = this.#repositories.get(getRepositoryKey(request));
    if (!archive) throw new Error(`The repository for ${request.repository?.target} has not been fetched.`);
    return archive;
  }

  /** Waits for the GPUs of the instance with this key. Returns `undefined` when it gets none. */
  async leaseGpus(key: string, signal: AbortSignal): Promise<GpuLease | undefined> {
    const requirement = this.gpuPlan.requirements.get(key);
    return requirement && this.gpuPlan.pool?.lease(requirement, signal);
  }

  /** The caller closes the sandbox. Throws `HaltError` when the backend cannot start one, or the GPUs do not work. */
  async openSandbox(request: SandboxRequest, trialLease?: GpuLease): Promise<Sandbox> {
    const lease = request.gpus === 0 ? undefined : trialLease;
    using imageLeases = new DisposableStack();
    // An unavailable image of the verifier must fail the attempt before any model request.
    for (const laterRequest of this.#trialRequests.get(request.name)?.slice(1) ?? [])
      imageLeases.use(await this.catalog.namedImages.leaseImage(laterRequest));
    const baseSpec = imageLeases.use(await this.catalog.leaseSpec(request)).spec;
    const layeredImage = request.repository && (await this.#addRepositoryLayer(baseSpec.image, request));
    const downloadProxy = await this.downloads.createProxy(request, baseSpec);
    const composition = await resolveComposition(request, this.backend, this.catalog.namedImages, imageLeases);
    const spec: SandboxSpec = {
      ...baseSpec,
      volumes: this.volumes,
      downloadProxy,
      composition,
      image: layeredImage ?? baseSpec.image,
    };
    await using cleanup = new AsyncDisposableStack();
    const startSandbox = async (): Promise<Sandbox> =>
      Sandbox.start(this.backend, { ...spec, gpus: await lease?.getAccess() }, this.#host.signal);
    const isUntried =
      request.name !== undefined && (composition !== undefined || !this.#startedImageIds.has(spec.image.id));
    const sandbox = cleanup.use(
      await (isUntried ? this.#startUntriedImage(startSandbox) : this.#startWithRetries(startSandbox)),
    );
    this.#startedImageIds.add(spec.image.id);
    if (downloadProxy) await this.downloads.activateProxy(downloadProxy, sandbox);
    if (lease) await assertGpusWork(sandbox, lease);
    if (request.repository && !layeredImage) await sandbox.uploadRepository(this.getRepository(request));
    cleanup.move();
    return sandbox;
  }

  /** Starts `argv` as the only process of a new sandbox, without the shell protocol. */
  startProcess(request: SandboxRequest, argv: string[]): Promise<SandboxProcess> {
    return this.#startWithRetries(() => this.backend.startSandbox(this.catalog.getSpec(request), argv));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.prefetcher[Symbol.asyncDispose]();
    await this.downloads[Symbol.asyncDispose]();
  }

  #addRepositoryLayer(baseImage: Image, request: SandboxRequest): Promise<Image | undefined> {
    return this.#repositoryLayers.getOrInsertComputed(baseImage.id + getRepositoryKey(request), () =>
      this.backend.addRepositoryLayer(baseImage, this.getRepository(request)).catch((error) => {
        this.#host.signal.throwIfAborted();
        throw new InputError(
          `The image ${baseImage.name} cannot be used: ${getErrorMessage(error).trim()}\nAn image needs bash, coreutils and tar.`,
        );
      }),
    );
  }

  /** An instance's image that fails twice while the engine responds is that instance's error, and halts nothing. */
  async #startUntriedImage(startSandbox: () => Promise<Sandbox>): Promise<Sandbox> {
    const { signal } = this.#host;
    const isRetryable = (error: unknown): boolean => !(error instanceof HaltError);
    try {
      return await retryWithBackoff(startSandbox, { delaysMs: START_RETRY_DELAYS_MS.slice(0, 1), isRetryable, signal });
    } catch (error) {
      if (signal.aborted || !isRetryable(error)) throw error;
      if (!(await isEngineResponding(this.backend))) return this.#startWithRetries(startSandbox);
      const message = `Its sandbox does not start: ${getErrorMessage(error).trim()}\nAn image needs bash and coreutils.`;
      throw new ProctorError("image_unavailable", message, { cause: error });
    }
  }

  /** A backend that cannot start one sandbox cannot start the next, so a lasting failure halts the run. */
  async #startWithRetries<T>(start: () => Promise<T>): Promise<T> {
    const { signal } = this.#host;
    const isRetryable = (error: unknown): boolean => !(error instanceof HaltError);
    try {
      return await retryWithBackoff(start, { delaysMs: START_RETRY_DELAYS_MS, isRetryable, signal });
    } catch (error) {
      signal.throwIfAborted();
      throw isRetryable(error)
        ? new HaltError(`Cannot start a sandbox: ${getErrorMessage(error).trim()}`, "service")
        : error;
    }
  }
}

/** Programs silently fall back to the CPU, so a sandbox whose GPUs do not work halts the run. */
async function assertGpusWork(sandbox: Sandbox, { metadata }: GpuLease): Promise<void> {
  const { failure } = await queryVisibleGpus(sandbox, metadata.count);
  if (!failure) return;
  const gpus = metadata.cards ? `GPU ${metadata.cards.join(", ")}` : "its GPUs";
  throw new HaltError(`A sandbox cannot use ${gpus}: ${failure}\n${GPU_ERROR_HINT}`, "service");
}

import PQueue from "p-queue";
import { getErrorMessage, HaltError, InputError, ProctorError } from "../../../platform/errors.ts";
import type { Host } from "../../../platform/host.ts";
import { type Backend, IMAGE_ID_PATTERN, type Image, type ImageLease } from "../../backend.ts";
import type { SandboxRequest } from "../request.ts";

const MAX_CONCURRENT_FETCHES = 3;

/** An image that is pinned under `name` in the manifest. */
export interface ImageRequest extends Pick<SandboxRequest, "name" | "image" | "services" | "repository"> {
  /** `--image` does not replace the image of a sidecar. */
  isSidecar?: boolean;
}

interface SharedLease {
  lease: Promise<ImageLease>;
  holderCount: number;
}

/** A manifest is untrusted input, so it may select only a local image, or a digest in the same repository. */
export function isVersionOfImage(image: Image, id: string): boolean {
  const digestIndex = id.lastIndexOf("@") + 1;
  return IMAGE_ID_PATTERN.test(id.slice(digestIndex)) && image.id.startsWith(id.slice(0, digestIndex));
}

/** Whether a failure can be blamed on an image. A backend without `getCapacity` throws `HaltError` for its own. */
export async function isEngineResponding(backend: Backend): Promise<boolean> {
  return !backend.getCapacity || backend.getCapacity().then(Boolean, () => false);
}

/** Pulls or builds the images of named requests on first use, and keeps each to the id that the run first used. */
export class NamedImages {
  /** Called when a request gets a new pin, before its image is used. */
  onPin?: (name: string, id: string) => Promise<void>;
  readonly #backend: Backend;
  readonly #host: Host;
  readonly #overrideName?: string;
  readonly #pins = new Map<string, string>();
  readonly #leases = new Map<string, SharedLease>();
  /** An image that has failed is not tried again by the same command. */
  readonly #failures = new Map<string, unknown>();
  readonly #fetchQueue = new PQueue({ concurrency: MAX_CONCURRENT_FETCHES });
  /** Builds of one directory share layers through the builder's cache, which holds only finished steps. */
  readonly #buildQueues = new Map<string, PQueue>();
  #fetchController = new AbortController();

  /** `overrideName` replaces every request's image. */
  constructor(backend: Backend, host: Host, overrideName?: string) {
    this.#backend = backend;
    this.#host = host;
    this.#overrideName = overrideName;
  }

  /** The image id of each request that has been resolved, by its name. */
  getPins(): Record<string, string> {
    return Object.fromEntries(this.#pins);
  }

  /** Sets the ids that a resumed run has recorded. They replace those that preflight checks have resolved. */
  restorePins(pins: Record<string, string> = {}): void {
    this.#pins.clear();
    for (const [name, id] of Object.entries(pins)) this.#pins.set(name, id);
  }

  /** The image is not evicted until the lease is disposed. Throws `ProctorError` with the code `image_unavailable`. */
  async leaseImage(request: ImageRequest): Promise<ImageLease> {
    const { name = "" } = request;
    if (this.#failures.has(name)) throw this.#failures.get(name);
    const shared = this.#leases.getOrInsertComputed(name, () => ({
      lease: this.#acquireLease(request),
      holderCount: 0,
    }));
    shared.holderCount++;
    const lease = await shared.lease.catch((error) => {
      this.#leases.delete(name);
      throw error;
    });
    const cleanup = new DisposableStack();
    cleanup.defer(() => {
      if (--shared.holderCount > 0) return;
      this.#leases.delete(name);
      lease[Symbol.dispose]();
    });
    return { image: lease.image, [Symbol.dispose]: () => cleanup.dispose() };
  }

  /** Aborts the pulls and builds that are waiting or running. */
  async cancelFetches(): Promise<void> {
    this.#fetchController.abort();
    await Promise.all([this.#fetchQueue, ...this.#buildQueues.values()].map((queue) => queue.onIdle()));
    this.#fetchController = new AbortController();
  }

  async #acquireLease(request: ImageRequest): Promise<ImageLease> {
    const { name = "" } = request;
    const signal = AbortSignal.any([this.#host.signal, this.#fetchController.signal]);
    try {
      const fetchImage = (): Promise<ImageLease> => this.#fetchQueue.add(() => this.#fetchPinnedImage(request, signal));
      if (this.#overrideName || !("buildDirectory" in request.image)) return await fetchImage();
      const { buildDirectory } = request.image;
      return await this.#buildQueues
        .getOrInsertComputed(buildDirectory, () => new PQueue({ concurrency: 1 }))
        .add(fetchImage);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof HaltError) throw error;
      if (!(await isEngineResponding(this.#backend)))
        throw new HaltError(`The engine does not answer. ${getErrorMessage(error)}`, "service");
      const failure = new ProctorError("image_unavailable", `${name}: ${getErrorMessage(error)}`, { cause: error });
      this.#failures.set(name, failure);
      throw failure;
    }
  }

  async #fetchPinnedImage(request: ImageRequest, signal: AbortSignal): Promise<ImageLease> {
    signal.throwIfAborted();
    const { name = "", services = false, repository } = request;
    const overrideName = request.isSidecar ? undefined : this.#overrideName;
    const source = overrideName ? { name: overrideName } : request.image;
    const options = { entrypoint: services, signal };
    // An image with a repository layer cannot be removed, and the user's own choice is kept.
    const store = repository || overrideName ? undefined : this.#backend.imageStore;
    using cleanup = new DisposableStack();
    const lease = cleanup.use(await store?.leaseImage(source, options));
    let image = lease?.image ?? (await this.#backend.ensureImage(source, options));
    const pinnedId = this.#pins.get(name);
    if (pinnedId && pinnedId !== image.id && isVersionOfImage(image, pinnedId)) {
      const pinned = await this.#backend.ensureImage({ name: pinnedId }, options).catch(() => signal.throwIfAborted());
      if (pinned) image = { ...pinned, name: image.name };
      else if ("buildDirectory" in source)
        this.#host.notify(`${name}: its image was built again, from the same files.`);
      else {
        throw new InputError(
          `${image.name} is no longer the image ${pinnedId} that this run began with.\n` +
            "Restore that image to resume the run, or start a new one with --note or --out.",
        );
      }
    }
    if (image.id !== pinnedId) {
      this.#pins.set(name, image.id);
      await this.onPin?.(name, image.id);
    }
    const leaseCleanup = cleanup.move();
    return { image, [Symbol.dispose]: () => leaseCleanup.dispose() };
  }
}

import { once } from "node:events";
import type { Backend } from "../../backend.ts";
import type { ImageRequest, NamedImages } from "./named-images.ts";

/** How many instances have their images fetched before their turn. */
const MAX_PREFETCHED_INSTANCES = 3;

/** Holds the images of the instances that are running, and of the next few. */
export class ImagePrefetcher implements AsyncDisposable {
  readonly #images: NamedImages;
  readonly #backend: Backend;
  readonly #requestsByKey: Map<string, ImageRequest[]>;
  readonly #prefetched = new Map<string, Promise<Disposable>>();
  /** The keys of the instances that have not started, in the order in which they will. */
  #upcomingKeys = new Set<string>();

  constructor(images: NamedImages, backend: Backend, requestsByKey: Map<string, ImageRequest[]>) {
    this.#images = images;
    this.#backend = backend;
    this.#requestsByKey = requestsByKey;
  }

  setUpcomingKeys(keys: string[]): void {
    this.#upcomingKeys = new Set(keys.filter((key) => this.#requestsByKey.has(key)));
  }

  /**
   * Waits for the images of the instance `key`, and protects them from eviction until the result is disposed. An image
   * that fails is reported when its sandbox is opened. Throws only the reason of `signal`.
   */
  async holdImages(key: string, signal: AbortSignal): Promise<Disposable | undefined> {
    if (!this.#requestsByKey.has(key)) return undefined;
    signal.throwIfAborted();
    this.#upcomingKeys.delete(key);
    const holding = this.#prefetched.get(key) ?? this.#leaseImages(key);
    this.#prefetched.delete(key);
    const arrival = new AbortController();
    const hold = await Promise.race([holding, once(signal, "abort", arrival).then(() => undefined)]);
    arrival.abort();
    if (!hold) {
      this.#prefetched.set(`${key} ${this.#prefetched.size}`, holding);
      throw signal.reason;
    }
    // A prefetch is an optimization. Its instance fetches again, and reports any error, in its turn.
    this.#prefetchImages().catch(() => {});
    return hold;
  }

  /** Cancels the fetches that no instance will use, and evicts what exceeds the budget. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#upcomingKeys.clear();
    await this.#images.cancelFetches();
    for (const holding of this.#prefetched.values()) (await holding)[Symbol.dispose]();
    this.#prefetched.clear();
    if (this.#requestsByKey.size > 0) await this.#backend.imageStore?.evictImages().catch(() => {});
  }

  async #leaseImages(key: string): Promise<Disposable> {
    const leases = new DisposableStack();
    const requests = this.#requestsByKey.get(key) ?? [];
    await Promise.allSettled(requests.map(async (request) => leases.use(await this.#images.leaseImage(request))));
    return leases;
  }

  async #prefetchImages(): Promise<void> {
    const isFull = (): boolean => this.#prefetched.size >= MAX_PREFETCHED_INSTANCES || this.#upcomingKeys.size === 0;
    while (!isFull() && (await this.#backend.imageStore?.hasRoom(this.#prefetched.size + 1)) !== false) {
      const [key] = this.#upcomingKeys;
      if (key === undefined || isFull()) return;
      this.#upcomingKeys.delete(key);
      this.#prefetched.set(key, this.#leaseImages(key));
    }
  }
}

import { HaltError, InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import type { Backend, Image, SandboxSpec } from "../backend.ts";
import { isVersionOfImage, NamedImages } from "./images/named-images.ts";
import { assertSandboxStarts, checkNetwork, reportCapacityShortfalls } from "./preflight.ts";
import { listRequests, type SandboxDemand, type SandboxRequest } from "./request.ts";
import { listImageRequests } from "./sidecars.ts";
import { createSpec, needsInternet, resolveAccess, type SandboxAccess } from "./spec.ts";

export interface SpecLease extends Disposable {
  spec: SandboxSpec;
}

function stripImageTag(name: string): string {
  return name.replace(/:[^/:]+$/, "");
}

function formatMountError(reason: string): string {
  return `No sandbox starts with this --mount: ${reason}\nThe sandbox's user must be able to enter the directory and its parents.`;
}

/** Resolves a run's requests to images and specifications. */
export class SpecCatalog {
  readonly access: SandboxAccess;
  /** The image of all sandboxes, unless each named request has its own. */
  sharedImage?: Image;
  readonly namedImages: NamedImages;
  readonly #backend: Backend;
  readonly #demand: SandboxDemand;
  readonly #host: Host;
  #maxCpus?: number;

  constructor(backend: Backend, demand: SandboxDemand, host: Host) {
    this.access = resolveAccess(demand);
    this.#backend = backend;
    this.#demand = demand;
    this.#host = host;
    this.namedImages = new NamedImages(backend, host, demand.options.image);
  }

  /** Pulls or builds the shared image, and checks that sandboxes get their network. Throws `InputError`. */
  async prepareImages(): Promise<void> {
    const requests = listRequests(this.#demand);
    const named = requests.filter(({ name }) => name !== undefined);
    const shared = requests.find(({ name }) => name === undefined);
    if (shared) await this.#prepareSharedImage(shared);
    if (named[0]) await this.#prepareNamedImages(named[0], named);
    const connected = requests.filter(({ internet }) => internet !== false);
    if (this.access.network === "none") return;
    await this.checkWithWorkingImage(connected, (spec) =>
      checkNetwork(this.#backend, spec, needsInternet(this.#demand), this.#host),
    );
  }

  /**
   * Calls `runCheck` with the specification of the first of `requests` whose image works. An image that does not is its
   * instance's error, and no reason to refuse the run. Returns `undefined` if no image works.
   */
  async checkWithWorkingImage<T>(
    requests: SandboxRequest[],
    runCheck: (spec: SandboxSpec) => Promise<T>,
  ): Promise<T | undefined> {
    const ignoreImageError = (error: unknown): undefined => {
      if (error instanceof HaltError || this.#host.signal.aborted) throw error;
    };
    for (const request of requests) {
      using lease = await this.leaseSpec(request).catch(ignoreImageError);
      if (!lease) continue;
      try {
        return await runCheck(lease.spec);
      } catch (error) {
        if (request.name === undefined) throw error;
        const plainSpec = { ...lease.spec, network: "none" as const, mounts: [] };
        if (await this.#checkStart(plainSpec, String).then(() => true, ignoreImageError)) throw error;
      }
    }
    return undefined;
  }

  /** Resolves the request's image, which is not evicted until the lease is disposed. */
  async leaseSpec(request: SandboxRequest): Promise<SpecLease> {
    const lease = request.name === undefined ? undefined : await this.namedImages.leaseImage(request);
    return { spec: this.getSpec(request, lease?.image), [Symbol.dispose]: () => lease?.[Symbol.dispose]() };
  }

  /** A named request needs its `image`. */
  getSpec(request: SandboxRequest, image: Image | undefined = this.sharedImage): SandboxSpec {
    if (!image) throw new Error("A sandbox without a name was requested, but none of the run's instances lists one.");
    const { options } = this.#demand;
    return createSpec(request, image, { backend: this.#backend, options, access: this.access, maxCpus: this.#maxCpus });
  }

  /** Fetches the image of every named request, and returns their ids. Those that fail are left out. */
  async resolveAllImages(): Promise<Record<string, string>> {
    for (const request of listRequests(this.#demand).flatMap(listImageRequests))
      await this.checkWithWorkingImage([request], async () => {});
    return this.namedImages.getPins();
  }

  /**
   * Switches to the image of a resumed run, if that is an earlier version of the default image that Proctor builds.
   * Throws `InputError` when that image is gone.
   */
  async restoreSharedImage({ name, id }: Pick<Image, "name" | "id">): Promise<void> {
    const { signal, notify } = this.#host;
    const current = this.sharedImage;
    const request = listRequests(this.#demand).find((candidate) => candidate.name === undefined);
    if (!current || !request || !("buildDirectory" in request.image) || this.#demand.options.image) return;
    if (stripImageTag(name) !== stripImageTag(current.name) || !isVersionOfImage(current, id)) return;
    const restored = await this.#resolveImage({ ...request, image: { name: id } }).catch(() => signal.throwIfAborted());
    if (!restored) {
      throw new InputError(
        `This command's run began on the image ${name} (${id}), which is gone.\n` +
          "Restore that image to resume the run, or start a new one with a new --note or --out.",
      );
    }
    this.sharedImage = { ...restored, name };
    notify(`Resuming on ${name}, the image that this run began with.`);
  }

  #resolveImage({ image, services }: SandboxRequest): Promise<Image> {
    const override = this.#demand.options.image;
    return this.#backend.ensureImage(
      override ? { name: override } : image,
      services ? { entrypoint: true } : undefined,
    );
  }

  /** `checkNetwork` tests a local public network once, so other checks start without it. */
  #checkStart(spec: SandboxSpec, formatError: (reason: string) => string): Promise<void> {
    const network = spec.network === "public" && !this.#backend.cluster ? "none" : spec.network;
    return assertSandboxStarts(this.#backend, { ...spec, network }, this.#host, formatError);
  }

  async #prepareSharedImage(request: SandboxRequest): Promise<void> {
    const { description, runsImages } = this.#backend;
    this.sharedImage = await this.#resolveImage(request);
    this.#host.notify(`Sandbox: ${description}${runsImages ? `, image ${this.sharedImage.name}` : ""}`);
    if (this.access.mounts.length > 0) await this.#checkStart(this.getSpec(request), formatMountError);
  }

  /** Only an image that replaces all of the requests' own is fetched now. */
  async #prepareNamedImages(firstRequest: SandboxRequest, requests: SandboxRequest[]): Promise<void> {
    const { options } = this.#demand;
    const images = options.image ? `image ${options.image}` : "each task's own image";
    this.#host.notify(`Sandbox: ${this.#backend.description}, ${images}`);
    const capacity = await this.#backend.getCapacity?.();
    if (capacity) reportCapacityShortfalls(requests, capacity, options, this.#host);
    this.#maxCpus = capacity?.cpus;
    if (options.image) this.sharedImage ??= await this.#resolveImage(firstRequest);
    if (this.access.mounts.length > 0)
      await this.checkWithWorkingImage(requests, (spec) => this.#checkStart(spec, formatMountError));
  }
}

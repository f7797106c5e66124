import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import { computeDigest } from "../../../../platform/digest.ts";
import { writeAtomically } from "../../../../platform/files.ts";
import type { Host } from "../../../../platform/host.ts";
import { createOwnerLabel, getOwnerState } from "../../../../platform/process-owner.ts";
import type { Image } from "../../../backend.ts";
import { type Engine, getEngineCapacity, getHttpStatus } from "../engine.ts";

/** For an engine whose disk is not on this machine. */
const FALLBACK_BUDGET_BYTES = 50 * 2 ** 30;

/** An image that Proctor pulled or built. `layers` has each layer's size, under a key that equal layers share. */
interface FetchedImage extends Pick<Image, "name" | "id"> {
  layers: Record<string, number>;
}

function sumLayerBytes(images: FetchedImage[]): number {
  const layers = new Map(images.flatMap((image) => Object.entries(image.layers)));
  return layers.values().reduce((total, bytes) => total + bytes, 0);
}

/** Returns `undefined` when another process has just removed the file. */
function readFileIfPresent(path: string): { text: string; modifiedMs: number } | undefined {
  try {
    return { text: readFileSync(path, "utf8"), modifiedMs: statSync(path).mtimeMs };
  } catch {
    return undefined;
  }
}

/**
 * Keeps the instance images that Proctor fetched within a disk budget, by removing the least recently used. The cache
 * has a file for each such image, and a hold file for each use, so all runs of a user share the budget.
 */
export class ImageBudget {
  readonly #engine: Engine;
  readonly #host: Host;
  readonly #budgetBytes?: number;
  readonly #evictions = new PQueue({ concurrency: 1 });
  #pendingFetchCount = 0;

  /** The default `budgetBytes` is half of the space that is free or taken by these images. */
  constructor(engine: Engine, host: Host, budgetBytes?: number) {
    this.#engine = engine;
    this.#host = host;
    this.#budgetBytes = budgetBytes;
  }

  /** Protects the image `name` from eviction by any run, until the result is disposed or this process exits. */
  async holdImage(name: string): Promise<Disposable> {
    mkdirSync(this.#directory, { recursive: true });
    const holdPath = `${this.#getPath(name)}.${randomUUID()}.hold`;
    writeFileSync(holdPath, createOwnerLabel());
    await this.#evictions.onIdle();
    const releaseHold = (): void => {
      rmSync(holdPath, { force: true });
      if (readFileIfPresent(this.#getPath(name))) utimesSync(this.#getPath(name), new Date(), new Date());
    };
    return { [Symbol.dispose]: releaseHold };
  }

  /** Makes room for one more image, calls `fetchImage`, and counts its result. */
  async fetchWithinBudget(fetchImage: () => Promise<Image>): Promise<Image> {
    await this.#evictImages(++this.#pendingFetchCount);
    let image: Image;
    try {
      image = await fetchImage();
      await this.#recordImage(image);
    } finally {
      this.#pendingFetchCount--;
    }
    await this.evictImages();
    return image;
  }

  /** Removes unused images while the total exceeds the budget. */
  async evictImages(): Promise<void> {
    await this.#evictImages(this.#pendingFetchCount);
  }

  /** Whether `imageCount` more images would fit beside those that are held. */
  async hasRoom(imageCount: number): Promise<boolean> {
    const images = this.#listImages();
    const heldBytes = sumLayerBytes(images.filter(({ name }) => this.#isHeld(name)));
    const incomingBytes = Math.max(imageCount, this.#pendingFetchCount + 1) * estimateAddedBytes(images);
    return heldBytes + incomingBytes <= (await this.#getBudgetBytes(images));
  }

  get #directory(): string {
    return join(this.#host.cacheFolder, "images", computeDigest(this.#engine.address).slice(0, 16));
  }

  #getPath(name: string): string {
    return join(this.#directory, `${computeDigest(name).slice(0, 32)}.json`);
  }

  /** The least recently used come first. */
  #listImages(): FetchedImage[] {
    mkdirSync(this.#directory, { recursive: true });
    return readdirSync(this.#directory)
      .filter((fileName) => fileName.endsWith(".json"))
      .flatMap((fileName) => readFileIfPresent(join(this.#directory, fileName)) ?? [])
      .sort((a, b) => a.modifiedMs - b.modifiedMs)
      .flatMap(({ text }) => (text ? JSON.parse(text) : []));
  }

  #isHeld(name: string): boolean {
    return readdirSync(this.#directory)
      .map((fileName) => join(this.#directory, fileName))
      .filter((path) => path.startsWith(this.#getPath(name)) && path.endsWith(".hold"))
      .some((path) => {
        const owner = readFileIfPresent(path)?.text;
        if (owner !== undefined && getOwnerState(owner) !== "dead") return true;
        rmSync(path, { force: true });
        return false;
      });
  }

  async #getBudgetBytes(images: FetchedImage[]): Promise<number> {
    if (this.#budgetBytes !== undefined) return this.#budgetBytes;
    const { freeDiskBytes } = await getEngineCapacity(this.#engine);
    return freeDiskBytes === undefined ? FALLBACK_BUDGET_BYTES : (freeDiskBytes + sumLayerBytes(images)) / 2;
  }

  async #recordImage({ name, id }: Image): Promise<void> {
    const history: { Created: number; CreatedBy: string; Size: number }[] = await this.#engine.docker
      .getImage(id)
      .history();
    const layers: FetchedImage["layers"] = {};
    let layerKey = "";
    for (const { Created, CreatedBy, Size } of history.toReversed()) {
      layerKey = computeDigest([layerKey, Created, CreatedBy, Size]).slice(0, 16);
      if (Size > 0) layers[layerKey] = Size;
    }
    await writeAtomically(this.#getPath(name), (path) => writeFile(path, JSON.stringify({ name, id, layers })));
  }

  #evictImages(incomingCount: number): Promise<void> {
    return this.#evictions.add(async () => {
      const images = new Set(this.#listImages());
      if (images.size === 0) return;
      const targetBytes = (await this.#getBudgetBytes([...images])) - incomingCount * estimateAddedBytes([...images]);
      for (const image of images) {
        if (sumLayerBytes([...images]) <= targetBytes) return;
        if (!this.#isHeld(image.name) && (await this.#removeImage(image))) images.delete(image);
      }
    });
  }

  /** Returns whether the image no longer counts. The engine refuses to remove one that a container uses. */
  async #removeImage({ name, id }: FetchedImage): Promise<boolean> {
    const image = this.#engine.docker.getImage(name);
    try {
      // If the name now has another id, the user has replaced the image.
      if ((await image.inspect()).Id === id) {
        await image.remove();
        this.#host.notify(`Removed the image ${name}, to stay within --image-budget`);
      }
    } catch (error) {
      if (getHttpStatus(error) !== 404) return false;
    }
    rmSync(this.#getPath(name), { force: true });
    return true;
  }
}

/** Estimates what the next image adds, as the mean of what the known ones have added to the first. */
function estimateAddedBytes(images: FetchedImage[]): number {
  if (images.length < 2) return sumLayerBytes(images);
  return (sumLayerBytes(images) - sumLayerBytes(images.slice(0, 1))) / (images.length - 1);
}

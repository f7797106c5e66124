import { createWriteStream, existsSync } from "node:fs";
import { basename, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { computeDigest } from "../../platform/digest.ts";
import { getErrorCode, getErrorMessage, InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import type { ArchivePart } from "./merge-archives.ts";
import {
  getArchivePath,
  type RepositoryAsset,
  type RepositorySnapshot,
  type RepositorySource,
  readSubmodules,
  snapshotRepository,
} from "./repository.ts";

const DOWNLOAD_IDLE_TIMEOUT_MS = 120_000;
const MAX_SUBMODULE_DEPTH = 8;
const REMOTE_URL_PATTERN = /^((https?|ssh|git):\/\/|[\w.-]+@[\w.-]+:)/;

type MissingAssets = NonNullable<RepositorySnapshot["missingAssets"]>;

/** Resolves a URL of .gitmodules as git does. A remote repository may not name one on this machine. */
function resolveSubmoduleUrl(url: string, parentUrl: string): string {
  const [, origin = "", parentPath = ""] = /^(\w+:\/\/[^/]*|[^/]+:)?(.*)$/s.exec(parentUrl) ?? [];
  const resolvedUrl = /^\.\.?\//.test(url) ? origin + posix.join(parentPath, url) : url;
  if (REMOTE_URL_PATTERN.test(parentUrl) && !REMOTE_URL_PATTERN.test(resolvedUrl))
    throw new Error(`its URL ${JSON.stringify(url)} is not remote`);
  return resolvedUrl;
}

/** Downloads `url` into the cache unless it is there, and returns the file's path. */
async function downloadAsset(url: string, host: Host): Promise<string> {
  const path = join(host.cacheFolder, "repositories", `${computeDigest(url).slice(0, 16)}.asset`);
  if (existsSync(path)) return path;
  host.notify(`Downloading ${url}`);
  const { HttpClient } = await import("../../platform/http.ts");
  const response = await new HttpClient(host.env).getResource(new URL(url), {}, host.signal);
  try {
    if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
    response.setTimeout(DOWNLOAD_IDLE_TIMEOUT_MS, () => response.destroy(new Error("the download stalled")));
    await writeAtomically(path, (temporaryPath) => pipeline(response, createWriteStream(temporaryPath)));
    return path;
  } finally {
    response.destroy();
  }
}

/** Combines repositories with their submodules and assets, and attempts each fetch once. */
export class CheckoutCache {
  readonly #host: Host;
  readonly #checkouts = new Map<string, Promise<RepositorySnapshot>>();
  readonly #downloads = new Map<string, Promise<string>>();

  constructor(host: Host) {
    this.#host = host;
  }

  /** Throws `InputError` if the repository is unavailable. Other failures are listed in `missingAssets`. */
  getCheckout(source: RepositorySource): Promise<RepositorySnapshot> {
    return this.#checkouts.getOrInsertComputed(JSON.stringify(source), () => this.#createCheckout(source));
  }

  async #createCheckout(source: RepositorySource): Promise<RepositorySnapshot> {
    const snapshot = await snapshotRepository(source, this.#host);
    const missingAssets: MissingAssets = [];
    const parts = source.hasSubmodules
      ? await this.#fetchSubmodules({ url: source.url, commit: snapshot.commit, path: "." }, missingAssets)
      : [];
    for (const asset of source.assets ?? [])
      parts.push(...(await this.#collectParts(asset.path, missingAssets, async () => [await this.#fetchAsset(asset)])));
    for (const [reason, assets] of Map.groupBy(missingAssets, (asset) => asset.reason))
      this.#host.notify(`The checkout lacks ${assets.map(({ path }) => path).join(", ")}: ${reason}`);
    if (parts.length === 0) return { ...snapshot, missingAssets };
    const contents = parts.map((part) => ({ ...part, file: basename(part.file) }));
    const file = getArchivePath(computeDigest([snapshot.commit, contents]), this.#host);
    if (!existsSync(file)) {
      const { mergeArchives } = await import("./merge-archives.ts");
      const allParts: ArchivePart[] = [{ format: "tar", file: snapshot.file, path: "." }, ...parts];
      await writeAtomically(file, (temporaryPath) => mergeArchives(allParts, temporaryPath)).catch((error) => {
        throw new InputError(`Cannot add submodules and assets to ${snapshot.file}: ${getErrorMessage(error)}`);
      });
    }
    return { commit: snapshot.commit, file, missingAssets };
  }

  /** Returns the result of `fetchParts`, or records its failure in `missingAssets`. */
  async #collectParts(
    path: string,
    missingAssets: MissingAssets,
    fetchParts: () => Promise<ArchivePart[]>,
  ): Promise<ArchivePart[]> {
    try {
      return await fetchParts();
    } catch (error) {
      this.#host.signal.throwIfAborted();
      const [reason = ""] = (getErrorMessage(error) || `${getErrorCode(error)}`).split("\n");
      missingAssets.push({ path, reason });
      return [];
    }
  }

  async #fetchSubmodules(
    parent: { url: string; commit: string; path: string },
    missingAssets: MissingAssets,
    depth = 0,
  ): Promise<ArchivePart[]> {
    if (depth === MAX_SUBMODULE_DEPTH) return [];
    const parts: ArchivePart[] = [];
    for (const submodule of await readSubmodules(parent.commit, this.#host)) {
      const path = posix.join(parent.path, submodule.path);
      const submoduleParts = await this.#collectParts(path, missingAssets, async () => {
        const source = { url: resolveSubmoduleUrl(submodule.url, parent.url), commit: submodule.commit };
        const { file } = await snapshotRepository({ ...source, hasSubmodules: true }, this.#host);
        const nestedParts = await this.#fetchSubmodules({ ...source, path }, missingAssets, depth + 1);
        return [{ format: "tar", file, path }, ...nestedParts];
      });
      parts.push(...submoduleParts);
    }
    return parts;
  }

  async #fetchAsset(asset: RepositoryAsset): Promise<ArchivePart> {
    const { path } = asset;
    if ("repository" in asset) {
      const { file } = await this.getCheckout(asset.repository);
      return { format: "tar", file, path, member: asset.file };
    }
    const { url } = asset;
    const file = await this.#downloads.getOrInsertComputed(url, () => downloadAsset(url, this.#host));
    return { format: url.endsWith(".zip") && !path.endsWith(".zip") ? "zip" : "file", file, path };
  }
}

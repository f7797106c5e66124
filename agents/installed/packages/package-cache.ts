import { existsSync } from "node:fs";
import { chmod, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { ensureCachedFile } from "../../../orchestrator/benchmarks/datasets/download.ts";
import { computeDigest } from "../../../orchestrator/platform/digest.ts";
import { getErrorCode, getErrorMessage, HaltError, InputError } from "../../../orchestrator/platform/errors.ts";
import { sanitizeFileName } from "../../../orchestrator/platform/files.ts";
import type { Host } from "../../../orchestrator/platform/host.ts";
import { retryWithBackoff } from "../../../orchestrator/platform/retry.ts";
import { stripUrlCredentials } from "../../../orchestrator/platform/secrets.ts";
import { createTemporaryPath } from "../../../orchestrator/platform/temporary-files.ts";
import { createNpmInstaller } from "./npm.ts";
import type { PackageHashes, PackageInstaller, PackageSource, Platform } from "./package.ts";
import { createPypiInstaller } from "./pypi.ts";

const RETRY_DELAYS_MS = [1000, 5000];

function retryDownload<T>(download: () => Promise<T>, { signal }: Host): Promise<T> {
  const isRetryable = (error: unknown): boolean => !/^HTTP 40\d$/.test(getErrorMessage(error));
  return retryWithBackoff(download, { delaysMs: RETRY_DELAYS_MS, isRetryable, signal });
}

function describeError(error: unknown): string {
  return (getErrorMessage(error) || String(getErrorCode(error))).replace(/https?:\/\/[^\s']+/g, stripUrlCredentials);
}

/** One version of a package in the cache, with a subdirectory for each platform that has been fetched. */
export class CachedPackage {
  readonly directory: string;
  readonly hashes: PackageHashes;
  readonly #installer: PackageInstaller;
  readonly #host: Host;
  readonly #installations = new Map<Platform, Promise<string>>();

  /** Reads the package's hashes from the cache, or else from its registry. Throws `InputError`. */
  static async resolvePackage(source: PackageSource, host: Host): Promise<CachedPackage> {
    const installer =
      "npm" in source ? createNpmInstaller(source.npm, host) : createPypiInstaller(source.pypi, source.python, host);
    const name = `${sanitizeFileName(installer.label)}-${computeDigest(source).slice(0, 8)}`;
    const directory = join(host.cacheFolder, "agents", name);
    try {
      const hashFile = await ensureCachedFile(join(directory, "hashes.json"), async () => {
        const hashes = await retryDownload(() => installer.fetchHashes(), host);
        if (Object.keys(hashes).length === 0) throw new Error("the registry has no such version for Linux");
        return Buffer.from(JSON.stringify(hashes));
      });
      return new CachedPackage(directory, JSON.parse(await readFile(hashFile, "utf8")), installer, host);
    } catch (error) {
      host.signal.throwIfAborted();
      throw new InputError(`Cannot find the package ${installer.label}: ${describeError(error)}.`);
    }
  }

  private constructor(directory: string, hashes: PackageHashes, installer: PackageInstaller, host: Host) {
    this.directory = directory;
    this.hashes = hashes;
    this.#installer = installer;
    this.#host = host;
  }

  get label(): string {
    return this.#installer.label;
  }

  /** Fetches the build for `platform` unless it is cached, and returns its directory. Throws `HaltError`. */
  ensureBuild(platform: Platform): Promise<string> {
    return this.#installations.getOrInsertComputed(platform, async () => {
      const directory = join(this.directory, platform);
      // A sandbox's user may differ from the cache's owner, whatever the umask.
      await chmod(this.directory, 0o755).catch(() => {});
      if (existsSync(directory)) return directory;
      this.#host.notify(`Fetching ${this.label} (${platform}), once`);
      try {
        await retryDownload(() => this.#installBuild(directory, platform), this.#host);
      } catch (error) {
        this.#host.signal.throwIfAborted();
        throw new HaltError(`Cannot fetch ${this.label}: ${describeError(error)}`, "service");
      }
      return directory;
    });
  }

  async #installBuild(directory: string, platform: Platform): Promise<void> {
    const temporaryPath = createTemporaryPath(directory);
    try {
      await this.#installer.installPackage(temporaryPath, platform, this.hashes[platform] ?? "");
      await execa("chmod", ["-R", "a+rX,ug-s", temporaryPath]);
      await rename(temporaryPath, directory);
    } catch (error) {
      // Another process may have installed the same build in the meantime.
      if (!existsSync(directory)) throw error;
    } finally {
      await rm(temporaryPath, { recursive: true, force: true });
    }
  }
}

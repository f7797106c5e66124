import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { Deadline } from "../../platform/deadline.ts";
import { getErrorCode, getErrorMessage, InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { VERSION } from "../../platform/package.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";

const TIMEOUT_MS = 10 * 60_000;

export async function downloadBytes(url: string, host: Host, headers: Record<string, string> = {}): Promise<Buffer> {
  const { HttpClient } = await import("../../platform/http.ts");
  using deadline = new Deadline(TIMEOUT_MS, host.signal);
  const sentHeaders = { "user-agent": `proctor/${VERSION}`, ...headers };
  try {
    const response = await new HttpClient(host.env).getResource(new URL(url), sentHeaders, deadline.signal);
    const body = await buffer(response);
    if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
    return body;
  } catch (error) {
    throw deadline.hasExpired ? new Error(`the download took more than ${TIMEOUT_MS / 1000} s`) : error;
  }
}

/** Saves what `getContent` returns at `path`, unless that file exists. Returns `path`. */
export async function ensureCachedFile(path: string, getContent: () => Promise<Buffer>): Promise<string> {
  if (existsSync(path)) return path;
  const content = await getContent();
  await writeAtomically(path, (temporaryPath) => writeFile(temporaryPath, content));
  return path;
}

export function createDownloadError(resourceName: string, url: string, error: unknown): InputError {
  // When every address of a host refuses the connection, the error has a code and no message.
  const reason = getErrorMessage(error) || getErrorCode(error);
  return new InputError(
    `Cannot download ${resourceName} from ${stripUrlCredentials(url)}: ${reason}.\nCheck the connection, or pass a copy with --dataset.`,
  );
}

/** Derives a split name from a dataset file's name. */
export function deriveSplitName(path: string): string {
  return basename(path).replace(/(\.\w+)?(\.gz)?$/i, "");
}

export interface PinnedSource {
  url: string;
  /** The file's name in the cache. */
  name: string;
  hash: string;
  /** Computes the hash that is compared with `hash`. */
  computeHash(bytes: Buffer): string;
}

/**
 * Downloads a file unless it is cached, and returns its cache path. Throws `InputError` on failure or a hash mismatch.
 */
export async function fetchPinnedFile({ url, name, hash, computeHash }: PinnedSource, host: Host): Promise<string> {
  const path = join(host.cacheFolder, "datasets", hash.slice(0, 16), name);
  try {
    return await ensureCachedFile(path, async () => {
      host.notify(`Downloading ${url}`);
      const bytes = await downloadBytes(url, host);
      if (computeHash(bytes) !== hash) throw new Error(`its hash is ${computeHash(bytes)}, not ${hash}`);
      return bytes;
    });
  } catch (error) {
    host.signal.throwIfAborted();
    throw createDownloadError(name, url, error);
  }
}

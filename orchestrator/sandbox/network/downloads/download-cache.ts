import { randomUUID } from "node:crypto";
import { mkdir, rm, statfs } from "node:fs/promises";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { join } from "node:path";
import type { Host } from "../../../platform/host.ts";
import { VERSION } from "../../../platform/package.ts";
import { createTemporaryPath } from "../../../platform/temporary-files.ts";
import { Download } from "./download.ts";

const MAX_REDIRECTS = 10;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
/** Downloads continue after their client has left, so their number is limited. */
const MAX_CONCURRENT_DOWNLOADS = 32;
const MAX_FREE_SPACE_FRACTION = 0.5;
const BODY_HEADERS = [
  "content-length",
  "content-type",
  "content-encoding",
  "content-disposition",
  "last-modified",
  "etag",
];
/** Hugging Face sends these with its redirect, and its clients require them. */
const REDIRECT_HEADERS = ["x-repo-commit", "x-linked-etag", "x-linked-size"];

/** Sends a GET to a public address, and follows no redirect. `headers` alternates names and values. */
export type RequestSender = (url: URL, headers: string[], signal: AbortSignal) => Promise<IncomingMessage>;

export interface DownloadRequest {
  url: URL;
  /** Sent only to the origin of `url`. */
  token?: string;
  sendRequest: RequestSender;
}

function pickHeaders({ headers }: IncomingMessage, names: string[]): OutgoingHttpHeaders {
  return Object.fromEntries(names.flatMap((name) => (headers[name] ? [[name, headers[name]]] : [])));
}

/**
 * Stores one run's downloads on the host, by URL. A sandbox supplies nothing but the URL, so it cannot influence what
 * another sandbox receives.
 */
export class DownloadCache implements AsyncDisposable {
  readonly #directory: string;
  readonly #downloads = new Map<string, Promise<Download | undefined>>();
  readonly #runningTransfers = new Set<Promise<unknown>>();
  readonly #disposal = new AbortController();
  #availableBytes?: number;

  constructor({ cacheFolder }: Pick<Host, "cacheFolder">) {
    this.#directory = createTemporaryPath(join(cacheFolder, "downloads"));
  }

  /** Returns `undefined` if the response is not a 200, or cannot be stored. The caller then forwards the request. */
  getDownload(request: DownloadRequest): Promise<Download | undefined> {
    const { href } = request.url;
    const existing = this.#downloads.get(href);
    if (existing) return existing;
    if (this.#runningTransfers.size >= MAX_CONCURRENT_DOWNLOADS) return Promise.resolve(undefined);
    const starting = this.#startDownload(request).catch(() => undefined);
    this.#downloads.set(href, starting);
    const transfer = starting.then(async (download) => {
      if (!(await download?.completed)) this.#downloads.delete(href);
      this.#runningTransfers.delete(transfer);
    });
    this.#runningTransfers.add(transfer);
    return starting;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#disposal.abort();
    await Promise.all(this.#runningTransfers);
    await rm(this.#directory, { recursive: true, force: true });
  }

  async #startDownload(request: DownloadRequest): Promise<Download | undefined> {
    this.#disposal.signal.throwIfAborted();
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    const { bavail, bsize } = await statfs(this.#directory);
    this.#availableBytes ??= bavail * bsize * MAX_FREE_SPACE_FRACTION;
    if (this.#availableBytes <= 0) return undefined;
    const { response, headers } = await this.#followRedirects(request);
    try {
      if (response.statusCode !== 200) throw new Error(`HTTP ${response.statusCode}`);
      const declaredBytes = Number(response.headers["content-length"] ?? 0);
      if (declaredBytes > this.#availableBytes) throw new Error("The file is too large for the cache.");
      this.#reserveBytes(declaredBytes);
      const path = join(this.#directory, randomUUID());
      return await Download.start(path, response, headers, (count) => this.#reserveBytes(declaredBytes ? 0 : count));
    } catch (error) {
      response.destroy();
      throw error;
    }
  }

  #reserveBytes(byteCount: number): void {
    this.#availableBytes = (this.#availableBytes ?? 0) - byteCount;
    if (byteCount > 0 && this.#availableBytes < 0) throw new Error("The download cache is full.");
  }

  async #followRedirects({
    url,
    token,
    sendRequest,
  }: DownloadRequest): Promise<{ response: IncomingMessage; headers: OutgoingHttpHeaders }> {
    const headers: OutgoingHttpHeaders = {};
    let currentUrl = url;
    for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
      const authorization = token && currentUrl.origin === url.origin ? ["Authorization", `Bearer ${token}`] : [];
      const requestHeaders = ["User-Agent", `proctor/${VERSION}`, ...authorization];
      const response = await sendRequest(currentUrl, requestHeaders, this.#disposal.signal);
      Object.assign(headers, pickHeaders(response, REDIRECT_HEADERS));
      const { location } = response.headers;
      if (!location || !REDIRECT_STATUSES.includes(response.statusCode ?? 0))
        return { response, headers: { ...headers, ...pickHeaders(response, BODY_HEADERS) } };
      response.destroy();
      currentUrl = new URL(location, currentUrl);
    }
    throw new Error(`${url} redirects more than ${MAX_REDIRECTS} times.`);
  }
}

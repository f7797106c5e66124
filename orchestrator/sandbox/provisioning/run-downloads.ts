import type { Host } from "../../platform/host.ts";
import type { Backend, SandboxSpec } from "../backend.ts";
import type { DownloadCache } from "../network/downloads/download-cache.ts";
import type { DownloadProxy } from "../network/downloads/download-proxy.ts";
import type { Sandbox } from "../sandbox.ts";
import type { SandboxRequest } from "./request.ts";

/** Connects a run's sandboxes to its download cache, which is loaded on first use. */
export class RunDownloads implements AsyncDisposable {
  readonly #backend: Backend;
  readonly #host: Host;
  #cache?: DownloadCache;
  #hasReportedFailure = false;

  constructor(backend: Backend, host: Host) {
    this.#backend = backend;
    this.#host = host;
  }

  /** Returns `undefined` for a sandbox without `cachedDownloads`, or whose connections do not pass through Proctor. */
  async createProxy({ cachedDownloads }: SandboxRequest, { network }: SandboxSpec): Promise<DownloadProxy | undefined> {
    if (!cachedDownloads || network !== "public" || this.#backend.cluster) return undefined;
    const { DownloadCache } = await import("../network/downloads/download-cache.ts");
    const { DownloadProxy } = await import("../network/downloads/download-proxy.ts");
    this.#cache ??= new DownloadCache(this.#host);
    return new DownloadProxy(this.#cache, cachedDownloads, this.#host.env);
  }

  /** A sandbox that cannot trust `proxy` downloads directly. */
  async activateProxy(proxy: DownloadProxy, sandbox: Sandbox): Promise<void> {
    if ((await proxy.installCertificate(sandbox)) || this.#hasReportedFailure) return;
    this.#hasReportedFailure = true;
    this.#host.notify(
      "Downloads are not cached: the image must set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to files that its user can write.",
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#cache?.[Symbol.asyncDispose]();
  }
}

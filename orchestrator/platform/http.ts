import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { InputError } from "./errors.ts";
import type { Host } from "./host.ts";
import { type ProxySettings, parseProxyAddress, readProxySettings } from "./proxy.ts";

/** Shorter than the 5 s after which common servers close an idle keep-alive connection. */
const IDLE_TIMEOUT_MS = 4000;
/** Node.js would otherwise give a proxy only `IDLE_TIMEOUT_MS` to open a tunnel. */
const TUNNEL_TIMEOUT_MS = 30_000;
const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "::1"];
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 20;

export interface HttpRequest {
  method: "GET" | "POST";
  headers: Record<string, string>;
  body?: string;
  /** The only deadline of the request and of its response's body. */
  signal: AbortSignal;
}

/**
 * Keeps connections open, and honours the proxy variables except for loopback. It is built on `node:http`, because
 * loading undici, which `fetch` does too, adds about 80 ms and 25 MB to a command.
 */
export class HttpClient {
  readonly #proxySettings: ProxySettings;
  readonly #agentsByOrigin = new Map<string, http.Agent>();

  constructor(env: Host["env"]) {
    this.#proxySettings = readProxySettings(env);
  }

  /** Resolves when the response's headers arrive, whatever its status. It follows no redirect. */
  sendRequest(url: URL, { body, ...options }: HttpRequest): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const { Agent, request } = url.protocol === "https:" ? https : http;
      const agent = this.#agentsByOrigin.getOrInsertComputed(
        url.origin,
        () => new Agent({ keepAlive: true, timeout: IDLE_TIMEOUT_MS, proxyEnv: this.#selectProxy(url) }),
      );
      request(url, { ...options, agent, timeout: TUNNEL_TIMEOUT_MS }, resolve)
        .on("error", reject)
        .end(body);
    });
  }

  /** Sends a GET and follows its redirects. The `authorization` header never leaves the origin of `url`. */
  async getResource(url: URL, headers: HttpRequest["headers"], signal: AbortSignal): Promise<IncomingMessage> {
    const { authorization, ...publicHeaders } = headers;
    let currentUrl = url;
    for (let redirectCount = 0; redirectCount <= MAX_REDIRECTS; redirectCount++) {
      const sentHeaders = currentUrl.origin === url.origin ? headers : publicHeaders;
      const response = await this.sendRequest(currentUrl, { method: "GET", headers: sentHeaders, signal });
      const { location } = response.headers;
      if (!location || !REDIRECT_STATUSES.includes(response.statusCode ?? 0)) return response;
      response.destroy();
      currentUrl = new URL(location, currentUrl);
    }
    throw new Error(`the server redirected more than ${MAX_REDIRECTS} times`);
  }

  #selectProxy(url: URL): http.ProxyEnv | undefined {
    const { httpProxy, httpsProxy, isExempt } = this.#proxySettings;
    const isSecure = url.protocol === "https:";
    const address = isSecure ? httpsProxy : httpProxy;
    const host = url.hostname.replace(/^\[|\]$|\.$/g, "");
    const port = Number(url.port || (isSecure ? 443 : 80));
    if (!address || LOOPBACK_HOSTS.includes(host) || isExempt(host, port)) return undefined;
    const proxyUrl = parseProxyAddress(address);
    if (!proxyUrl) {
      throw new InputError(
        `The proxy for ${url.origin} is not an http:// or https:// address. Correct HTTP_PROXY and HTTPS_PROXY, or add ${host} to NO_PROXY`,
      );
    }
    return { http_proxy: proxyUrl.href, https_proxy: proxyUrl.href };
  }
}

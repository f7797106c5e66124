import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { Socket } from "node:net";
import { urlToHttpOptions } from "node:url";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { parseProxyAddress, readProxySettings } from "../../platform/proxy.ts";

/** An IPv6 `host` has no brackets. */
export interface ConnectionTarget {
  host: string;
  port: number;
}

export function formatAuthority({ host, port }: ConnectionTarget): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** The HTTP proxy through which the host reaches the internet. Its credentials never enter a sandbox. */
export class UpstreamProxy {
  readonly #url: URL;

  /** Throws `InputError` if `address` is not an HTTP or HTTPS URL. */
  constructor(address: string) {
    const url = parseProxyAddress(address);
    if (!url) {
      throw new InputError(
        "--network public can use only an http:// or https:// proxy. Correct HTTP_PROXY and HTTPS_PROXY, or pass --network open.",
      );
    }
    this.#url = url;
  }

  /** `headers` alternates names and values. */
  createRequest(method: string, path: string, headers: string[], signal: AbortSignal): http.ClientRequest {
    const { protocol, hostname, port, auth } = urlToHttpOptions(this.#url);
    const authorizationHeader = auth ? ["Proxy-Authorization", `Basic ${Buffer.from(auth).toString("base64")}`] : [];
    const options = {
      hostname,
      port,
      method,
      path,
      headers: [...headers, ...authorizationHeader],
      agent: false,
      signal,
    };
    return (protocol === "https:" ? https : http).request(options);
  }

  /** Returns a CONNECT tunnel to `target`, or the HTTP status if the proxy rejects it. */
  async openTunnel(target: ConnectionTarget, signal: AbortSignal): Promise<Socket | number> {
    const authority = formatAuthority(target);
    const request = this.createRequest("CONNECT", authority, ["Host", authority], signal).end();
    const [{ statusCode }, socket, head] = (await once(request, "connect")) as [http.IncomingMessage, Socket, Buffer];
    socket.on("error", () => {});
    if (statusCode !== 200) {
      socket.destroy();
      return statusCode ?? 502;
    }
    socket.unshift(head);
    return socket;
  }
}

/**
 * Returns a function that selects a target's proxy from HTTP_PROXY, HTTPS_PROXY and NO_PROXY, or `undefined` if no
 * proxy is set. Throws `InputError`.
 */
export function createProxySelector(
  env: Host["env"],
): ((target: ConnectionTarget) => UpstreamProxy | undefined) | undefined {
  const { httpProxy, httpsProxy, isExempt } = readProxySettings(env);
  if (!httpsProxy) return undefined;
  const plain = httpProxy ? new UpstreamProxy(httpProxy) : undefined;
  const secure = new UpstreamProxy(httpsProxy);
  return ({ host, port }) => {
    if (isExempt(host, port)) return undefined;
    return port === 80 ? plain : secure;
  };
}

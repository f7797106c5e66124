import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import type { Host } from "../../../platform/host.ts";
import { quote } from "../../shell/quote.ts";
import type { ConnectionTarget } from "../upstream-proxy.ts";
import type { DownloadCache, RequestSender } from "./download-cache.ts";

const DAY_MS = 24 * 3_600_000;
/** A request with one of these headers expects a response of its own. */
const UNCACHEABLE_HEADERS = ["authorization", "cookie", "range"];
/** The Debian directory keeps the certificate when apt regenerates the system's bundle. */
const TRUST_SCRIPT = `[[ -f $SSL_CERT_FILE && -f $REQUESTS_CA_BUNDLE ]] &&
  printf '\\n%s\\n' "$certificate" | tee -a /etc/ssl/certs/ca-certificates.crt "$SSL_CERT_FILE" "$REQUESTS_CA_BUNDLE" \\
    /usr/local/share/ca-certificates/proctor-downloads.crt >/dev/null`;

/** Selects the downloads of a sandbox that go through the run's cache. Patterns are regular expressions. */
export interface DownloadRules {
  hosts: string[];
  /** Matches the URL's path. */
  pathPattern: string;
  /** The host's `variable` is sent as a bearer token for a URL that matches `urlPattern`. It never enters a sandbox. */
  tokens: { urlPattern: string; variable: string }[];
}

/** Returns a self-signed certificate that is valid for `hosts` and cannot sign another. */
async function createCertificate(hosts: string[]): Promise<{ key: string; cert: string }> {
  const { generate } = await import("selfsigned");
  const { private: key, cert } = await generate([{ name: "commonName", value: "Proctor download cache" }], {
    keyType: "ec",
    algorithm: "sha256",
    // A remote engine's clock may be behind.
    notBeforeDate: new Date(Date.now() - DAY_MS),
    extensions: [
      { name: "basicConstraints", cA: false },
      { name: "subjectAltName", altNames: hosts.map((value) => ({ type: 2, value })) },
    ],
  });
  return { key, cert };
}

/** Terminates one sandbox's connections to the hosts of `rules`, and serves matching requests from the cache. */
export class DownloadProxy {
  readonly #cache: DownloadCache;
  readonly #rules: DownloadRules;
  readonly #env: Host["env"];
  #secureContext?: SecureContext;

  constructor(cache: DownloadCache, rules: DownloadRules, env: Host["env"]) {
    this.#cache = cache;
    this.#rules = rules;
    this.#env = env;
  }

  /**
   * Adds a new certificate to the sandbox's trust stores, and returns whether that succeeded. Until then nothing is
   * intercepted. The image must set SSL_CERT_FILE and REQUESTS_CA_BUNDLE, or Python would use bundles of its own.
   */
  async installCertificate(sandbox: { runClean(command: string): Promise<{ exitCode: number }> }): Promise<boolean> {
    const keyPair = await createCertificate(this.#rules.hosts);
    const { exitCode } = await sandbox.runClean(`certificate=${quote(keyPair.cert)}; ${TRUST_SCRIPT}`);
    if (exitCode === 0) this.#secureContext = createSecureContext(keyPair);
    return exitCode === 0;
  }

  isIntercepted({ host, port }: ConnectionTarget): boolean {
    return this.#secureContext !== undefined && (port === 80 || port === 443) && this.#rules.hosts.includes(host);
  }

  /** Returns the plaintext stream of a connection to an intercepted `target`, and the origin of its requests. */
  acceptConnection(channel: Duplex, { host, port }: ConnectionTarget): { connection: Duplex; origin: string } {
    if (port === 80) return { connection: channel, origin: `http://${host}` };
    const options = { isServer: true, secureContext: this.#secureContext, ALPNProtocols: ["http/1.1"] };
    return { connection: new TLSSocket(channel, options), origin: `https://${host}` };
  }

  /** Returns `false`, without writing to `response`, for a request that must be forwarded. */
  async serveRequest(
    url: URL,
    { request, response, signal }: { request: IncomingMessage; response: ServerResponse; signal: AbortSignal },
    sendRequest: RequestSender,
  ): Promise<boolean> {
    const { method, headers } = request;
    if ((method !== "GET" && method !== "HEAD") || UNCACHEABLE_HEADERS.some((name) => name in headers)) return false;
    if (!new RegExp(this.#rules.pathPattern).test(url.pathname)) return false;
    const tokenRule = this.#rules.tokens.find(({ urlPattern }) => new RegExp(urlPattern).test(url.href));
    const download = await this.#cache.getDownload({
      url,
      token: tokenRule && this.#env[tokenRule.variable],
      sendRequest,
    });
    if (!download) return false;
    response.writeHead(200, download.headers);
    if (method === "HEAD") response.end();
    else await pipeline(download.readBody(signal), response);
    return true;
  }
}

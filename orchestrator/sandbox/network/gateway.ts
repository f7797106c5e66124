import { once } from "node:events";
import http from "node:http";
import { isIP, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { connect as connectTls } from "node:tls";
import PQueue from "p-queue";
import { getErrorCode, getErrorMessage } from "../../platform/errors.ts";
import type { RelayHandler } from "./channels.ts";
import type { DownloadProxy } from "./downloads/download-proxy.ts";
import { HostPolicy } from "./host-policy.ts";
import { ForbiddenAddressError, type OutboundConnector } from "./outbound.ts";
import { createServerNameFilter } from "./server-name.ts";
import { type ConnectionTarget, formatAuthority, UpstreamProxy } from "./upstream-proxy.ts";

const DNS_STATUS = { found: 0, failed: 2, unknown: 3 };
/** DNS lookups share the libuv thread pool with the rest of Proctor, so each sandbox's concurrency is limited. */
const MAX_CONCURRENT_LOOKUPS = 2;
/** HTTP requests can be pipelined without limit, and each uses a socket. */
const MAX_REQUESTS = 512;
/** Limits TLS handshakes, and the download cache's requests, which outlive their clients. */
const IDLE_TIMEOUT_MS = 120_000;
const HOP_BY_HOP_HEADER_PATTERN = /^(connection|proxy-.*|keep-alive|te|upgrade|expect)$/i;

interface OutgoingRequest {
  method: string;
  path: string;
  /** Alternating names and values, without `Host`. */
  headers: string[];
  body?: http.IncomingMessage;
  signal: AbortSignal;
}

function parseTarget(url: URL): ConnectionTarget {
  return {
    host: url.hostname.replace(/^\[|\]$/g, ""),
    port: Number(url.port || (url.protocol === "https:" ? 443 : 80)),
  };
}

function omitHeaders(namePattern: RegExp, headers: string[]): string[] {
  return headers.filter((_, index) => !namePattern.test(headers[index - (index % 2)] ?? ""));
}

function toErrorResponse(error: unknown): { status: number; body: string } {
  return {
    status: error instanceof ForbiddenAddressError ? 403 : 502,
    body: `${getErrorMessage(error) || getErrorCode(error)}\n`,
  };
}

function createCloseSignal(stream: Duplex | http.ServerResponse): AbortSignal {
  const closed = new AbortController();
  stream.once("close", () => closed.abort());
  return closed.signal;
}

/** Resolves after the handshake: a write before it can make Node.js close a TLS socket that wraps another socket. */
async function startTls(
  socket: Socket | UpstreamProxy,
  target: ConnectionTarget,
  signal: AbortSignal,
): Promise<Socket> {
  if (socket instanceof UpstreamProxy) throw new Error(`The host's proxy refuses ${formatAuthority(target)}.`);
  const secureSocket = connectTls({ socket, host: target.host, servername: isIP(target.host) ? "" : target.host });
  try {
    await once(secureSocket, "secureConnect", {
      signal: AbortSignal.any([signal, AbortSignal.timeout(IDLE_TIMEOUT_MS)]),
    });
    return secureSocket;
  } catch (error) {
    secureSocket.destroy();
    throw error;
  }
}

/** Serves one sandbox's intercepted connections, DNS lookups and HTTP proxy. It does not listen on a host port. */
export class Gateway implements RelayHandler {
  readonly #outbound: OutboundConnector;
  readonly #lookups = new PQueue({ concurrency: MAX_CONCURRENT_LOOKUPS });
  readonly #server = http.createServer({ requestTimeout: 0, keepAliveTimeout: 0, requireHostHeader: false });
  readonly #downloadProxy?: DownloadProxy;
  /** The origin of the requests on each connection that is served here instead of tunneled. */
  readonly #origins = new WeakMap<Duplex, string>();
  /** The hosts that each open connection has been used for. */
  readonly #connectionHosts = new Map<Duplex, Set<string>>();
  #policy: HostPolicy;
  #activeRequestCount = 0;

  constructor(outbound: OutboundConnector, allowedHosts: string[], downloadProxy?: DownloadProxy) {
    this.#policy = new HostPolicy(allowedHosts);
    this.#outbound = outbound;
    this.#downloadProxy = downloadProxy;
    this.#server.on("request", (request, response) => {
      this.#forwardRequest(request, response).catch((error) => {
        const { status, body } = toErrorResponse(error);
        if (response.headersSent) response.destroy();
        else response.writeHead(status, { Connection: "close" }).end(body);
      });
    });
    this.#server.on("connect", (request, channel, head) => {
      channel.unshift(head);
      this.#openTunnel(channel, request.url ?? "", "HTTP/1.1 200 OK\r\n\r\n").catch((error) => {
        const { status, body } = toErrorResponse(error);
        channel.resume().end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${body}`);
      });
    });
  }

  handleConnection(channel: Duplex, target: string): void {
    if (target) this.#openTunnel(channel, target, "").catch(() => channel.destroy());
    else this.#server.emit("connection", channel);
  }

  setAllowedHosts(entries: string[]): void {
    this.#policy = new HostPolicy(entries);
    for (const [connection, hosts] of this.#connectionHosts)
      if (!hosts.values().every((host) => this.#policy.allowsHost(host))) connection.destroy();
  }

  async lookUpName(name: string): Promise<number> {
    // A query would carry data to the name's DNS server.
    if (!this.#policy.allowsHost(name)) return DNS_STATUS.unknown;
    try {
      await this.#lookups.add(() => this.#outbound.resolveHost(name));
      return DNS_STATUS.found;
    } catch (error) {
      return getErrorCode(error) === "EAI_AGAIN" ? DNS_STATUS.failed : DNS_STATUS.unknown;
    }
  }

  /** Throws `ForbiddenAddressError` unless the policy allows `host`. */
  #admitHost(connection: Duplex, host: string): void {
    if (!this.#policy.allowsHost(host))
      throw new ForbiddenAddressError(`${JSON.stringify(host)} is not among the task's allowed hosts.`);
    if (connection.destroyed) return;
    const hosts = this.#connectionHosts.getOrInsertComputed(connection, () => {
      connection.once("close", () => this.#connectionHosts.delete(connection));
      return new Set();
    });
    hosts.add(host);
  }

  async #openTarget(target: ConnectionTarget, signal: AbortSignal): Promise<Socket | UpstreamProxy> {
    const addresses = await this.#lookups.add(() => this.#outbound.resolveHost(target.host), { signal });
    return this.#outbound.openConnection(target, addresses, signal);
  }

  async #openTunnel(channel: Duplex, authority: string, successResponse: string): Promise<void> {
    const target = parseTarget(new URL(`http://${authority}`));
    this.#admitHost(channel, target.host);
    const isRestrictedByName = !this.#policy.isUnrestricted && !isIP(target.host);
    const downloadProxy = this.#downloadProxy?.isIntercepted(target) ? this.#downloadProxy : undefined;
    // Forwarding each request replaces its Host header, which could select another site at the same address.
    if (downloadProxy || (isRestrictedByName && target.port === 80)) {
      if (successResponse) channel.write(successResponse);
      const plainConnection = { connection: channel, origin: `http://${target.host}` };
      const { connection, origin } = downloadProxy?.acceptConnection(channel, target) ?? plainConnection;
      this.#origins.set(connection, origin);
      this.#server.emit("connection", connection);
      return;
    }
    const connecting = new AbortController();
    const abortConnection = (): void => connecting.abort();
    channel.once("close", abortConnection);
    const socket = await this.#openTarget(target, connecting.signal);
    if (socket instanceof UpstreamProxy) throw new Error(`The host's proxy refuses ${formatAuthority(target)}.`);
    // Once connected, data from the sandbox must still be flushed after the sandbox closes its side.
    channel.off("close", abortConnection);
    if (successResponse) channel.write(successResponse);
    const filter = isRestrictedByName && createServerNameFilter((name) => this.#admitHost(channel, name));
    (filter ? channel.pipe(filter.on("error", () => channel.destroy())) : channel).pipe(socket).pipe(channel);
    socket.once("close", () => (socket.readableEnded ? channel.resume() : channel.destroy()));
    channel.once("close", () => (channel.readableEnded && socket.readableEnded) || socket.destroy());
    if (channel.destroyed) socket.destroy();
  }

  async #forwardRequest(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const signal = createCloseSignal(response);
    this.#activeRequestCount++;
    response.once("close", () => this.#activeRequestCount--);
    if (this.#activeRequestCount > MAX_REQUESTS) throw new Error("The sandbox has too many concurrent requests.");
    const { method = "GET", url: requestTarget = "", rawHeaders } = request;
    const origin = requestTarget.startsWith("/") ? this.#origins.get(request.socket) : undefined;
    const path = origin ? ["", requestTarget] : /^http:\/\/[^/?\\]*([/?].*)?$/i.exec(requestTarget);
    if (!path) throw new Error("This proxy takes http:// addresses, and CONNECT for all else.");
    const url = new URL((origin ?? "") + requestTarget);
    this.#admitHost(request.socket, parseTarget(url).host);
    if (this.#downloadProxy?.isIntercepted(parseTarget(url))) {
      const isServed = await this.#downloadProxy.serveRequest(
        url,
        { request, response, signal },
        (url, headers, signal) =>
          this.#sendRequest(url, { method: "GET", path: url.pathname + url.search, headers, signal }),
      );
      if (isServed) return;
    }
    const upstreamResponse = await this.#sendRequest(url, {
      method,
      path: (path[1] ?? "").replace(/^\/?/, "/"),
      headers: omitHeaders(/^host$/i, omitHeaders(HOP_BY_HOP_HEADER_PATTERN, rawHeaders)),
      body: request,
      signal,
    });
    response.writeHead(
      upstreamResponse.statusCode ?? 502,
      omitHeaders(HOP_BY_HOP_HEADER_PATTERN, upstreamResponse.rawHeaders),
    );
    pipeline(upstreamResponse, response, () => undefined);
  }

  /** Resolves when the response's headers arrive. The connection is closed with the response. */
  async #sendRequest(
    url: URL,
    { method, path, headers, body, signal }: OutgoingRequest,
  ): Promise<http.IncomingMessage> {
    const target = parseTarget(url);
    const connection = await this.#openTarget(target, signal);
    const upstream = url.protocol === "https:" ? await startTls(connection, target, signal) : connection;
    const allHeaders = ["Host", url.host, ...headers];
    const outgoing =
      upstream instanceof UpstreamProxy
        ? upstream.createRequest(method, url.origin + path, allHeaders, signal)
        : http.request({ method, path, headers: allHeaders, createConnection: () => upstream, signal });
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
      if (body) body.pipe(outgoing);
      else outgoing.setTimeout(IDLE_TIMEOUT_MS, () => outgoing.destroy(new Error(`${url.host} timed out.`))).end();
    });
    return response.once("close", () => outgoing.destroy());
  }
}

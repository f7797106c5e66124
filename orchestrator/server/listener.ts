import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { getErrorMessage, InputError } from "../platform/errors.ts";
import type { TokenValidator } from "./token.ts";

const LOOPBACK_HOST_PATTERN = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;
const SECURITY_HEADERS = {
  "cache-control": "no-store",
  "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

/** A request that passed the Host, Origin and token checks. */
export interface AuthorizedRequest {
  query: URLSearchParams;
  token: string;
}

export interface HttpResponse {
  /** Default: 200. */
  status?: number;
  type: string;
  body: string | Buffer;
  headers?: Record<string, string>;
}

interface Endpoint {
  /** The exact request path. */
  path: string;
  isTokenValid: TokenValidator;
}

/** Handles GET requests. A thrown error is returned as text, with status 422 for an `InputError` and 500 otherwise. */
export interface Route extends Endpoint {
  handleRequest(authorizedRequest: AuthorizedRequest): HttpResponse | Promise<HttpResponse>;
}

export interface WebSocketEndpoint extends Endpoint {
  maxMessageBytes: number;
  /** Returns a connection handler, or an HTTP status to reject the connection. A connection is closed on error. */
  acceptConnection(authorizedRequest: AuthorizedRequest): ((client: WebSocket) => void) | number;
}

function createTextResponse(status: number, text = STATUS_CODES[status] ?? ""): HttpResponse {
  return { status, type: "text/plain; charset=utf-8", body: `${text}\n` };
}

/** Returns the matching endpoint if the request is authorized, or the HTTP error status. */
function authorizeRequest<T extends Endpoint>(
  { url = "", headers }: IncomingMessage,
  endpoints: T[],
): [T, AuthorizedRequest] | number {
  // A web page can also reach loopback, directly or through DNS rebinding.
  const { host = "", origin, authorization } = headers;
  if (!LOOPBACK_HOST_PATTERN.test(host) || (origin !== undefined && origin !== `http://${host}`)) return 403;
  const [path = ""] = url.split("?", 1);
  const endpoint = endpoints.find((candidate) => candidate.path === path);
  if (!endpoint) return 404;
  const query = new URLSearchParams(url.slice(path.length));
  const token = query.get("token") ?? authorization?.replace(/^Bearer /i, "") ?? "";
  return endpoint.isTokenValid(token) ? [endpoint, { query, token }] : 401;
}

/** Serves HTTP routes and WebSocket endpoints on one loopback port, each with its own token validator. */
export class Listener implements Disposable {
  readonly #routes: Route[] = [];
  readonly #sockets: (WebSocketEndpoint & { server: WebSocketServer })[] = [];
  readonly #http = createServer(async (request, response) =>
    this.#sendResponse(await this.#routeRequest(request), response),
  );

  /** Port 0 selects a free port. Throws `InputError` if the port cannot be bound. */
  static async openPort(port: number): Promise<Listener> {
    const listener = new Listener();
    try {
      await once(listener.#http.listen(port, "127.0.0.1"), "listening");
      return listener;
    } catch (error) {
      const hint = "Choose another, or 0 for any free one.";
      throw new InputError(`Cannot serve on port ${port}: ${getErrorMessage(error)}. ${hint}`, { cause: error });
    }
  }

  private constructor() {
    this.#http.on("upgrade", (request, socket, head) => {
      socket.on("error", () => socket.destroy());
      const rejectionStatus = this.#upgradeConnection(request, socket, head);
      if (rejectionStatus)
        socket.end(`HTTP/1.1 ${rejectionStatus} ${STATUS_CODES[rejectionStatus]}\r\nConnection: close\r\n\r\n`);
    });
  }

  formatUrl(scheme: "http" | "ws", path: string, token: string): string {
    const { port } = this.#http.address() as AddressInfo;
    return `${scheme}://127.0.0.1:${port}${path}?token=${encodeURIComponent(token)}`;
  }

  addRoutes(routes: Route[]): void {
    this.#routes.push(...routes);
  }

  addSocket(socket: WebSocketEndpoint): void {
    const server = new WebSocketServer({ noServer: true, maxPayload: socket.maxMessageBytes });
    this.#sockets.push({ ...socket, server });
  }

  /** Terminates all connections. An endpoint that needs a graceful close must perform it first. */
  [Symbol.dispose](): void {
    this.#http.close();
    this.#http.closeAllConnections();
    for (const { server } of this.#sockets) for (const client of server.clients) client.terminate();
  }

  async #routeRequest(request: IncomingMessage): Promise<HttpResponse> {
    const authorizationResult = authorizeRequest(request, this.#routes);
    if (authorizationResult === 404 && authorizeRequest(request, this.#sockets) !== 404)
      return createTextResponse(426, "Connect with a WebSocket client.");
    if (authorizationResult === 401)
      return createTextResponse(401, "Open the address that Proctor printed, with its token.");
    if (typeof authorizationResult === "number") return createTextResponse(authorizationResult);
    if (request.method !== "GET" && request.method !== "HEAD") return createTextResponse(405);
    try {
      return await authorizationResult[0].handleRequest(authorizationResult[1]);
    } catch (error) {
      return createTextResponse(error instanceof InputError ? 422 : 500, getErrorMessage(error));
    }
  }

  #sendResponse({ status = 200, type, body, headers }: HttpResponse, response: ServerResponse): void {
    response.writeHead(status, { ...SECURITY_HEADERS, "content-type": type, ...headers }).end(body);
  }

  /** Returns the HTTP status if the upgrade is rejected. */
  #upgradeConnection(request: IncomingMessage, socket: Duplex, head: Buffer): number | undefined {
    const authorizationResult = authorizeRequest(request, this.#sockets);
    if (typeof authorizationResult === "number") return authorizationResult;
    const [endpoint, authorizedRequest] = authorizationResult;
    const handleClient = endpoint.acceptConnection(authorizedRequest);
    if (typeof handleClient === "number") return handleClient;
    endpoint.server.handleUpgrade(request, socket, head, (client) =>
      handleClient(client.on("error", () => client.terminate())),
    );
    return undefined;
  }
}

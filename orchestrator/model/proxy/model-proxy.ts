import { randomBytes } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { zstdDecompressSync } from "node:zlib";
import { ContextOverflowError, getErrorMessage, ProctorError } from "../../platform/errors.ts";
import type { Model, ModelReply } from "../model.ts";
import { EVENT_STREAM_TYPE } from "../providers/fetch.ts";
import { API_PATHS, InterruptedStreamError, type ProxiedApi, type ProxiedRequest } from "./proxied-request.ts";
import {
  allowsToolCalls,
  findForbiddenFeature,
  listToolResults,
  serializeIdentity,
  type ToolResult,
} from "./request-body.ts";
import { readRequestBody } from "./request-reader.ts";

/** Some clients retry without end, and each cut stream may be billed. */
const MAX_CONSECUTIVE_FAILURES = 20;
const FEATURE_HEADER_PATTERN = /^(anthropic-(beta|version)|openai-beta|x-codex-beta-features|x-openai-internal-.*)$/;
/** After these statuses a client may succeed with a shorter or a simpler request. */
const CORRECTABLE_STATUSES = [400, 413, 422];

export interface RequestSummary {
  toolResults: ToolResult[];
  /** The client has offered tools before and offers none now, as for a title or a summary. */
  isAuxiliary: boolean;
}

/** Follows one client's conversation. */
export interface ProxyListener {
  /** Gets each new request. Returning `false` leaves the request unsent and unanswered. */
  admitRequest(request: RequestSummary): boolean;
  /** Gets a journaled reply before the client does. Returning `false` withholds its end. */
  admitReply(reply: ModelReply, request: RequestSummary): boolean;
  /** A request has failed in a way that the client cannot correct. It stays unanswered. */
  onFatalError(error: unknown): void;
}

export interface ProxyOptions {
  api: ProxiedApi;
  /** The attempt's model, which applies the journal, the rate limits, the retries and the cost limits. */
  model: Pick<Model, "generate">;
  hasNetwork: boolean;
  volatilePatterns: RegExp[];
  listener: ProxyListener;
  signal: AbortSignal;
}

/** The body is valid in every API. */
function sendError(response: ServerResponse, status: number, message: string, code?: string): void {
  const body = { type: "error", error: { type: "invalid_request_error", code, message } };
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** Serves one model API to one trial, on the connections that it is given. It listens on no port. */
export class ModelProxy {
  /** The only API key that the proxy accepts. */
  readonly token = `proctor-${randomBytes(24).toString("hex")}`;
  /** The latest failure, until a request that the client sent after it succeeds. */
  unresolvedFailure?: unknown;
  /** When the latest request to the model ended, or else when the proxy was created. */
  lastResponseTime = performance.now();
  readonly #options: ProxyOptions;
  readonly #server = createServer({ keepAliveTimeout: 0, requestTimeout: 0 });
  readonly #inFlightRequests = new Set<Promise<void>>();
  #failureCount = 0;
  #consecutiveFailureCount = 0;
  #hasOfferedTools = false;

  constructor(options: ProxyOptions) {
    this.#options = options;
    this.#server.on("request", (request, response) => {
      this.#handleRequest(request, response).catch((error) => options.listener.onFatalError(error));
    });
  }

  get hasRequestsInFlight(): boolean {
    return this.#inFlightRequests.size > 0;
  }

  serveConnection(connection: Duplex): void {
    this.#server.emit("connection", connection);
  }

  /** A request that was sent is billed even if its client is gone, so its reply is awaited and journaled. */
  async waitForRequests(): Promise<void> {
    await Promise.allSettled(this.#inFlightRequests);
  }

  /** Throws `error` if too many requests in a row have failed. A client may need many attempts to shorten a request. */
  #recordFailure(error: unknown): void {
    this.unresolvedFailure = error;
    this.#failureCount++;
    if (error instanceof ContextOverflowError) return;
    if (++this.#consecutiveFailureCount >= MAX_CONSECUTIVE_FAILURES) throw error;
  }

  async #handleRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { api, hasNetwork, listener } = this.#options;
    const { method, url = "", headers } = request;
    const client = new AbortController();
    response.once("close", () => response.writableFinished || client.abort());
    if (headers["x-api-key"] !== this.token && headers.authorization !== `Bearer ${this.token}`)
      return sendError(response, 401, "The API key is not this trial's token.");
    // This status makes a client fall back from WebSocket to HTTP.
    if (headers.upgrade === "websocket") return sendError(response, 426, "WebSocket is not served. Use HTTP.");
    const path = API_PATHS[api].replace(/^(\/v1)?/, "/v1");
    if (method !== "POST" || url.split("?")[0] !== path)
      return sendError(response, 404, `Only POST ${path} is served.`);
    const content = await readRequestBody(request);
    if ("status" in content) return sendError(response, content.status, content.message);
    const { body } = content;
    const offersTools = allowsToolCalls(body);
    this.#hasOfferedTools ||= offersTools;
    const summary = { toolResults: listToolResults(api, body), isAuxiliary: this.#hasOfferedTools && !offersTools };
    if (client.signal.aborted || !listener.admitRequest(summary)) return;
    const refusal = findForbiddenFeature(body, hasNetwork);
    if (refusal) {
      this.#recordFailure(new ProctorError("agent_failed", `The agent's request was refused. ${refusal}`));
      return sendError(response, 400, refusal);
    }
    const featureHeaders = Object.entries(headers).filter(([name]) => FEATURE_HEADER_PATTERN.test(name));
    const proxied: ProxiedRequest = {
      body,
      headers: Object.fromEntries(featureHeaders.map(([name, value]) => [name, String(value)])),
      clientSignal: client.signal,
      forwardedLength: 0,
      withheldText: "",
      forwardText(lines) {
        if (!response.headersSent) response.writeHead(200, { "content-type": EVENT_STREAM_TYPE });
        response.write(lines);
        proxied.forwardedLength += lines.length;
      },
    };
    const exchange = this.#forwardRequest(proxied, summary, response);
    this.#inFlightRequests.add(exchange);
    await exchange.finally(() => {
      this.#inFlightRequests.delete(exchange);
      this.lastResponseTime = performance.now();
    });
  }

  async #forwardRequest(proxied: ProxiedRequest, summary: RequestSummary, response: ServerResponse): Promise<void> {
    const { model, volatilePatterns, listener, signal } = this.#options;
    const initialFailureCount = this.#failureCount;
    let reply: ModelReply;
    try {
      reply = await model.generate({ prompt: serializeIdentity(proxied.body, volatilePatterns), proxied }, signal);
    } catch (error) {
      return this.#reportFailure(error, proxied, response);
    }
    if (proxied.clientSignal.aborted) return;
    if (!reply.raw) throw new Error("The model's reply has no raw response, which the proxy needs.");
    this.#consecutiveFailureCount = 0;
    // A summary or a title does not show that the failed request was repeated.
    if (this.#failureCount === initialFailureCount && !summary.isAuxiliary) this.unresolvedFailure = undefined;
    if (!listener.admitReply(reply, summary)) return;
    const contentType = reply.raw.isStream ? EVENT_STREAM_TYPE : "application/json";
    if (!response.headersSent) response.writeHead(200, { "content-type": contentType });
    // The reply to a stream that was received just now has its end in `withheldText`.
    response.end(proxied.withheldText || zstdDecompressSync(Buffer.from(reply.raw.body, "base64")));
  }

  /** Passes on a failure that the client may correct, and throws any other. */
  #reportFailure(error: unknown, proxied: ProxiedRequest, response: ServerResponse): void {
    const { rejection, clientSignal, withheldText } = proxied;
    if (clientSignal.aborted && error === clientSignal.reason) return;
    const isOverflow = error instanceof ContextOverflowError;
    const code = error instanceof ProctorError ? error.code : undefined;
    const isRejected = code === "model_request_failed" && CORRECTABLE_STATUSES.includes(rejection?.status ?? 0);
    if (!isOverflow && !isRejected && !(error instanceof InterruptedStreamError)) throw error;
    this.#recordFailure(error);
    // The server's own event makes the client compact its history. After a cut stream it repeats its request.
    if (isOverflow && withheldText) {
      proxied.forwardText(`${withheldText}\n\n`);
      response.end();
    } else if (response.headersSent) response.destroy();
    else if (rejection && rejection.status >= 400)
      response.writeHead(rejection.status, { "content-type": "application/json" }).end(rejection.text);
    else sendError(response, 400, getErrorMessage(error), "context_length_exceeded");
  }
}

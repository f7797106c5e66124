import type { IncomingMessage } from "node:http";
import { MAX_RESPONSE_BYTES } from "../../input/limits.ts";
import { Deadline } from "../../platform/deadline.ts";
import type { Host } from "../../platform/host.ts";
import { HttpClient, type HttpRequest } from "../../platform/http.ts";
import type { ModelConfig } from "../config/model-entry.ts";
import { getEndpoint } from "./endpoint.ts";

export const EVENT_STREAM_TYPE = "text/event-stream";
/** Each token of a stream is a JSON event of several hundred bytes. */
const MAX_STREAM_BYTES = 4 * MAX_RESPONSE_BYTES;
/** The SDK abandons a stream at its last event. If the body ends within this time, the connection is reused. */
const DRAIN_TIMEOUT_MS = 250;
const SNIFFED_BYTES = 64;

export interface ProviderResponse {
  message: IncomingMessage;
  /** A stream if and only if the server sends an event stream. */
  body: Buffer<ArrayBuffer> | ReadableStream<Buffer>;
}

/** Servers mislabel both JSON and event streams, so `firstChunk` takes precedence over the content type. */
function isEventStream({ statusCode, headers }: IncomingMessage, firstChunk: Buffer): boolean {
  const start = firstChunk.toString("utf8", 0, SNIFFED_BYTES).trimStart();
  if (statusCode !== 200 || /^[{[<]/.test(start)) return false;
  return /^(data|event):/.test(start) || Boolean(headers["content-type"]?.includes(EVENT_STREAM_TYPE));
}

function drainMessage(message: IncomingMessage): void {
  if (!message.complete) setTimeout(() => message.complete || message.destroy(), DRAIN_TIMEOUT_MS).unref();
}

/** Resolves with a stream at the first chunk of an event stream, and with the whole body otherwise. */
function readBody(
  message: IncomingMessage,
  deadline: Deadline,
  explainError: (error: unknown) => unknown,
): Promise<ProviderResponse["body"]> {
  const { promise, resolve, reject } = Promise.withResolvers<ProviderResponse["body"]>();
  const chunks: Buffer[] = [];
  let controller: ReadableStreamDefaultController<Buffer> | undefined;
  let isCancelled = false;
  let size = 0;
  message.on("data", (chunk: Buffer) => {
    deadline.restart();
    if (size === 0 && isEventStream(message, chunk)) {
      const start = (streamController: typeof controller): void => {
        controller = streamController;
      };
      const cancel = (): void => {
        isCancelled = true;
        drainMessage(message);
      };
      resolve(new ReadableStream({ start, cancel }));
    }
    size += chunk.length;
    const maxBytes = controller ? MAX_STREAM_BYTES : MAX_RESPONSE_BYTES;
    if (size > maxBytes) message.destroy(new Error(`the answer is larger than the limit of ${maxBytes / 2 ** 20} MiB`));
    else if (!controller) chunks.push(chunk);
    else if (!isCancelled) controller.enqueue(chunk);
  });
  message.on("error", (error) => (controller ? controller.error(explainError(error)) : reject(explainError(error))));
  message.on("end", () => (controller ? isCancelled || controller.close() : resolve(Buffer.concat(chunks))));
  message.on("close", () => deadline[Symbol.dispose]());
  return promise;
}

/**
 * Creates a function that sends a POST with the endpoint's headers, which replace the caller's. It follows no redirect,
 * and fails after `config.timeout` seconds without a byte.
 */
export function createProviderSender(
  config: ModelConfig,
  env: Host["env"],
): (url: URL, request: Omit<HttpRequest, "method">) => Promise<ProviderResponse> {
  const client = new HttpClient(env);
  const endpoint = getEndpoint(config);
  return async (url, { body, signal, headers: requestHeaders }) => {
    const headers = { ...requestHeaders, ...endpoint.headers };
    const deadline = new Deadline(config.timeout * 1000, signal);
    const explainError = (error: unknown): unknown =>
      deadline.hasExpired ? new Error(`no reply within ${config.timeout} s`) : error;
    const message = await client
      .sendRequest(url, { method: "POST", headers, body, signal: deadline.signal })
      .catch((error) => {
        deadline[Symbol.dispose]();
        throw explainError(error);
      });
    return { message, body: await readBody(message, deadline, explainError) };
  };
}

/** Returns the response's headers that say when to retry. */
export function getRetryHeaders({ headers }: IncomingMessage): Headers {
  const names = ["retry-after", "retry-after-ms"].filter((name) => headers[name]);
  return new Headers(names.map((name): [string, string] => [name, String(headers[name])]));
}

/**
 * Creates the `fetch` of an SDK client. It sends none of the SDK's headers, which come from environment variables meant
 * for another server. A response has `EVENT_STREAM_TYPE` if and only if its body is an event stream.
 */
export function createProviderFetch(config: ModelConfig, env: Host["env"]): typeof globalThis.fetch {
  const sendRequest = createProviderSender(config, env);
  return async (url, { body: requestBody, signal } = {}) => {
    const controller = new AbortController();
    let stream: IncomingMessage | undefined;
    signal?.addEventListener("abort", () => (stream ? drainMessage(stream) : controller.abort()), { once: true });
    const request = { body: String(requestBody), headers: {}, signal: controller.signal };
    const { message, body } = await sendRequest(new URL(String(url)), request);
    const isStream = body instanceof ReadableStream;
    if (isStream) stream = message;
    const headers = getRetryHeaders(message);
    headers.set("content-type", isStream ? EVENT_STREAM_TYPE : "application/json");
    const isEmpty = !isStream && body.length === 0;
    return new Response(isEmpty ? null : body, { status: message.statusCode, headers });
  };
}

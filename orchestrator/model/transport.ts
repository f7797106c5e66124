import { isJsonObject } from "../input/schema.ts";
import { getErrorCode, getErrorMessage, HaltError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import type { ModelApi } from "./config/apis.ts";
import { createRedactor } from "./config/credentials.ts";
import type { ModelConfig } from "./config/model-entry.ts";
import { parseRetryAfterMs, type RequestFailure } from "./error-classification.ts";
import { createProviderFetch } from "./providers/fetch.ts";
import type { ModelProvider, ModelResponse, ProviderModule, ProviderRequest } from "./providers/provider.ts";
import { RESPONSE_FORMATS } from "./providers/response-formats.ts";
import { parseResponseError } from "./providers/response-parts.ts";
import type { RawResponse } from "./proxy/proxied-request.ts";
import { createUpstream, type Upstream } from "./proxy/upstream.ts";

/** An SDK is loaded by the first request that needs it. */
const PROVIDER_LOADERS: Record<ModelApi, () => Promise<ProviderModule>> = {
  chat: () => import("./providers/openai-chat/index.ts"),
  completion: () => import("./providers/openai-completions/index.ts"),
  responses: () => import("./providers/openai-responses/index.ts"),
  anthropic: () => import("./providers/anthropic/index.ts"),
};

const UNREACHABLE_ERROR_CODES = [
  "ECONNREFUSED",
  "ENOTFOUND",
  "EAI_AGAIN",
  "EHOSTUNREACH",
  "ENETUNREACH",
  "ETIMEDOUT",
  "ERR_PROXY_TUNNEL",
];
const MAX_MESSAGE_LENGTH = 4000;

/** Sends one request once. No credential is in anything that it returns. Throws only on abort, or `HaltError`. */
export type Transport = (request: ProviderRequest, signal: AbortSignal) => Promise<ModelResponse | RequestFailure>;

/** The fields that both SDKs' `APIError` have. An error event of a stream has no `status`. */
interface SdkError extends Error {
  status?: number;
  headers?: Headers;
  error?: unknown;
  param?: string | null;
}

function getRootCause(error: unknown): unknown {
  return error instanceof Error && error.cause ? getRootCause(error.cause) : error;
}

function toRequestFailure(error: unknown): RequestFailure {
  const { status, headers, error: body, param: parameter, message } = error as SdkError;
  if (status) {
    const text = body && typeof body === "object" ? JSON.stringify(body) : message;
    return { status, text, parameter, retryAfterMs: parseRetryAfterMs(headers) };
  }
  const eventError = parseResponseError(isJsonObject(body) ? (body.error ?? body) : body);
  if (eventError) return { status: 200, code: eventError.code, text: eventError.message, parameter };
  const cause = getRootCause(error);
  return {
    text: getErrorMessage(cause) || String(getErrorCode(cause)),
    unreachable: UNREACHABLE_ERROR_CODES.includes(getErrorCode(cause) ?? ""),
  };
}

export function createTransport(config: ModelConfig, env: Host["env"]): Transport {
  const { redactError, redactReply } = createRedactor(config);
  const redactFailure = (failure: RequestFailure): RequestFailure => ({
    ...failure,
    code: failure.code && redactError(failure.code),
    text: redactError(failure.text).slice(0, MAX_MESSAGE_LENGTH),
  });
  let providerPromise: Promise<ModelProvider> | undefined;
  let upstream: Upstream | undefined;
  const loadProvider = (): Promise<ModelProvider> =>
    (providerPromise ??= PROVIDER_LOADERS[config.api]().then(({ createProvider }) =>
      createProvider(config, createProviderFetch(config, env)),
    ));
  return async (request, signal) => {
    const { proxied } = request.request;
    const provider = proxied ? undefined : await loadProvider();
    proxied?.clientSignal.throwIfAborted();
    let body: unknown;
    let raw: RawResponse | undefined;
    try {
      signal.throwIfAborted();
      if (proxied) {
        upstream ??= createUpstream(config, env, redactReply);
        ({ body, raw } = await upstream(proxied, signal));
      } else body = await provider?.sendRequest(request, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof HaltError) throw error;
      return redactFailure(toRequestFailure(error));
    }
    // A credential may span several events, so it is the assembled body that is redacted.
    const text = JSON.stringify(body) ?? '""';
    const redactedText = redactReply(text);
    const response = RESPONSE_FORMATS[config.api].parseResponse(
      redactedText === text ? body : JSON.parse(redactedText),
    );
    if (!response) return redactFailure({ status: 200, text: `not a completion: ${text}` });
    const { error, usage } = response;
    return error
      ? redactFailure({ status: 200, code: error.code, text: error.message, usage })
      : { ...response, ...(raw && { raw }) };
  };
}

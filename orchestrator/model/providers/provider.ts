import type { ModelConfig } from "../config/model-entry.ts";
import type { ReplyBlock } from "../content.ts";
import type { Feature } from "../features.ts";
import type { ModelRequest } from "../model.ts";
import type { RawResponse } from "../proxy/proxied-request.ts";
import type { TokenUsage } from "../usage.ts";

export interface ProviderRequest {
  request: ModelRequest;
  /** `model`, the sampling parameters under their chat API names, and the entry's `extra_body`. */
  parameters: Record<string, unknown> & { model: string };
  stop?: string[];
  /** Returns whether the server may be sent `feature`. Call it only if the request would contain the feature. */
  useFeature(feature: Feature): boolean;
}

/** A failure that the server reports in the body of a successful HTTP response. */
export interface ResponseError {
  /** The provider's name for it, such as `content_filter`. */
  code: string;
  message: string;
}

export interface ModelResponse {
  blocks: ReplyBlock[];
  /** The chat API's reasoning fields, which must be sent back with the message. */
  echo?: Record<string, unknown>;
  /** The output ended at a token limit. */
  truncated: boolean;
  usage?: TokenUsage;
  /** If set, `blocks` is not the model's complete output. */
  error?: ResponseError;
  /** The `system_fingerprint`, which identifies some servers. */
  fingerprint?: string;
  /** Set for a proxied request. */
  raw?: RawResponse;
}

/** Combines the events of one stream into the body that a request without streaming returns. */
export interface StreamAssembler {
  /** Takes the parsed `data` of a server-sent event. Unknown events are ignored. */
  addEvent(event: unknown): void;
  /** Returns `undefined` until the event that ends the model's output has arrived. */
  getBody(): unknown;
}

/** Reads one API's responses. It imports no SDK. */
export interface ResponseFormat {
  createAssembler(): StreamAssembler;
  /** Returns `undefined` if `body` is not a response of this API, such as a proxy's HTML page. */
  parseResponse(body: unknown): ModelResponse | undefined;
}

/** One API, on its official SDK. */
export interface ModelProvider {
  /** Sends one request once, and returns the complete response body. Throws the SDK's errors. */
  sendRequest(request: ProviderRequest, signal: AbortSignal): Promise<unknown>;
}

/** The exports of a provider directory's index.ts. */
export interface ProviderModule {
  createProvider(config: ModelConfig, fetch: typeof globalThis.fetch): ModelProvider;
}

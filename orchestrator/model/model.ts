import type { Message, ReplyBlock, ToolCall } from "./content.ts";
import type { PriceFunction } from "./cost/price.ts";
import type { ProxiedRequest, RawResponse } from "./proxy/proxied-request.ts";

export type { Message, ToolCall };

export interface ModelTool {
  name: string;
  description: string;
  /** A JSON schema. */
  parameters: Record<string, unknown>;
}

/** A conversation, or a prompt for a base model to continue. */
export type ModelRequest = ({ messages: Message[]; tools?: ModelTool[] } | { prompt: string }) & {
  stop?: string[];
  /** Sent in place of `prompt`, which then only identifies the request. The reply has `raw`. */
  proxied?: ProxiedRequest;
};

export interface ModelReply {
  /** Truncated before the first stop sequence. */
  text: string;
  toolCalls: ToolCall[];
  /** The reply was truncated at the token limit. */
  truncated: boolean;
  /** The server's error message when it could not parse the model's tool call and returned no reply. */
  unreadableCall?: string;
  /** Reasoning fields that must be sent back with this message in later requests. */
  echo?: Record<string, unknown>;
  /** The model's readable reasoning, if the server returns it apart from `text`. */
  reasoning?: string;
  /** The reply's parts in order, if the API needs them sent back with this message in later requests. */
  blocks?: ReplyBlock[];
  /** The response to a `proxied` request. */
  raw?: RawResponse;
  /** Includes cache reads and writes. `null` means unknown. */
  promptTokens: number | null;
  /** Includes `reasoningTokens`. */
  completionTokens: number | null;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  reasoningTokens?: number;
  cost: number | null;
  /** Estimated token counts, set when the server reported none or a cost limit needs them. */
  estimate?: { prompt: number; completion: number };
  /** The reply came from the reply cache, at no cost. */
  cached?: boolean;
  /** Time spent waiting on limits, on failed attempts and on backoff between them. */
  waitedMs: number;
  /** Duration of the successful attempt. */
  tookMs?: number;
}

/** The tokens and cost of an attempt that was billed and produced no reply. */
export type BilledUsage = Pick<
  ModelReply,
  "promptTokens" | "completionTokens" | "cacheReadTokens" | "cacheWriteTokens" | "reasoningTokens" | "cost"
>;

export interface Model {
  /** The name by which the user selected the model. */
  readonly name: string;
  /** The settings that affect replies. Contains no secrets. */
  readonly settings: Record<string, unknown>;
  /** Whether agents should try native tool calls. */
  readonly nativeTools: boolean;
  /** Returns the base URL and the parameters currently sent, excluding those that the server rejected. */
  getEffectiveSettings(): Record<string, unknown>;
  /** Pins the model to the effective settings with which a resumed run produced its existing scores. */
  restoreSettings?(effective: Record<string, unknown>): void;
  /** A model without a price cannot run under a cost limit. */
  getPriceFunction?(): Promise<PriceFunction | undefined>;
  /** Uses the rate limiter of `other` if that is the same model on the same server. */
  shareRateLimiter?(other: Model): void;
  /**
   * Retries transient failures. Throws `ContextOverflowError` or `ToolsUnsupportedError` if the caller should change the
   * request, `HaltError` if no request can succeed, and any other error if only this request failed. `onResponseLost`
   * is awaited after each attempt, including an aborted one, that the server may have billed although no reply arrived,
   * with `billed` if the server reported its usage. It may throw.
   */
  generate(
    request: ModelRequest,
    signal: AbortSignal,
    onResponseLost?: (billed?: BilledUsage) => Promise<void>,
  ): Promise<ModelReply>;
}

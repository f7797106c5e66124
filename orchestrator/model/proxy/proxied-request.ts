import { ProctorError } from "../../platform/errors.ts";
import type { ModelApi } from "../config/apis.ts";

export type ProxiedApi = Exclude<ModelApi, "completion">;

export const API_PATHS: Record<ProxiedApi, string> = {
  chat: "/chat/completions",
  responses: "/responses",
  anthropic: "/v1/messages",
};

/** A client's own request in the model's API, and the receiver of its response. */
export interface ProxiedRequest {
  body: Record<string, unknown>;
  /** The client's headers that select features of the API. */
  headers: Record<string, string>;
  /** Aborts when the client has disconnected. The request is then not sent, but one in flight is completed. */
  clientSignal: AbortSignal;
  /** Gets whole lines of an event stream as they arrive, up to the event that completes the reply. */
  forwardText(text: string): void;
  /** The number of characters that were forwarded. Once it is positive, only the client can retry. */
  forwardedLength: number;
  /** The lines of the latest stream that arrived and were not forwarded. */
  withheldText: string;
  /** The latest response with an error status. */
  rejection?: { status: number; text: string };
}

/** A successful response as the server sent it, without credentials. */
export interface RawResponse {
  isStream: boolean;
  /** Compressed with Zstandard, in base64. */
  body: string;
}

/** Returns the reply's token limit in a request body of any API. */
export function getBodyTokenLimit(body: Record<string, unknown>): number | undefined {
  return Number(body.max_completion_tokens ?? body.max_output_tokens ?? body.max_tokens) || undefined;
}

/** A stream failed after the client got its beginning. The client may send the request again. */
export class InterruptedStreamError extends ProctorError {
  constructor(message: string) {
    super("provider_error", message);
  }
}

import { EVENT_STREAM_TYPE } from "./fetch.ts";
import type { ResponseFormat } from "./provider.ts";

/** Disables an SDK's own timeout and retries: the provider's `fetch` and `RetryPolicy` implement them. */
export const SDK_OPTIONS = { apiKey: "unused", maxRetries: 0, timeout: 2 ** 31 - 1, logLevel: "off" } as const;

export const INCOMPLETE_MESSAGE = "the response ended before the reply was complete";

/** The part of both SDKs' `APIPromise` that is used. */
interface SdkCall extends PromiseLike<unknown> {
  asResponse(): Promise<Response>;
}

/**
 * Returns the response body of `call`, assembled from its events if the server streams. A body that is not JSON is
 * returned as text. Throws if a stream ends before the model's output does.
 */
export async function readSdkResponse(call: SdkCall, format: ResponseFormat): Promise<unknown> {
  const response = await call.asResponse();
  if (response.headers.get("content-type") !== EVENT_STREAM_TYPE) {
    const text = await response.text();
    try {
      return JSON.parse(text);
    } catch {
      if (/^\s*(\{|$)/.test(text)) throw new Error(INCOMPLETE_MESSAGE);
      return text;
    }
  }
  const assembler = format.createAssembler();
  try {
    for await (const event of (await call) as AsyncIterable<unknown>) assembler.addEvent(event);
  } catch (error) {
    // A connection that fails after the output is complete must not cause a second, billed request.
    if (assembler.getBody() === undefined) throw error;
  }
  const body = assembler.getBody();
  if (body === undefined) throw new Error(INCOMPLETE_MESSAGE);
  return body;
}

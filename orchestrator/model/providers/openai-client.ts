import OpenAI, { type APIError } from "openai";
import type { ModelConfig } from "../config/model-entry.ts";
import { getEndpoint } from "./endpoint.ts";
import { SDK_OPTIONS } from "./sdk-response.ts";

/** Preserves an error's whole body: vLLM and Gemini put their message outside the `error` key that the SDK reads. */
class FullErrorBodyClient extends OpenAI {
  protected override makeStatusError(
    status: number,
    body: object | undefined,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    const error = (body as { error?: unknown } | undefined)?.error ?? body;
    return super.makeStatusError(status, { error }, text, headers);
  }
}

export function createOpenAiClient(config: ModelConfig, fetch: typeof globalThis.fetch): OpenAI {
  const { baseUrl, query } = getEndpoint(config);
  return new FullErrorBodyClient({ ...SDK_OPTIONS, baseURL: baseUrl, defaultQuery: query, fetch });
}

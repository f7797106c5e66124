import { zstdCompressSync } from "node:zlib";
import { isJsonObject } from "../../input/schema.ts";
import type { Host } from "../../platform/host.ts";
import type { ModelConfig } from "../config/model-entry.ts";
import { getEndpoint } from "../providers/endpoint.ts";
import { createProviderSender, getRetryHeaders } from "../providers/fetch.ts";
import { RESPONSE_FORMATS } from "../providers/response-formats.ts";
import { INCOMPLETE_MESSAGE } from "../providers/sdk-response.ts";
import { API_PATHS, type ProxiedApi, type ProxiedRequest, type RawResponse } from "./proxied-request.ts";

/** Sends a request once, and returns the complete body. Its errors have the fields of an SDK's. */
export type Upstream = (request: ProxiedRequest, signal: AbortSignal) => Promise<{ body: unknown; raw: RawResponse }>;

export function parseJsonOrText(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Replaces the client's model, and each sampling parameter that the user has set, with the run's. */
function applyModelSettings(body: Record<string, unknown>, config: ModelConfig): Record<string, unknown> {
  const { api, model, temperature, top_p, seed, max_tokens, reasoning_effort: effort } = config;
  const mergeTable = (name: string, fields: object): object => ({ [name]: { ...(body[name] as object), ...fields } });
  const overrides = {
    chat: {
      seed,
      reasoning_effort: effort,
      ...(max_tokens && { max_tokens: null, max_completion_tokens: null, [config.max_tokens_field]: max_tokens }),
      // A stream reports no usage without this.
      ...(body.stream === true && mergeTable("stream_options", { include_usage: true })),
    },
    responses: { max_output_tokens: max_tokens, ...(effort && mergeTable("reasoning", { effort })) },
    anthropic: { max_tokens, ...(effort && mergeTable("output_config", { effort })) },
  }[api as ProxiedApi];
  const result = { ...body };
  for (const [name, value] of Object.entries({ ...overrides, temperature, top_p, model }))
    if (value !== undefined) result[name] = value ?? undefined;
  return { ...result, ...config.extra_body };
}

/** `redactText` removes credentials from everything that the client gets. */
export function createUpstream(config: ModelConfig, env: Host["env"], redactText: (text: string) => string): Upstream {
  const { baseUrl, query } = getEndpoint(config);
  const url = new URL(baseUrl + API_PATHS[config.api as ProxiedApi]);
  url.search = new URLSearchParams(query).toString();
  const sendRequest = createProviderSender(config, env);

  const readStream = async (
    stream: AsyncIterable<Buffer>,
    request: ProxiedRequest,
  ): Promise<{ body: unknown; text: string }> => {
    const assembler = RESPONSE_FORMATS[config.api].createAssembler();
    const decoder = new TextDecoder();
    let text = "";
    let partialLine = "";
    const addLines = (lines: string): void => {
      const redactedLines = redactText(lines);
      request.withheldText += redactedLines;
      for (const [, data = ""] of redactedLines.matchAll(/^data: ?([^\r\n]*)/gms)) {
        const event = parseJsonOrText(data);
        if (isJsonObject(event) && event.error) throw Object.assign(new Error(data), { error: event });
        assembler.addEvent(event);
      }
      text += redactedLines;
      // The client acts on the last event, so it gets that only after the reply is journaled.
      if (!redactedLines || assembler.getBody() !== undefined) return;
      request.forwardText(redactedLines);
      request.withheldText = "";
    };
    try {
      for await (const chunk of stream) {
        const pendingText = partialLine + decoder.decode(chunk, { stream: true });
        const end = pendingText.lastIndexOf("\n") + 1;
        partialLine = pendingText.slice(end);
        addLines(pendingText.slice(0, end));
      }
      addLines(partialLine);
    } catch (error) {
      if (assembler.getBody() === undefined) throw error;
    }
    const body = assembler.getBody();
    if (body === undefined) throw new Error(INCOMPLETE_MESSAGE);
    return { body, text };
  };

  return async (request, signal) => {
    request.withheldText = "";
    const requestBody = JSON.stringify(applyModelSettings(request.body, config));
    const { message, body: content } = await sendRequest(url, { body: requestBody, headers: request.headers, signal });
    const isStream = content instanceof ReadableStream;
    const parseBytes = (bytes: Buffer): { body: unknown; text: string } => {
      const text = redactText(new TextDecoder().decode(bytes));
      return { body: parseJsonOrText(text), text };
    };
    const { body, text } = isStream ? await readStream(content, request) : parseBytes(content);
    const status = message.statusCode;
    if (status !== 200)
      throw Object.assign(new Error(text), { status, headers: getRetryHeaders(message), error: body });
    return { body, raw: { isStream, body: zstdCompressSync(text).toString("base64") } };
  };
}

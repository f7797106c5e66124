import { z } from "zod";
import { isJsonObject } from "../../../input/schema.ts";
import type { ReplyBlock } from "../../content.ts";
import type { TokenUsage } from "../../usage.ts";
import type { ModelResponse, ResponseError, ResponseFormat, StreamAssembler } from "../provider.ts";
import {
  billedCostShape,
  createToolCallBlock,
  createUsage,
  optionalCountSchema,
  parseResponseError,
} from "../response-parts.ts";

const FINAL_EVENT_TYPES = ["response.completed", "response.incomplete", "response.failed"];

const partsSchema = z.array(z.looseObject({ text: z.string().optional(), refusal: z.string().optional() })).nullish();
const itemSchema = z.looseObject({
  type: z.string(),
  id: z.string().nullish(),
  content: partsSchema.catch(undefined),
  summary: partsSchema.catch(undefined),
  call_id: z.string().nullish(),
  name: z.string().nullish(),
});
const usageSchema = z.object({
  input_tokens: z.number(),
  output_tokens: z.number(),
  input_tokens_details: z
    .object({
      cached_tokens: optionalCountSchema,
      cache_write_tokens: optionalCountSchema,
      cache_write_tokens_details: z.object({ ttl_12h_tokens: optionalCountSchema }).nullish(),
    })
    .nullish(),
  output_tokens_details: z.object({ reasoning_tokens: optionalCountSchema }).nullish(),
  ...billedCostShape,
});
const bodySchema = z.object({
  output: z.array(itemSchema).nullish(),
  status: z.string().nullish(),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  usage: usageSchema.optional().catch(undefined),
  error: z.unknown().optional(),
});

function joinParts(parts: z.infer<typeof partsSchema>, separator = ""): string {
  return parts?.map(({ text, refusal }) => text ?? refusal ?? "").join(separator) ?? "";
}

function parseItem(item: z.infer<typeof itemSchema>, index: number): ReplyBlock[] {
  const { type, id, phase, content, summary, encrypted_content } = item;
  if (type === "message") return [{ type: "text", text: joinParts(content), echo: { id, phase } }];
  if (type === "function_call" || type === "custom_tool_call") {
    const call = { id: item.call_id, name: item.name, input: item.arguments ?? item.input ?? "" };
    return [{ ...createToolCallBlock(call, index), echo: { id } }];
  }
  // Only a proxied request offers the other tools that a client executes, such as `shell` and `tool_search`.
  if (type.endsWith("_call") && item.call_id) {
    const input = item.arguments ?? item.action ?? item.operation;
    return [createToolCallBlock({ id: item.call_id, name: type.slice(0, -"_call".length), input }, index)];
  }
  if (type !== "reasoning") return [];
  const text = joinParts(content) || joinParts(summary, "\n\n");
  // An id alone refers to a stored item, and nothing is stored.
  if (!encrypted_content && !content?.length) return [{ type, text }];
  const echo = {
    type,
    id,
    summary: summary ?? [],
    ...(content?.length ? { content } : {}),
    ...(encrypted_content ? { encrypted_content } : {}),
  };
  return [{ type, text, echo }];
}

function parseUsage(usage: z.infer<typeof usageSchema>): TokenUsage | undefined {
  const details = usage.input_tokens_details;
  const counts = {
    prompt: usage.input_tokens,
    cached: details?.cached_tokens,
    cacheWrite: details?.cache_write_tokens,
    cacheWriteLong: details?.cache_write_tokens_details?.ttl_12h_tokens,
    completion: usage.output_tokens,
    reasoning: usage.output_tokens_details?.reasoning_tokens,
  };
  return createUsage(counts, usage);
}

function parseResponse(body: unknown): ModelResponse | undefined {
  const { data } = bodySchema.safeParse(body);
  if (!data || !(data.output || data.error)) return undefined;
  const status = data.status ?? "completed";
  const reason = status === "incomplete" ? (data.incomplete_details?.reason ?? "max_output_tokens") : status;
  const truncated = reason === "max_output_tokens" || reason === "max_tokens";
  const statusError: ResponseError | undefined =
    truncated || status === "completed" ? undefined : { code: reason, message: `status is "${status}"` };
  return {
    blocks: data.output?.flatMap(parseItem) ?? [],
    truncated,
    usage: data.usage && parseUsage(data.usage),
    error: parseResponseError(data.error) ?? statusError,
  };
}

/** The final event repeats the whole response, so deltas are not needed. */
function createAssembler(): StreamAssembler {
  const items: unknown[] = [];
  let body: unknown;
  return {
    addEvent(event) {
      if (!isJsonObject(event)) return;
      if (event.type === "response.output_item.done") items.push(event.item);
      if (event.type === "error") body = { error: event.error ?? event };
      if (!FINAL_EVENT_TYPES.includes(String(event.type)) || !isJsonObject(event.response)) return;
      // Some servers leave the output out of the final event.
      const { output } = event.response;
      body = { ...event.response, output: Array.isArray(output) && output.length > 0 ? output : items };
    },
    getBody: () => body,
  };
}

export const RESPONSES_FORMAT: ResponseFormat = { createAssembler, parseResponse };

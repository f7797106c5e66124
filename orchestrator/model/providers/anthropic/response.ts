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

const TRUNCATION_REASONS = ["max_tokens", "model_context_window_exceeded"];
/** Stop reasons with which a classifier or the server, and not the model, ended the output. */
const FAILURE_REASONS = ["refusal", "schema_enforcement_failed"];
/** The fields of a delta that are appended to the same field of its block. */
const DELTA_FIELDS = ["text", "thinking", "signature", "partial_json"];

const blockSchema = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  thinking: z.string().optional(),
  id: z.string().nullish(),
  name: z.string().nullish(),
});
const usageSchema = z.object({
  input_tokens: z.number(),
  output_tokens: z.number(),
  cache_read_input_tokens: optionalCountSchema,
  cache_creation_input_tokens: optionalCountSchema,
  cache_creation: z.object({ ephemeral_1h_input_tokens: optionalCountSchema }).nullish(),
  output_tokens_details: z.object({ thinking_tokens: optionalCountSchema }).nullish(),
  ...billedCostShape,
});
const bodySchema = z.object({
  content: z.array(blockSchema).nullish(),
  stop_reason: z.string().nullish(),
  stop_details: z.unknown().optional(),
  usage: usageSchema.optional().catch(undefined),
  error: z.unknown().optional(),
});

function parseBlock(block: z.infer<typeof blockSchema>, index: number): ReplyBlock[] {
  const { type, text = "", thinking = "", signature, id, name } = block;
  if (type === "text") return [{ type, text }];
  // The token limit may end a streamed call inside its JSON.
  if (type === "tool_use") return [createToolCallBlock({ id, name, input: block.partial_json || block.input }, index)];
  if (type === "redacted_thinking") return [{ type: "reasoning", text: "", echo: { type, data: block.data } }];
  if (type !== "thinking") return [];
  return [{ type: "reasoning", text: thinking, echo: { type, thinking, signature: signature ?? "" } }];
}

function parseUsage(usage: z.infer<typeof usageSchema>): TokenUsage | undefined {
  const cached = usage.cache_read_input_tokens ?? 0;
  const cacheWrite = usage.cache_creation_input_tokens ?? 0;
  const counts = {
    // `input_tokens` counts only what follows the last cache breakpoint.
    prompt: usage.input_tokens + cached + cacheWrite,
    cached,
    cacheWrite,
    cacheWriteLong: usage.cache_creation?.ephemeral_1h_input_tokens,
    completion: usage.output_tokens,
    reasoning: usage.output_tokens_details?.thinking_tokens,
  };
  return createUsage(counts, usage);
}

function parseResponse(body: unknown): ModelResponse | undefined {
  const { data } = bodySchema.safeParse(body);
  if (!data || !(data.content || data.error)) return undefined;
  const reason = data.stop_reason ?? "";
  const details = data.stop_details ? `: ${JSON.stringify(data.stop_details)}` : "";
  const stopError: ResponseError | undefined = FAILURE_REASONS.includes(reason)
    ? { code: reason, message: `stop_reason is "${reason}"${details}` }
    : undefined;
  return {
    blocks: data.content?.flatMap(parseBlock) ?? [],
    truncated: TRUNCATION_REASONS.includes(reason),
    usage: data.usage && parseUsage(data.usage),
    error: parseResponseError(data.error) ?? stopError,
  };
}

function createAssembler(): StreamAssembler {
  const body: Record<string, unknown> = {};
  const usage: Record<string, unknown> = {};
  const blocks = new Map<unknown, Record<string, unknown>>();
  return {
    addEvent(event) {
      if (!isJsonObject(event)) return;
      const { type, index, delta, message, content_block: startedBlock } = event;
      // Counts are cumulative, and `message_delta` has null for those that it does not update.
      const counts = isJsonObject(message) ? message.usage : event.usage;
      for (const [name, count] of Object.entries(isJsonObject(counts) ? counts : {}))
        usage[name] = count ?? usage[name];
      if (type === "error") body.error = event.error ?? event;
      if (type === "content_block_start" && isJsonObject(startedBlock)) blocks.set(index, { ...startedBlock });
      if (type === "message_delta") Object.assign(body, delta);
      const block = blocks.get(index);
      if (type !== "content_block_delta" || !block || !isJsonObject(delta)) return;
      for (const field of DELTA_FIELDS) {
        if (typeof delta[field] === "string") block[field] = `${block[field] ?? ""}${delta[field]}`;
      }
    },
    getBody: () => (body.stop_reason || body.error ? { ...body, content: [...blocks.values()], usage } : undefined),
  };
}

export const ANTHROPIC_FORMAT: ResponseFormat = { createAssembler, parseResponse };

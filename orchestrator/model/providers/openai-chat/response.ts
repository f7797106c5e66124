import { z } from "zod";
import type { ReplyBlock } from "../../content.ts";
import type { TokenUsage } from "../../usage.ts";
import type { ModelResponse, ResponseError, ResponseFormat } from "../provider.ts";
import {
  billedCostShape,
  createToolCallBlock,
  createUsage,
  optionalCountSchema,
  parseResponseError,
} from "../response-parts.ts";
import { ChatStreamAssembler } from "./stream.ts";

/** Finish reasons with which a filter or the server, and not the model, ended the output. */
const FAILURE_REASON_PATTERN =
  /filter|sensitive|safety|recitation|prohibited|blocklist|spii|refusal|malformed|error|abort|insufficient_system/i;
const TRUNCATION_REASONS = ["length", "model_length", "model_context_window_exceeded"];

const textPartsSchema = z.array(z.object({ text: z.string().optional() }));
const partSchema = z.object({ text: z.string().optional(), thinking: textPartsSchema.optional().catch(undefined) });
const callSchema = z.object({
  id: z.string().nullish(),
  function: z.object({ name: z.string().nullish(), arguments: z.unknown().optional() }).optional(),
  custom: z.object({ name: z.string(), input: z.string() }).optional(),
  extra_content: z.unknown().optional(),
});
const messageSchema = z.object({
  content: z.union([z.string().transform((text) => [{ text, thinking: undefined }]), z.array(partSchema)]).nullish(),
  refusal: z.string().nullish(),
  tool_calls: z.array(callSchema).nullish(),
  reasoning_content: z.unknown().optional(),
  reasoning: z.unknown().optional(),
  reasoning_details: z.unknown().optional(),
});
const reasoningDetailsSchema = z
  .array(z.object({ text: z.string().nullish(), summary: z.string().nullish() }))
  .catch([]);
const usageSchema = z.object({
  prompt_tokens: z.number(),
  completion_tokens: z.number(),
  total_tokens: optionalCountSchema,
  prompt_tokens_details: z
    .object({ cached_tokens: optionalCountSchema, cache_write_tokens: optionalCountSchema })
    .nullish(),
  completion_tokens_details: z.object({ reasoning_tokens: optionalCountSchema }).nullish(),
  // The fields of DeepSeek, Kimi and LiteLLM.
  prompt_cache_hit_tokens: optionalCountSchema,
  cached_tokens: optionalCountSchema,
  cache_creation_input_tokens: optionalCountSchema,
  ...billedCostShape,
});
const choiceSchema = z.object({
  message: messageSchema.nullish(),
  text: z.string().nullish(),
  finish_reason: z.string().nullish(),
  native_finish_reason: z.string().nullish(),
  error: z.unknown().optional(),
});
const bodySchema = z.object({
  choices: z.array(choiceSchema).nullish(),
  usage: usageSchema.optional().catch(undefined),
  system_fingerprint: z.string().optional().catch(undefined),
  error: z.unknown().optional(),
});

function parseUsage(usage: z.infer<typeof usageSchema>): TokenUsage | undefined {
  const { prompt_tokens: prompt, prompt_tokens_details: details } = usage;
  // Some servers count reasoning tokens, which are billed as output, only in `total_tokens`.
  const completion = Math.max(usage.completion_tokens, (usage.total_tokens ?? 0) - prompt);
  const counts = {
    prompt,
    cached: details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens,
    cacheWrite: details?.cache_write_tokens ?? usage.cache_creation_input_tokens,
    completion,
    reasoning: usage.completion_tokens_details?.reasoning_tokens ?? completion - usage.completion_tokens,
  };
  return createUsage(counts, usage);
}

function getReasoningText(message: z.infer<typeof messageSchema>): string {
  const candidates = [
    message.reasoning_content,
    message.reasoning,
    message.content?.flatMap(({ thinking = [] }) => thinking.map(({ text }) => text)).join(""),
    message.reasoning_details &&
      reasoningDetailsSchema
        .parse(message.reasoning_details)
        .map(({ text, summary }) => text ?? summary)
        .join(""),
  ];
  return candidates.find((text): text is string => typeof text === "string" && text !== "") ?? "";
}

function parseMessage(message: z.infer<typeof messageSchema>): Pick<ModelResponse, "blocks" | "echo"> {
  const { content, refusal, tool_calls, ...reasoningFields } = message;
  const reasoning = getReasoningText(message);
  const text = content?.map((part) => part.text ?? "").join("") || refusal;
  const blocks: ReplyBlock[] = [];
  if (reasoning) blocks.push({ type: "reasoning", text: reasoning });
  if (text) blocks.push({ type: "text", text });
  for (const [index, { id, function: called, custom, extra_content }] of (tool_calls ?? []).entries()) {
    const call = { id, name: called?.name ?? custom?.name, input: called?.arguments ?? custom?.input ?? "" };
    blocks.push({ ...createToolCallBlock(call, index), ...(extra_content ? { echo: { extra_content } } : {}) });
  }
  const echo = Object.entries(reasoningFields).filter(([, value]) => value !== null && value !== undefined);
  return { blocks, echo: echo.length > 0 ? Object.fromEntries(echo) : undefined };
}

function findFinishError(choice: z.infer<typeof choiceSchema> | undefined): ResponseError | undefined {
  // OpenRouter normalizes some failures to `stop`, and keeps the provider's reason in `native_finish_reason`.
  const code = [choice?.native_finish_reason, choice?.finish_reason].find(
    (reason) => reason && FAILURE_REASON_PATTERN.test(reason),
  );
  return code ? { code, message: `finish_reason is "${choice?.finish_reason}"` } : undefined;
}

function parseResponse(body: unknown): ModelResponse | undefined {
  const { data } = bodySchema.safeParse(body);
  if (!data) return undefined;
  const choice = data.choices?.[0];
  const error = parseResponseError(data.error ?? choice?.error) ?? findFinishError(choice);
  const message = typeof choice?.text === "string" ? { content: [{ text: choice.text }] } : choice?.message;
  if (!message && !error) return undefined;
  return {
    ...parseMessage(message ?? {}),
    truncated: TRUNCATION_REASONS.includes(choice?.finish_reason ?? ""),
    usage: data.usage && parseUsage(data.usage),
    error,
    fingerprint: data.system_fingerprint,
  };
}

export const CHAT_FORMAT: ResponseFormat = { createAssembler: () => new ChatStreamAssembler(), parseResponse };

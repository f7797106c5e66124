import { joinReasoning, type Message } from "../content.ts";
import type { Model, ModelReply, ModelRequest } from "../model.ts";

/** The reply length at the high end of a dry run, for a model without a token limit. */
export const ASSUMED_REPLY_TOKENS = 4096;
/** The upper bound on a reply without a token limit: the output ceiling of OpenAI's and Anthropic's largest models. */
export const MAX_REPLY_TOKENS = 131_072;
/** A token has at least one byte, so a text has at most this multiple of `estimateTokens`. */
export const MAX_PROMPT_FACTOR = 3;
/** Providers scale an image down to about this many tokens. */
const IMAGE_TOKENS = 1600;
/** The chat template's marker tokens around one message. */
const MESSAGE_OVERHEAD_TOKENS = 8;

/** Returns a conservative estimate: one token per three UTF-8 bytes, and one token per digit. */
export function estimateTokens(text: string): number {
  return (Buffer.byteLength(text) + 2 * (text.length - text.replace(/\d+/g, "").length)) / 3;
}

/** Each request of a long conversation repeats the earlier messages. Only frozen ones cannot have changed. */
const tokensByFrozenMessage = new WeakMap<Message, number>();

function estimateMessageTokens(message: Message): number {
  const contentTokens =
    message.role === "assistant"
      ? estimateReplyTokens({ ...message, text: message.content })
      : estimateTokens(message.content) + (message.images?.length ?? 0) * IMAGE_TOKENS;
  return MESSAGE_OVERHEAD_TOKENS + contentTokens;
}

export function estimatePromptTokens(request: ModelRequest): number {
  if ("prompt" in request) return estimateTokens(request.prompt);
  let tokens = request.tools ? estimateTokens(JSON.stringify(request.tools)) : 0;
  for (const message of request.messages) {
    tokens += Object.isFrozen(message)
      ? tokensByFrozenMessage.getOrInsertComputed(message, estimateMessageTokens)
      : estimateMessageTokens(message);
  }
  return tokens;
}

/** Counts the reasoning once, although `echo`, `blocks` and `reasoning` may each hold it. */
export function estimateReplyTokens(reply: Partial<ModelReply> & { text: string }): number {
  const { text, toolCalls = [], echo, blocks = [], reasoning = "" } = reply;
  const calls = toolCalls.map((call) => call.name + call.arguments).join("");
  const reasoningTexts = [echo ? JSON.stringify(echo) : "", joinReasoning(blocks), reasoning];
  return estimateTokens(text + calls) + Math.max(...reasoningTexts.map(estimateTokens));
}

/** Returns the token limit that is sent to the model, if any. */
export function getReplyTokenLimit(model: Pick<Model, "getEffectiveSettings">): number | undefined {
  const { max_tokens, max_completion_tokens } = model.getEffectiveSettings();
  return Number(max_completion_tokens ?? max_tokens) || undefined;
}

/** Returns the token limit that is sent, unless it is only an API's mandatory default, far above a typical reply. */
export function getConfiguredTokenLimit(model: Model): number | undefined {
  const { max_tokens, max_completion_tokens, extra_body } = model.settings;
  const extraFields = { ...(extra_body as Record<string, unknown> | undefined) };
  const configuredLimit =
    max_tokens ?? max_completion_tokens ?? extraFields.max_tokens ?? extraFields.max_completion_tokens;
  return configuredLimit ? getReplyTokenLimit(model) : undefined;
}

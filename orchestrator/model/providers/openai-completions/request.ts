import type { CompletionCreateParamsBase } from "openai/resources/completions";
import type { ProviderRequest } from "../provider.ts";
import { getConversation, getStopSequences, getStreamFields } from "../request-parts.ts";

/** Matches a marker such as `<file_sep>` or `[SUFFIX]`, and no closing tag. */
const SPECIAL_TOKEN_PATTERN = /^(<[^/].*>|\[[A-Z_]+\])$/;

/** Formats a conversation as a transcript for a base model to continue. */
function formatPrompt(request: ProviderRequest): string {
  if ("prompt" in request.request) return request.request.prompt;
  const { messages } = getConversation({ ...request, useFeature: () => false });
  const turns = messages.map(({ role, content }) => `${role.toUpperCase()}:\n${content}\n\n`);
  return `${turns.join("")}ASSISTANT:\n`;
}

export function buildCompletionBody(request: ProviderRequest): CompletionCreateParamsBase {
  // vLLM removes special tokens from the text before it, or the client, can match a stop sequence.
  const stopsAtSpecialToken = request.request.stop?.some((stop) => SPECIAL_TOKEN_PATTERN.test(stop));
  return {
    ...(stopsAtSpecialToken && request.useFeature("special_tokens") && { skip_special_tokens: false }),
    ...request.parameters,
    prompt: formatPrompt(request),
    stop: getStopSequences(request),
    ...getStreamFields(request),
  };
}

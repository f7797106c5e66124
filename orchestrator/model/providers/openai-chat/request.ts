import type {
  ChatCompletionAssistantMessageParam,
  ChatCompletionContentPart,
  ChatCompletionContentPartText,
  ChatCompletionCreateParamsBase,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import { hasCacheBreakpoints } from "../../config/apis.ts";
import type { AssistantMessage, ImageBlock, Message } from "../../content.ts";
import type { ProviderRequest } from "../provider.ts";
import {
  EMPTY_CONTENT,
  findCacheBreakpoints,
  formatDataUrl,
  getConversation,
  getStopSequences,
  getStreamFields,
  sanitizeToolArguments,
  sanitizeToolName,
} from "../request-parts.ts";

const CACHE_MARKERS = {
  cache_control: { cache_control: { type: "ephemeral" } },
  prompt_cache_breakpoint: { prompt_cache_breakpoint: { mode: "explicit" } },
} as const;

/** Other models cache any repeated prefix. Claude is served on this API by gateways such as OpenRouter. */
function selectCacheMarker(model: string): keyof typeof CACHE_MARKERS | undefined {
  if (/claude/i.test(model)) return "cache_control";
  return hasCacheBreakpoints(model) ? "prompt_cache_breakpoint" : undefined;
}

function toImageParts(images: ImageBlock[]): ChatCompletionContentPart[] {
  return images.map((image) => ({ type: "image_url", image_url: { url: formatDataUrl(image) } }));
}

function toAssistantMessage(
  { content, toolCalls = [], echo }: AssistantMessage,
  hasTools: boolean,
  { useFeature }: ProviderRequest,
): ChatCompletionAssistantMessageParam {
  // DeepSeek requires all reasoning to be sent back in a conversation with tools, and none in one without.
  const reasoning = echo && (hasTools || toolCalls.length > 0) && useFeature("reasoning_history") ? echo : {};
  if (toolCalls.length === 0) return { role: "assistant", content: content || EMPTY_CONTENT, ...reasoning };
  const tool_calls = toolCalls.map((call) => ({
    id: call.id,
    type: "function" as const,
    function: { name: sanitizeToolName(call.name), arguments: sanitizeToolArguments(call.arguments) },
    ...call.echo,
  }));
  return { role: "assistant", content, tool_calls, ...reasoning };
}

function toChatMessages(
  messages: Message[],
  hasTools: boolean,
  request: ProviderRequest,
): ChatCompletionMessageParam[] {
  const marker = selectCacheMarker(request.parameters.model);
  const breakpoints = marker && findCacheBreakpoints(request, messages, marker);
  // A tool message cannot hold an image, and nothing may come between the results of one reply.
  const pendingImages: ImageBlock[] = [];
  return messages.flatMap((message, index): ChatCompletionMessageParam[] => {
    if (message.role === "assistant") return [toAssistantMessage(message, hasTools, request)];
    const { images = [] } = message;
    const text = message.content || EMPTY_CONTENT;
    const part: ChatCompletionContentPartText = {
      type: "text",
      text,
      ...(marker && breakpoints?.has(index) && CACHE_MARKERS[marker]),
    };
    // A message keeps its shape when `cache_control` moves on to a later one.
    const hasParts = breakpoints?.has(index) || (marker === "cache_control" && breakpoints?.size);
    const content = hasParts ? [part] : text;
    if (message.role !== "tool") {
      if (images.length > 0) return [{ role: "user", content: [part, ...toImageParts(images)] }];
      return [{ role: message.role, content }];
    }
    const name = request.useFeature("unnamed_tool_results") ? {} : { name: sanitizeToolName(message.call.name) };
    const result = { role: "tool" as const, content, tool_call_id: message.call.id, ...name };
    pendingImages.push(...images);
    if (pendingImages.length === 0 || messages[index + 1]?.role === "tool") return [result];
    return [result, { role: "user", content: toImageParts(pendingImages.splice(0)) }];
  });
}

export function buildChatBody(request: ProviderRequest): ChatCompletionCreateParamsBase {
  const { messages, tools } = getConversation(request);
  return {
    ...request.parameters,
    messages: toChatMessages(messages, tools !== undefined, request),
    tools: tools?.map((tool) => ({ type: "function", function: tool })),
    stop: getStopSequences(request),
    ...getStreamFields(request),
  };
}

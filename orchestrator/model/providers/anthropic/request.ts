import type {
  ContentBlockParam,
  ImageBlockParam,
  MessageCreateParamsBase,
  MessageParam,
  OutputConfig,
  TextBlockParam,
  ThinkingBlockParam,
  ThinkingConfigParam,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import { type AssistantMessage, getReplyBlocks, type InputMessage, type ToolResultMessage } from "../../content.ts";
import type { ProviderRequest } from "../provider.ts";
import {
  EMPTY_CONTENT,
  findCacheBreakpoints,
  getConversation,
  isStreamed,
  sanitizeToolArguments,
  sanitizeToolName,
} from "../request-parts.ts";

/** From version 5, Claude thinks by default, and returns readable thinking only on request. */
const THINKING_MODEL_PATTERN = /claude-[a-z]+-([5-9]|\d\d)\b/;

type InputBlock = TextBlockParam | ImageBlockParam | ToolResultBlockParam;

function toInputBlocks(message: InputMessage | ToolResultMessage, isBreakpoint: boolean): InputBlock[] {
  const content: (TextBlockParam | ImageBlockParam)[] = [
    // The API refuses a text block of only white space.
    { type: "text", text: message.content.trim() ? message.content : EMPTY_CONTENT },
    ...(message.images ?? []).map(
      ({ mediaType, data }): ImageBlockParam => ({
        type: "image",
        source: { type: "base64", media_type: mediaType, data },
      }),
    ),
  ];
  const blocks: InputBlock[] =
    message.role === "tool" ? [{ type: "tool_result", tool_use_id: message.call.id, content }] : content;
  if (isBreakpoint) Object.assign(blocks.at(-1) ?? {}, { cache_control: { type: "ephemeral" } });
  return blocks;
}

function toAssistantBlocks(message: AssistantMessage, { useFeature }: ProviderRequest): ContentBlockParam[] {
  const blocks = getReplyBlocks(message).flatMap((block): ContentBlockParam[] => {
    if (block.type === "text") return block.text.trim() ? [{ type: "text", text: block.text }] : [];
    if (block.type === "reasoning")
      return block.echo && useFeature("signed_reasoning") ? [block.echo as unknown as ThinkingBlockParam] : [];
    const input = JSON.parse(sanitizeToolArguments(block.arguments));
    return [{ type: "tool_use", id: block.id, name: sanitizeToolName(block.name), input }];
  });
  // A message may be neither empty nor end with thinking.
  const lastType = blocks.at(-1)?.type;
  return lastType === "text" || lastType === "tool_use" ? blocks : [...blocks, { type: "text", text: EMPTY_CONTENT }];
}

function selectThinking({ parameters, useFeature }: ProviderRequest): ThinkingConfigParam | undefined {
  const { model, reasoning_effort: effort, thinking } = parameters;
  if (thinking || !(effort || THINKING_MODEL_PATTERN.test(model)) || !useFeature("thinking")) return undefined;
  return effort === "none" ? { type: "disabled" } : { type: "adaptive", display: "summarized" };
}

export function buildMessagesBody(request: ProviderRequest): MessageCreateParamsBase {
  const conversation = getConversation(request);
  const breakpoints = findCacheBreakpoints(request, conversation.messages, "cache_control");
  const system: TextBlockParam[] = [];
  const messages: { role: "user" | "assistant"; content: ContentBlockParam[] }[] = [];
  for (const [index, message] of conversation.messages.entries()) {
    const role = message.role === "assistant" ? "assistant" : "user";
    const content =
      message.role === "assistant"
        ? toAssistantBlocks(message, request)
        : toInputBlocks(message, breakpoints.has(index));
    const previous = messages.at(-1);
    if (message.role === "system" && !previous) system.push(...content.filter((block) => block.type === "text"));
    else if (previous?.role === role) previous.content.push(...content);
    else messages.push({ role, content });
  }
  const { max_tokens, max_completion_tokens, reasoning_effort, output_config, ...parameters } = request.parameters;
  const effort = reasoning_effort === "none" ? undefined : (reasoning_effort as OutputConfig["effort"]);
  // The API refuses a stop sequence of only white space. The client applies all of them to the reply.
  const stopSequences = request.stop?.filter((stop) => stop.trim());
  return {
    max_tokens: (max_tokens ?? max_completion_tokens) as number,
    thinking: selectThinking(request),
    output_config: effort || output_config ? { effort, ...(output_config as OutputConfig | undefined) } : undefined,
    ...parameters,
    system: system.length > 0 ? system : undefined,
    messages: messages as MessageParam[],
    tools: conversation.tools?.map(({ name, description, parameters: schema }) => ({
      name,
      description,
      input_schema: { type: "object", ...schema },
    })),
    stop_sequences: stopSequences?.length ? stopSequences : undefined,
    stream: isStreamed(request) || undefined,
  };
}

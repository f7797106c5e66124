import type {
  ResponseCreateParamsBase,
  ResponseInputImage,
  ResponseInputItem,
  ResponseInputText,
  ResponseOutputMessage,
  ResponseReasoningItem,
} from "openai/resources/responses/responses";
import type { ReasoningEffort } from "openai/resources/shared";
import { hasCacheBreakpoints } from "../../config/apis.ts";
import { type AssistantMessage, getReplyBlocks, type InputMessage, type ToolResultMessage } from "../../content.ts";
import type { ProviderRequest } from "../provider.ts";
import {
  EMPTY_CONTENT,
  findCacheBreakpoints,
  formatDataUrl,
  getConversation,
  isStreamed,
  sanitizeToolArguments,
  sanitizeToolName,
} from "../request-parts.ts";

function toInputItem(message: InputMessage | ToolResultMessage, isBreakpoint: boolean): ResponseInputItem {
  const text = message.content || EMPTY_CONTENT;
  const parts: (ResponseInputText | ResponseInputImage)[] = [
    { type: "input_text", text },
    ...(message.images ?? []).map(
      (image): ResponseInputImage => ({ type: "input_image", detail: "auto", image_url: formatDataUrl(image) }),
    ),
  ];
  if (isBreakpoint) Object.assign(parts.at(-1) ?? {}, { prompt_cache_breakpoint: { mode: "explicit" } });
  const content = isBreakpoint || parts.length > 1 ? parts : text;
  return message.role === "tool"
    ? { type: "function_call_output", call_id: message.call.id, output: content }
    : { type: "message", role: message.role, content };
}

function toOutputItems(message: AssistantMessage, { useFeature }: ProviderRequest): ResponseInputItem[] {
  const blocks = getReplyBlocks(message);
  const hasReasoning =
    blocks.some((block) => block.type === "reasoning" && block.echo) && useFeature("signed_reasoning");
  const items = blocks.flatMap((block): ResponseInputItem[] => {
    if (block.type === "reasoning")
      return hasReasoning && block.echo ? [block.echo as unknown as ResponseReasoningItem] : [];
    // An item's id ties it to the reasoning item before it, and is refused without that item.
    const id = hasReasoning && typeof block.echo?.id === "string" ? block.echo.id : undefined;
    if (block.type === "tool_call") {
      const call = { name: sanitizeToolName(block.name), arguments: sanitizeToolArguments(block.arguments) };
      return [{ type: "function_call", id, call_id: block.id, ...call }];
    }
    if (!block.text) return [];
    const phase = block.echo?.phase as ResponseOutputMessage["phase"];
    if (!id) return [{ type: "message", role: "assistant", phase, content: block.text }];
    const content = [{ type: "output_text" as const, text: block.text, annotations: [] }];
    return [{ type: "message", id, role: "assistant", status: "completed", phase, content }];
  });
  // A reasoning item is refused without the item that followed it, as when the token limit ended the reasoning.
  const completeItems = items.slice(0, items.findLastIndex(({ type }) => type !== "reasoning") + 1);
  return completeItems.length > 0 ? completeItems : [{ type: "message", role: "assistant", content: EMPTY_CONTENT }];
}

/** The API has no stop sequences. The client applies them to the reply. */
export function buildResponsesBody(request: ProviderRequest): ResponseCreateParamsBase {
  const { messages, tools } = getConversation(request);
  const { max_tokens, max_completion_tokens, reasoning_effort, reasoning, ...parameters } = request.parameters;
  const breakpoints = hasCacheBreakpoints(parameters.model)
    ? findCacheBreakpoints(request, messages, "prompt_cache_breakpoint")
    : undefined;
  const reasoningOptions = {
    ...(reasoning_effort !== undefined && { effort: reasoning_effort as ReasoningEffort }),
    ...(reasoning_effort !== "none" && request.useFeature("reasoning_summary") && { summary: "auto" as const }),
    ...(reasoning as object | undefined),
  };
  return {
    // The server keeps nothing, so the reasoning is returned encrypted and sent back.
    store: false,
    include: request.useFeature("encrypted_reasoning") ? ["reasoning.encrypted_content"] : undefined,
    max_output_tokens: (max_completion_tokens ?? max_tokens) as number | undefined,
    reasoning: Object.keys(reasoningOptions).length > 0 ? reasoningOptions : undefined,
    ...parameters,
    input: messages.flatMap((message, index) =>
      message.role === "assistant"
        ? toOutputItems(message, request)
        : toInputItem(message, breakpoints?.has(index) ?? false),
    ),
    // A strict schema would make every optional parameter required.
    tools: tools?.map((tool) => ({ type: "function", ...tool, strict: false })),
    stream: isStreamed(request) || undefined,
  };
}

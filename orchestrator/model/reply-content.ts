import type { ModelConfig } from "./config/model-entry.ts";
import { joinReasoning, joinText, listToolCalls } from "./content.ts";
import type { ModelReply, ModelRequest } from "./model.ts";
import type { ModelResponse } from "./providers/provider.ts";
import { findAnswerOffset } from "./reasoning.ts";

export function listStopSequences(request: ModelRequest, { api, extra_body }: ModelConfig): string[] {
  // A base model continues a transcript with the user's next turn.
  const transcriptStop = api === "completion" && "messages" in request ? "\nUSER:" : [];
  return [request.stop ?? [], transcriptStop, extra_body?.stop ?? []].flat() as string[];
}

/** Returns `text` up to the first stop sequence. Stop sequences inside a `<think>` block are ignored. */
function truncateAtStopSequence(text: string, stops: string[]): string {
  const searchStart = findAnswerOffset(text);
  const positions = stops.map((stop) => text.indexOf(stop, searchStart)).filter((position) => position >= 0);
  return text.slice(0, Math.min(text.length, ...positions));
}

export function toReplyContent(
  { blocks, echo, truncated }: ModelResponse,
  stops: string[],
): Pick<ModelReply, "text" | "toolCalls" | "truncated" | "echo" | "reasoning" | "blocks"> {
  const fullText = joinText(blocks);
  const text = truncateAtStopSequence(fullText, stops);
  const reasoning = joinReasoning(blocks);
  const hasProviderFields = blocks.some((block) => (block.type === "reasoning" ? block.echo : block.echo?.phase));
  return {
    text,
    toolCalls: listToolCalls(blocks),
    truncated: truncated && text === fullText,
    echo,
    ...(reasoning && { reasoning }),
    ...(hasProviderFields && { blocks }),
  };
}

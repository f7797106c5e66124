import type {
  ContentBlock,
  ContentBlockParam,
  Message,
  MessageCreateParams,
  RawContentBlockDelta,
  RawMessageStreamEvent,
} from "@anthropic-ai/sdk/resources/messages";
import type { ErrorResponse } from "@anthropic-ai/sdk/resources/shared";
import { type ApiMock, type MockReply, type PromptSegment, splitText, toSegment } from "./api-mock.ts";

const MAX_BREAKPOINTS = 4;
const STOP_REASONS = { length: "max_tokens", filter: "refusal" } as const;

function toBlocks(content: string | object[] = []): ContentBlockParam[] {
  return (typeof content === "string" ? [{ type: "text", text: content }] : content) as ContentBlockParam[];
}

function listSegments({ tools, system, messages }: MessageCreateParams): PromptSegment[] {
  return [
    toSegment(tools ?? []),
    ...toBlocks(system).map(toSegment),
    ...messages.flatMap(({ role, content }) =>
      toBlocks(content).map((block, index) => ({
        ...toSegment(block),
        startsReply: role === "assistant" && index === 0,
        signature: block.type === "thinking" ? block.signature : undefined,
      })),
    ),
  ];
}

function createBody({ text, reasoning, calls, finish, turn, signature, usage }: MockReply): Message {
  const content: ContentBlock[] = [];
  if (reasoning) content.push({ type: "thinking", thinking: reasoning, signature });
  if (text) content.push({ type: "text", text, citations: null });
  for (const [index, [name, input]] of (calls ?? []).entries())
    content.push({ type: "tool_use", id: `call_${turn}_${index}`, name, input, caller: { type: "direct" } });
  return {
    id: "msg_1",
    type: "message",
    role: "assistant",
    model: "mock",
    content,
    stop_reason: finish ? STOP_REASONS[finish] : calls ? "tool_use" : "end_turn",
    stop_sequence: null,
    stop_details: null,
    container: null,
    diagnostics: null,
    usage: {
      input_tokens: usage.prompt - usage.cached - usage.cacheWrite,
      cache_read_input_tokens: usage.cached,
      cache_creation_input_tokens: usage.cacheWrite,
      output_tokens: usage.completion,
      output_tokens_details: { thinking_tokens: usage.reasoning },
      cache_creation: null,
      inference_geo: null,
      server_tool_use: null,
      service_tier: null,
      speed: null,
    },
  };
}

function splitBlock(block: ContentBlock): [start: ContentBlock, deltas: RawContentBlockDelta[]] {
  if (block.type === "text")
    return [{ ...block, text: "" }, splitText(block.text).map((text) => ({ type: "text_delta", text }))];
  if (block.type === "tool_use") {
    const parts = splitText(JSON.stringify(block.input));
    return [{ ...block, input: {} }, parts.map((partial_json) => ({ type: "input_json_delta", partial_json }))];
  }
  if (block.type !== "thinking") return [block, []];
  const deltas = splitText(block.thinking).map((thinking) => ({ type: "thinking_delta" as const, thinking }));
  return [
    { ...block, thinking: "", signature: "" },
    [...deltas, { type: "signature_delta", signature: block.signature }],
  ];
}

export const ANTHROPIC_MOCK: ApiMock<MessageCreateParams, Message, RawMessageStreamEvent> = {
  path: "/v1/messages",
  cacheRule: "anthropic",
  hasNamedEvents: true,
  errorEvent: {
    type: "error",
    error: { type: "overloaded_error", message: "The provider is overloaded." },
    request_id: null,
  } satisfies ErrorResponse,
  listSegments,
  findProblem(request) {
    if (!request.max_tokens) return "max_tokens: Field required";
    const name = ["stop", "seed", "reasoning_effort", "stream_options"].find((key) => key in request);
    if (name) return `${name}: Extra inputs are not permitted`;
    if ("temperature" in request) return "`temperature` is deprecated for this model.";
    if (request.messages.some(({ role }, index) => role !== (index % 2 ? "assistant" : "user")))
      return "messages: roles must alternate";
    const breakpointCount = listSegments(request).filter(({ isBreakpoint }) => isBreakpoint).length;
    return breakpointCount > MAX_BREAKPOINTS ? "A maximum of 4 blocks may have a breakpoint." : undefined;
  },
  createBody,
  createEvents(reply) {
    const message = createBody(reply);
    const { content, stop_reason, usage } = message;
    const initialUsage = { ...usage, output_tokens: 1, output_tokens_details: null };
    const inputCounts = { input_tokens: null, cache_read_input_tokens: null, cache_creation_input_tokens: null };
    return [
      { type: "message_start", message: { ...message, content: [], stop_reason: null, usage: initialUsage } },
      ...content.flatMap((block, index): RawMessageStreamEvent[] => {
        const [content_block, deltas] = splitBlock(block);
        return [
          { type: "content_block_start", index, content_block },
          ...deltas.map((delta) => ({ type: "content_block_delta" as const, index, delta })),
          { type: "content_block_stop", index },
        ];
      }),
      {
        type: "message_delta",
        delta: { stop_reason, stop_sequence: null, stop_details: null, container: null },
        usage: { ...usage, ...inputCounts },
      },
      { type: "message_stop" },
    ];
  },
};

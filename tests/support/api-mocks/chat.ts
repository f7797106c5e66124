import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatCompletionCreateParams,
  ChatCompletionMessageFunctionToolCall,
} from "openai/resources/chat/completions";
import type { Completion, CompletionCreateParams, CompletionUsage } from "openai/resources/completions";
import { type ApiMock, type MockReply, splitText, toSegment } from "./api-mock.ts";

const HEADER = { id: "completion-1", created: 0, model: "mock" };
const FINISH_REASONS = { length: "length", filter: "content_filter" } as const;
const ERROR_EVENT = { error: { code: 502, message: "The provider is overloaded." } };

/** vLLM's field, which the SDK does not declare. */
type Delta = ChatCompletionChunk.Choice.Delta & { reasoning?: string };

function createUsage({ usage }: MockReply): CompletionUsage {
  return {
    prompt_tokens: usage.prompt,
    completion_tokens: usage.completion,
    total_tokens: usage.prompt + usage.completion,
    prompt_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrite },
    completion_tokens_details: { reasoning_tokens: usage.reasoning },
  };
}

function createCalls({ calls = [], turn }: MockReply): ChatCompletionMessageFunctionToolCall[] {
  return calls.map(([name, args], index) => ({
    id: `call_${turn}_${index}`,
    type: "function",
    function: { name, arguments: JSON.stringify(args) },
  }));
}

function getFinishReason({ finish, calls }: MockReply): ChatCompletion.Choice["finish_reason"] {
  return finish ? FINISH_REASONS[finish] : calls ? "tool_calls" : "stop";
}

export const CHAT_MOCK: ApiMock<ChatCompletionCreateParams, ChatCompletion, ChatCompletionChunk> = {
  path: "/v1/chat/completions",
  cacheRule: "openai",
  hasNamedEvents: false,
  errorEvent: ERROR_EVENT,
  listSegments: ({ tools, messages }) => [
    toSegment(tools ?? []),
    ...messages.map(({ content, ...message }) => ({
      ...toSegment({ ...message, content: typeof content === "string" ? [{ type: "text", text: content }] : content }),
      startsReply: message.role === "assistant",
    })),
  ],
  findProblem({ messages }) {
    const results = messages.filter((message) => message.role === "tool");
    if (results.some((result) => "name" in result)) return "messages.name: Extra inputs are not permitted";
    return JSON.stringify(results).includes("image_url") ? "A tool message can hold only text." : undefined;
  },
  createBody(reply) {
    const { text = null, reasoning } = reply;
    const message = {
      role: "assistant" as const,
      content: text,
      refusal: null,
      reasoning,
      tool_calls: createCalls(reply),
    };
    const choice = { index: 0, message, logprobs: null, finish_reason: getFinishReason(reply) };
    return { ...HEADER, object: "chat.completion", choices: [choice], usage: createUsage(reply) };
  },
  createEvents(reply) {
    const deltas: Delta[] = [
      { role: "assistant", content: "" },
      ...splitText(reply.reasoning).map((reasoning) => ({ reasoning })),
      ...splitText(reply.text).map((content) => ({ content })),
      ...createCalls(reply).flatMap(({ id, type, function: { name, arguments: args } }, index) => [
        { tool_calls: [{ index, id, type, function: { name, arguments: "" } }] },
        ...splitText(args).map((part) => ({ tool_calls: [{ index, function: { arguments: part } }] })),
      ]),
    ];
    const header = { ...HEADER, object: "chat.completion.chunk" } as const;
    return [
      ...deltas.map((delta) => ({ ...header, choices: [{ index: 0, delta, finish_reason: null }] })),
      { ...header, choices: [{ index: 0, delta: {}, finish_reason: getFinishReason(reply) }] },
      { ...header, choices: [], usage: createUsage(reply) },
    ];
  },
};

/** The SDK declares no type for a chunk, whose `finish_reason` is null until the last. */
type CompletionChunk = Omit<Completion, "choices"> & {
  choices: (Omit<Completion["choices"][number], "finish_reason"> & { finish_reason: string | null })[];
};

function createCompletion(reply: MockReply): Completion {
  const finish_reason = reply.finish ? FINISH_REASONS[reply.finish] : "stop";
  const choices: Completion["choices"] = [{ index: 0, text: reply.text ?? "", logprobs: null, finish_reason }];
  return { ...HEADER, object: "text_completion", choices, usage: createUsage(reply) };
}

export const COMPLETION_MOCK: ApiMock<CompletionCreateParams, Completion, CompletionChunk> = {
  path: "/v1/completions",
  cacheRule: "none",
  hasNamedEvents: false,
  errorEvent: ERROR_EVENT,
  listSegments: ({ prompt }) =>
    String(prompt)
      .split(/(?=^ASSISTANT:\n.)/m)
      .map((text, index) => ({ text, startsReply: index > 0 })),
  findProblem: () => undefined,
  createBody: createCompletion,
  createEvents(reply) {
    const { usage, ...last } = createCompletion({ ...reply, text: "" });
    return [
      ...splitText(reply.text).map((text) => ({
        ...last,
        choices: [{ index: 0, text, logprobs: null, finish_reason: null }],
      })),
      last,
      { ...last, choices: [], usage },
    ];
  },
};

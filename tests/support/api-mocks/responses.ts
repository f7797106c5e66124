import type {
  Response,
  ResponseCreateParams,
  ResponseInputItem,
  ResponseOutputItem,
  ResponseStreamEvent,
} from "openai/resources/responses/responses";
import { type ApiMock, type MockReply, splitText, toSegment } from "./api-mock.ts";

type Body = Omit<Response, "output_text">;
/** An event before its `sequence_number` is assigned. `output_text` is computed by the SDK, and never sent. */
type Event<Source = ResponseStreamEvent> = Source extends { response: Response }
  ? Omit<Source, "sequence_number" | "response"> & { response: Body }
  : Omit<Source, "sequence_number">;

const INCOMPLETE_REASONS = { length: "max_output_tokens", filter: "content_filter" } as const;

function listItems({ input = [] }: ResponseCreateParams): ResponseInputItem[] {
  return typeof input === "string" ? [{ role: "user", content: input }] : input;
}

function isOutputItem(item: ResponseInputItem | undefined): boolean {
  return (
    item?.type === "reasoning" || item?.type === "function_call" || Reflect.get(item ?? {}, "role") === "assistant"
  );
}

function createOutput({ text, reasoning, calls = [], turn, signature }: MockReply): ResponseOutputItem[] {
  const output: ResponseOutputItem[] = [];
  if (reasoning) {
    const summary = [{ type: "summary_text" as const, text: reasoning }];
    output.push({ type: "reasoning", id: `rs_${turn}`, summary, encrypted_content: signature });
  }
  if (text) {
    const content = [{ type: "output_text" as const, text, annotations: [] }];
    output.push({ type: "message", id: `msg_${turn}`, role: "assistant", status: "completed", content });
  }
  for (const [index, [name, args]] of calls.entries()) {
    const ids = { id: `fc_${turn}_${index}`, call_id: `call_${turn}_${index}` };
    output.push({ type: "function_call", ...ids, name, arguments: JSON.stringify(args) });
  }
  return output;
}

function createBody(reply: MockReply): Body {
  const { finish, usage } = reply;
  return {
    id: "resp_1",
    object: "response",
    created_at: 0,
    model: "mock",
    status: finish ? "incomplete" : "completed",
    incomplete_details: finish ? { reason: INCOMPLETE_REASONS[finish] } : null,
    output: createOutput(reply),
    usage: {
      input_tokens: usage.prompt,
      input_tokens_details: { cached_tokens: usage.cached, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.completion,
      output_tokens_details: { reasoning_tokens: usage.reasoning },
      total_tokens: usage.prompt + usage.completion,
    },
    access_programs: null,
    error: null,
    instructions: null,
    metadata: null,
    parallel_tool_calls: true,
    temperature: null,
    top_p: null,
    tool_choice: "auto",
    tools: [],
  };
}

function createItemEvents(item: ResponseOutputItem, output_index: number, reply: MockReply): Event[] {
  const position = { item_id: item.id ?? "", output_index };
  const deltas: Event[] =
    item.type === "function_call"
      ? splitText(item.arguments).map((delta) => ({
          type: "response.function_call_arguments.delta",
          ...position,
          delta,
        }))
      : splitText(item.type === "message" ? reply.text : "").map((delta) => ({
          type: "response.output_text.delta",
          ...position,
          content_index: 0,
          delta,
          logprobs: [],
        }));
  const addedItem = item.type === "function_call" ? { ...item, arguments: "" } : item;
  const doneItem = item.type === "function_call" ? { ...item, status: "completed" as const } : item;
  return [
    { type: "response.output_item.added", item: addedItem, output_index },
    ...deltas,
    { type: "response.output_item.done", item: doneItem, output_index },
  ];
}

export const RESPONSES_MOCK: ApiMock<ResponseCreateParams, Body, Event> = {
  path: "/v1/responses",
  cacheRule: "openai",
  hasNamedEvents: true,
  errorEvent: {
    type: "error",
    code: "server_error",
    message: "The provider is overloaded.",
    param: null,
  } satisfies Event,
  listSegments: (request) => [
    toSegment(request.tools ?? []),
    ...listItems(request).map((item, index, items) => ({
      ...toSegment(item),
      startsReply: isOutputItem(item) && !isOutputItem(items[index - 1]),
      signature: item.type === "reasoning" ? (item.encrypted_content ?? "") : undefined,
    })),
  ],
  findProblem(request) {
    const name = ["max_tokens", "messages", "stop", "seed", "reasoning_effort"].find((key) => key in request);
    if (name) return `Unknown parameter: '${name}'.`;
    const items = listItems(request);
    const orphan = items.find(
      (item, index) =>
        isOutputItem(item) && !isOutputItem(items[index - 1]) && item.type !== "reasoning" && "id" in item,
    );
    return orphan && "An item was provided without its required 'reasoning' item.";
  },
  createBody,
  createEvents(reply) {
    const response = createBody(reply);
    const events: Event[] = [
      { type: "response.created", response: { ...response, status: "in_progress", output: [], usage: undefined } },
      ...response.output.flatMap((item, index) => createItemEvents(item, index, reply)),
      { type: reply.finish ? "response.incomplete" : "response.completed", response },
    ];
    return events.map((event, sequence_number) => ({ ...event, sequence_number }));
  },
};

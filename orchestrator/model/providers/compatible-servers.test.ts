import { describe, expect, test } from "vitest";
import { createTestClient, respondInOrder } from "../../../tests/support/model-client.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  startModelServer,
} from "../../../tests/support/model-server.ts";
import { HaltError } from "../../platform/errors.ts";

const USER_MESSAGE = { role: "user", content: "Hello" };
const TOOLS = [{ name: "t", description: "", parameters: {} }];
const CALL = { id: "c", name: "t", arguments: "{}" };
const TOOL_CONVERSATION = [
  USER_MESSAGE,
  { role: "assistant", content: "", toolCalls: [CALL], echo: { reasoning: "Because." } },
  { role: "tool", content: "Done.", call: CALL },
];

const sendRequest = (client, request = { messages: [USER_MESSAGE], tools: TOOLS }) =>
  client.generate(request, new AbortController().signal);

function createStreamResponse(...deltas) {
  const choices = [...deltas.map((delta) => ({ delta })), { delta: {}, finish_reason: "stop" }];
  return { body: choices.map((choice) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`).join("") };
}

describe("streamed tool calls", () => {
  const createCall = (name, args, fields) => ({ tool_calls: [{ function: { name, arguments: args }, ...fields }] });

  test.for([
    ["no index", [createCall("a", "{}"), createCall("b", "{}")]],
    ["index 0 for each", [createCall("a", "{}", { index: 0, id: "1" }), createCall("b", "{}", { index: 0, id: "2" })]],
    [
      "the name in every delta",
      [createCall("a", "{", { index: 0 }), createCall("a", "}", { index: 0 }), createCall("b", "{}", { index: 1 })],
    ],
    [
      "interleaved deltas",
      [0, 1, 0, 1].map((index, order) => createCall(["a", "b"][order], order < 2 ? "{" : "}", { index })),
    ],
  ])("with %s stay separate and whole", async ([, deltas]) => {
    using server = await startModelServer(() => createStreamResponse(...deltas));
    expect((await sendRequest(createTestClient(server))).toolCalls).toMatchObject([
      { name: "a", arguments: "{}" },
      { name: "b", arguments: "{}" },
    ]);
  });

  test("keep Gemini's thought signature", async () => {
    const extra_content = { google: { thought_signature: "s" } };
    using server = await startModelServer(() => createStreamResponse(createCall("a", "{}", { extra_content })));
    expect((await sendRequest(createTestClient(server))).toolCalls[0].echo).toEqual({ extra_content });
  });
});

describe("reasoning", () => {
  test.for(["reasoning", "reasoning_content"])("in `%s` is read, and kept under that name", async (field) => {
    using server = await startModelServer(() => createStreamResponse({ [field]: "Be" }, { [field]: "cause." }));
    const { reasoning, echo } = await sendRequest(createTestClient(server));
    expect(reasoning).toBe("Because.");
    expect(echo).toEqual({ [field]: "Because." });
  });

  test("in OpenRouter's details is joined with its signature", async () => {
    const createDetail = (fields) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
    const deltas = [{ text: "Be" }, { text: "cause.", signature: null }, { signature: "s" }].map(createDetail);
    using server = await startModelServer(() => createStreamResponse(...deltas));
    const { reasoning, echo } = await sendRequest(createTestClient(server));
    expect(reasoning).toBe("Because.");
    expect(echo).toEqual(createDetail({ text: "Because.", signature: "s" }));
  });

  test("is left out of the history if the server refuses it, which the run records", async () => {
    using server = await startModelServer(({ messages }) =>
      messages[1].reasoning
        ? createErrorResponse(400, "property 'reasoning' is unsupported")
        : createTextResponse("Hi"),
    );
    const client = createTestClient(server);
    await sendRequest(client, { messages: TOOL_CONVERSATION, tools: TOOLS });
    expect(client.getEffectiveSettings().refused).toEqual(["reasoning_history"]);
  });
});

test("a tool message is named only for a server that asks for the name", async () => {
  using server = await startModelServer(({ messages }) =>
    messages[2].name
      ? createTextResponse("Hi")
      : createErrorResponse(400, "function_response.name: Name cannot be empty."),
  );
  await sendRequest(createTestClient(server), { messages: TOOL_CONVERSATION, tools: TOOLS });
  expect(server.requests.map(({ body }) => body.messages[2].name)).toEqual([undefined, "t"]);
});

test("Kimi's fixed temperature is left out", async () => {
  using server = await startModelServer((body) =>
    "temperature" in body
      ? createErrorResponse(400, "invalid temperature: only 1 is allowed for this model")
      : createTextResponse("Hi"),
  );
  const client = createTestClient(server, { temperature: 0 });
  await sendRequest(client);
  expect(client.getEffectiveSettings().refused).toEqual(["temperature"]);
});

test("an unsupported level of reasoning effort halts the run", async () => {
  const message = "Unsupported value: 'reasoning_effort' does not support 'none'. Supported values are: 'low'.";
  using server = await startModelServer(() => createErrorResponse(400, message));
  await expect(sendRequest(createTestClient(server, { reasoning_effort: "none" }))).rejects.toBeInstanceOf(HaltError);
});

test("Gemini's malformed calls are retried, and then a provider error by that name", async () => {
  const malformed = createTextResponse("", "function_call_filter: MALFORMED_FUNCTION_CALL");
  using server = await startModelServer(
    respondInOrder(malformed, malformed, malformed, createBashResponse("ls"), malformed),
  );
  const client = createTestClient(server);
  expect((await sendRequest(client)).toolCalls).toHaveLength(1);
  await expect(sendRequest(client)).rejects.toMatchObject({
    code: "provider_error",
    message: expect.stringContaining("MALFORMED_FUNCTION_CALL"),
  });
});

describe("OpenRouter", () => {
  const metadata = { limit_source: "openrouter_in_flight_budget" };

  test.for([
    ["a 429 inside a 200", createErrorResponse(200, "Rate limited upstream", { code: 429 })],
    ["a 402 for the requests in flight", createErrorResponse(402, "Insufficient credits", { metadata })],
  ])("%s is waited out, regardless of `retries`", async ([, limited]) => {
    using server = await startModelServer(respondInOrder(limited, limited, createTextResponse("Hi")));
    expect((await sendRequest(createTestClient(server, { retries: 0 }))).text).toBe("Hi");
  });

  test.for([
    [{ cost: 0.5 }, 0.5],
    [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 1 } }, 1.25],
  ])("the usage %j is the reply's cost, whatever the price", async ([fields, expected]) => {
    const { body } = createTextResponse("Hi");
    using server = await startModelServer(() => ({ body: { ...body, usage: { ...body.usage, ...fields } } }));
    expect((await sendRequest(createTestClient(server, { price: { input: 1, output: 1 } }))).cost).toBe(expected);
  });
});

describe("base models", () => {
  const request = { prompt: "<fim_prefix>", stop: ["<|endoftext|>", "<file_sep>", "<a>", "<b>", "<c>"] };

  test("vLLM stops at a special token, with at most four stop sequences", async () => {
    using server = await startModelServer(({ stop, skip_special_tokens = true }) =>
      stop.length > 4
        ? createErrorResponse(400, "Too many stop sequences in `stop`: at most 4 are allowed.")
        : { body: { choices: [{ text: skip_special_tokens ? "ab" : "a<c>b", finish_reason: "stop" }] } },
    );
    expect((await sendRequest(createTestClient(server, { api: "completion" }), request)).text).toBe("a");
    expect(server.requests.at(-1).body.stop).toEqual(request.stop.slice(0, 4));
  });

  test("Ollama gets the prompt without its chat template", async () => {
    using server = await startModelServer((_body, { url }) => ({
      body:
        url === "/api/generate"
          ? { response: "raw", done_reason: "length", prompt_eval_count: 3, eval_count: 1 }
          : { choices: [{ text: "Sure!", finish_reason: "stop" }], system_fingerprint: "fp_ollama" },
    }));
    const client = createTestClient(server, { api: "completion", temperature: 0 });
    expect(await sendRequest(client, request)).toMatchObject({ text: "raw", truncated: true, promptTokens: 3 });
    await sendRequest(client, request);
    expect(server.requests.map(({ url }) => url)).toEqual(["/v1/completions", "/api/generate", "/api/generate"]);
    expect(server.requests[1].body).toMatchObject({ raw: true, options: { temperature: 0, num_predict: 1024 } });
  });
});

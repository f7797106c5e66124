import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { MOCK_MODELS, ProviderMock } from "../../../tests/support/api-mocks/provider-mock.ts";
import { createTestClient, respondInOrder } from "../../../tests/support/model-client.ts";
import { createErrorResponse, startModelServer } from "../../../tests/support/model-server.ts";
import { ContextOverflowError } from "../../platform/errors.ts";
import { MODEL_APIS } from "../config/apis.ts";

const API_KEY = "sk-made-up-0123456789";
const TEXT = "Grüße, 世界 🌍\n\ndata: [DONE]";
const TOOLS = [{ name: "run", description: "Runs.", parameters: { type: "object", properties: {} } }];
const USER_MESSAGE = { role: "user", content: "Hello" };
const IMAGE = { type: "image", mediaType: "image/png", data: "aW1hZ2U=" };
const STREAM_HEADERS = { "content-type": "text/event-stream" };
const NEVER_ABORTED = new AbortController().signal;

afterEach(() => vi.unstubAllEnvs());

describe.for(MODEL_APIS)("the %s API", (api) => {
  const isChat = api !== "completion";
  const scripted = isChat
    ? {
        reasoning: "Think é.",
        text: TEXT,
        calls: [
          ["run", { a: "é" }],
          ["run", {}],
        ],
      }
    : { text: TEXT };
  const expectedReply = {
    text: TEXT,
    truncated: false,
    toolCalls: isChat
      ? [
          { id: "call_0_0", name: "run", arguments: '{"a":"é"}' },
          { id: "call_0_1", name: "run", arguments: "{}" },
        ]
      : [],
    ...(isChat && { reasoning: "Think é." }),
  };
  const createMock = (reply = scripted, options = {}) => new ProviderMock(api, () => reply, options);
  const createClient = (server, settings) => createTestClient(server, { api, model: MOCK_MODELS[api], ...settings });
  const generateReply = (client, messages = [USER_MESSAGE], onResponseLost = undefined) =>
    client.generate({ messages, tools: isChat ? TOOLS : undefined }, NEVER_ABORTED, onResponseLost);
  const continueConversation = ({ text, toolCalls, echo, blocks }, resultFields = {}) => [
    USER_MESSAGE,
    { role: "assistant", content: text, toolCalls, echo, blocks },
    ...toolCalls.map((call) => ({ role: "tool", content: "Done.", call, ...resultFields })),
  ];

  /** Starts a server that passes each complete event stream of `mock` to `writeStream`. */
  const startStreamServer = (mock, writeStream) =>
    startModelServer(async (body, request, response) => {
      response.writeHead(200, STREAM_HEADERS);
      await writeStream(Buffer.from(mock.handleRequest(body, request).body), response);
    });

  test.for([
    ["a stream", {}, {}],
    ["plain JSON in answer to a streaming request", { ignoresStream: true }, {}],
    ["plain JSON with `stream: false`", {}, { stream: false }],
  ])("reads the text, reasoning, calls and usage of %s", async ([, options, settings]) => {
    const mock = createMock(scripted, options);
    using server = await startModelServer(mock.handleRequest);
    const reply = await generateReply(createClient(server, settings));
    const [{ prompt, completion, reasoning }] = mock.bills;
    expect(reply).toMatchObject(expectedReply);
    expect(reply).toMatchObject({ promptTokens: prompt, completionTokens: completion, reasoningTokens: reasoning });
    expect(server.requests[0].body.stream).toBe(settings.stream === false ? undefined : true);
  });

  test.for([
    ["a stream", {}, "application/json"],
    ["plain JSON", { ignoresStream: true }, "text/event-stream"],
  ])("reads %s that has the wrong content type", async ([, options, type]) => {
    const mock = createMock(scripted, options);
    using server = await startModelServer((...request) => ({
      ...mock.handleRequest(...request),
      headers: { "content-type": type },
    }));
    expect(await generateReply(createClient(server))).toMatchObject(expectedReply);
  });

  test("reads a stream with CRLF line endings and comments that arrives byte by byte", async () => {
    using server = await startStreamServer(createMock(), async (bytes, response) => {
      for (const byte of Buffer.from(`: waiting\n\n${bytes}`.replaceAll("\n", "\r\n"))) {
        response.write(Buffer.of(byte));
        await setImmediate();
      }
      response.end();
    });
    expect(await generateReply(createClient(server))).toMatchObject(expectedReply);
  });

  test("a stream cut at any byte gives the whole reply, or an error and a lost response", async () => {
    const shortReply = isChat ? { text: "é", calls: [["run", {}]] } : { text: "é" };
    let offset = 0;
    let streamLength = 1;
    using server = await startStreamServer(createMock(shortReply), (bytes, response) => {
      streamLength = bytes.length;
      // A proxy ends the body normally, and a network fault does not.
      if (offset % 2 === 0) response.end(bytes.subarray(0, offset));
      else response.write(bytes.subarray(0, offset), () => response.destroy());
    });
    const client = createClient(server, { retries: 0 });
    let replyCount = 0;
    for (; offset <= streamLength; offset++) {
      const onResponseLost = vi.fn();
      const reply = await generateReply(client, undefined, onResponseLost).catch((error) => error);
      if (reply instanceof Error) {
        expect(reply.code, `offset ${offset}`).toBe("model_request_failed");
        expect(onResponseLost, `offset ${offset}`).toHaveBeenCalledOnce();
      } else {
        replyCount++;
        expect(reply.text, `offset ${offset}`).toBe("é");
        expect(
          reply.toolCalls.map((call) => call.arguments),
          `offset ${offset}`,
        ).toEqual(isChat ? ["{}"] : []);
      }
    }
    expect(replyCount).toBeGreaterThan(0);
  });

  test("an error event in the middle of a stream is retried, and then named", async () => {
    const mock = createMock();
    using server = await startStreamServer(mock, (bytes, response) => {
      response.end(bytes.toString().split("\n\n", 2).join("\n\n").concat("\n\n", mock.errorEvent));
    });
    const error = await generateReply(createClient(server, { retries: 1 })).catch((thrown) => thrown);
    expect(error.code).toBe("provider_error");
    expect(error.message).toContain("overloaded");
    expect(server.requests).toHaveLength(2);
  });

  test("a silent stream times out", async () => {
    using server = await startStreamServer(
      createMock(),
      (bytes, response) => void response.write(bytes.subarray(0, 90)),
    );
    await expect(generateReply(createClient(server, { timeout: 0.1, retries: 0 }))).rejects.toThrow("within 0.1 s");
  });

  test("an abort closes the stream and reports a lost response", async () => {
    const controller = new AbortController();
    const closed = Promise.withResolvers();
    using server = await startStreamServer(createMock(), async (bytes, response) => {
      response.on("close", closed.resolve).write(bytes.subarray(0, 90));
      await sleep(20);
      controller.abort();
    });
    const onResponseLost = vi.fn();
    const reply = createClient(server).generate({ prompt: "x" }, controller.signal, onResponseLost);
    await expect(reply).rejects.toMatchObject({ name: "AbortError" });
    expect(onResponseLost).toHaveBeenCalledOnce();
    await closed.promise;
  });

  test("consecutive streams use one connection", async () => {
    const mock = createMock();
    const ports = new Set();
    using server = await startModelServer((body, request) => {
      ports.add(request.socket.remotePort);
      return mock.handleRequest(body, request);
    });
    const client = createClient(server);
    for (let count = 0; count < 3; count++) {
      await generateReply(client);
      await setImmediate();
    }
    expect(ports.size).toBe(1);
  });

  test("a reply that ends at the token limit is truncated, and the limit is sent", async () => {
    using server = await startModelServer(createMock({ text: "Half", finish: "length" }).handleRequest);
    expect(await generateReply(createClient(server, { max_tokens: 77 }))).toMatchObject({
      text: "Half",
      truncated: true,
    });
    expect(server.requests[0].body[api === "responses" ? "max_output_tokens" : "max_tokens"]).toBe(77);
  });

  test("stop sequences end the text", async () => {
    using server = await startModelServer(createMock({ text: "a STOP b" }).handleRequest);
    expect((await createClient(server).generate({ prompt: "x", stop: ["STOP"] }, NEVER_ABORTED)).text).toBe("a ");
    expect(server.requests).toHaveLength(1);
  });

  test("a filtered reply is an error by that name, and its usage is reported", async () => {
    const mock = createMock({ text: "Half", finish: "filter" });
    using server = await startModelServer(mock.handleRequest);
    const onResponseLost = vi.fn();
    const client = createClient(server, { price: { input: 1e6, output: 0 } });
    await expect(generateReply(client, undefined, onResponseLost)).rejects.toMatchObject({ code: "content_filter" });
    expect(onResponseLost.mock.calls).toMatchObject([[{ cost: mock.bills[0].prompt }]]);
  });

  test("a prompt that is too long is a context overflow", async () => {
    using server = await startModelServer(createMock(scripted, { contextTokens: 1 }).handleRequest);
    await expect(generateReply(createClient(server))).rejects.toBeInstanceOf(ContextOverflowError);
  });

  test("a rate limit's Retry-After is honoured", async () => {
    const limited = { ...createErrorResponse(429, "Slow down"), headers: { "retry-after-ms": "100" } };
    using server = await startModelServer(respondInOrder(limited, createMock().handleRequest));
    const client = createClient(server, { retries: 0 });
    await generateReply(client);
    expect(client.notices).toEqual([expect.stringContaining("waiting 0.1 s")]);
  });

  test("a server that refuses streaming is sent plain requests", async () => {
    const mock = createMock();
    using server = await startModelServer((body, request) =>
      body.stream
        ? createErrorResponse(400, "You must be verified to stream this model.")
        : mock.handleRequest(body, request),
    );
    const client = createClient(server);
    expect(await generateReply(client)).toMatchObject(expectedReply);
    expect(client.getEffectiveSettings().refused).toEqual([]);
  });

  test("only the entry's key is sent, and it is redacted from a reply that splits it between events", async () => {
    for (const prefix of ["OPENAI", "ANTHROPIC"]) {
      for (const name of ["API_KEY", "AUTH_TOKEN", "ORG_ID"]) vi.stubEnv(`${prefix}_${name}`, "leak");
      vi.stubEnv(`${prefix}_CUSTOM_HEADERS`, "x-extra: leak");
    }
    using server = await startModelServer(createMock({ text: `Key ${API_KEY}` }).handleRequest);
    expect((await generateReply(createClient(server, { apiKey: API_KEY }))).text).toBe("Key [redacted]");
    const [{ headers }] = server.requests;
    expect(headers[api === "anthropic" ? "x-api-key" : "authorization"]).toContain(API_KEY);
    expect(JSON.stringify(headers)).not.toContain("leak");
  });

  describe.runIf(isChat)("conversations", () => {
    test("reasoning is sent back as it was returned", async () => {
      const mock = createMock();
      using server = await startModelServer(mock.handleRequest);
      const client = createClient(server);
      await generateReply(client, continueConversation(await generateReply(client)));
      expect(mock.refusals).toEqual([]);
      expect(JSON.stringify(server.requests[1].body)).toContain("Think é.");
    });

    test("an agent that edits earlier messages still gets a reply", async () => {
      using server = await startModelServer(createMock().handleRequest);
      const client = createClient(server);
      const messages = continueConversation(await generateReply(client)).with(0, { role: "user", content: "Edited" });
      expect((await generateReply(client, messages)).text).toBe(TEXT);
    });

    test("the reasoning effort is sent under the API's name", async () => {
      using server = await startModelServer(createMock().handleRequest);
      await generateReply(createClient(server, { reasoning_effort: "high" }));
      const [{ body }] = server.requests;
      expect(body.reasoning_effort ?? (body.reasoning ?? body.output_config).effort).toBe("high");
      expect(server.requests).toHaveLength(1);
    });

    test("the images of tool results are sent", async () => {
      const mock = createMock();
      using server = await startModelServer(mock.handleRequest);
      const client = createClient(server);
      await generateReply(client, continueConversation(await generateReply(client), { images: [IMAGE] }));
      expect(mock.refusals).toEqual([]);
      expect(JSON.stringify(server.requests[1].body).split(IMAGE.data)).toHaveLength(3);
    });

    test.for([
      ["any image", "image input is not supported", 500, ["images"]],
      ["one image", "Could not process image", 400, []],
    ])("a server that refuses %s gets a note in its place", async ([, message, status, refused]) => {
      const mock = createMock();
      using server = await startModelServer((body, request) =>
        JSON.stringify(body).includes(IMAGE.data)
          ? createErrorResponse(status, message)
          : mock.handleRequest(body, request),
      );
      const client = createClient(server);
      await generateReply(client, [{ ...USER_MESSAGE, images: [IMAGE] }]);
      expect(JSON.stringify(server.requests[1].body)).toContain("The image is not shown");
      expect(client.getEffectiveSettings().refused).toEqual(refused);
    });
  });
});

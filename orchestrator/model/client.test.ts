import { once } from "node:events";
import { connect } from "node:net";
import { inspect } from "node:util";
import { afterEach, describe, expect, test, vi } from "vitest";
import { createTestClient, respondInOrder } from "../../tests/support/model-client.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  startModelServer,
} from "../../tests/support/model-server.ts";
import { ContextOverflowError, HaltError, ToolsUnsupportedError } from "../platform/errors.ts";
import { resolvePriceFunction, sumNullableValues } from "./cost/price.ts";

const API_KEY = "sk-made-up-0123456789";
const CHAT_REQUEST = { messages: [{ role: "user", content: "Hello" }] };
const STREAM_FIELDS = { stream: true, stream_options: { include_usage: true } };
const TOOL_REQUEST = { ...CHAT_REQUEST, tools: [{ name: "t", description: "", parameters: {} }] };
const sendRequest = (client, request = CHAT_REQUEST, signal = new AbortController().signal) =>
  client.generate(request, signal);
const captureError = (...args) =>
  sendRequest(...args).then(
    () => expect.unreachable(),
    (error) => error,
  );
const createUsageResponse = (usage) => ({ body: { ...createTextResponse("Hi").body, usage } });
const createPartialResponder = (onWritten) => (_body, _request, response) => {
  response.writeHead(200, { "content-type": "application/json", "content-length": 1000 });
  response.write('{"choices":', () => onWritten?.(response));
};

afterEach(() => vi.unstubAllEnvs());

describe("requests", () => {
  test("a chat request contains only the configured parameters", async () => {
    using server = await startModelServer(() => createTextResponse("Hi"));
    const reply = await sendRequest(
      createTestClient(server, { apiKey: API_KEY, temperature: 0, extra_body: { min_p: 0.1 } }),
    );
    expect(reply).toMatchObject({ text: "Hi", toolCalls: [], truncated: false });
    const [{ url, headers, body }] = server.requests;
    expect([url, headers.authorization]).toEqual(["/v1/chat/completions", `Bearer ${API_KEY}`]);
    expect(body).toEqual({ model: "m", temperature: 0, min_p: 0.1, ...CHAT_REQUEST, ...STREAM_FIELDS });
  });

  test("a base model receives a prompt unchanged, and a conversation as a transcript", async () => {
    using server = await startModelServer(() => ({
      body: { choices: [{ text: " 1\nUSER: x", finish_reason: "length" }] },
    }));
    const client = createTestClient(server, { api: "completion" });
    expect(client.nativeTools).toBe(false);
    expect(await sendRequest(client, { prompt: "x =" })).toMatchObject({ text: " 1\nUSER: x", truncated: true });
    expect(await sendRequest(client)).toMatchObject({ text: " 1", truncated: false });
    expect(server.requests[0].url).toBe("/v1/completions");
    expect(server.requests.map(({ body }) => body)).toEqual([
      { model: "m", max_tokens: 1024, prompt: "x =", ...STREAM_FIELDS },
      { model: "m", max_tokens: 1024, prompt: "USER:\nHello\n\nASSISTANT:\n", stop: ["\nUSER:"], ...STREAM_FIELDS },
    ]);
  });

  test.for([
    ["/", "/openai/deployments/m/chat/completions?api-version=2025-01-01"],
    ["/openai", "/openai/deployments/m/chat/completions?api-version=2025-01-01"],
    ["/openai/v1/", "/openai/v1/chat/completions"],
  ])("an Azure base URL of %s sends requests to %s, with the api-key header", async ([path, expected]) => {
    using server = await startModelServer(() => createTextResponse("Hi"));
    await sendRequest(
      createTestClient(server, {
        base_url: server.origin + path,
        azure: true,
        api_version: "2025-01-01",
        apiKey: API_KEY,
      }),
    );
    const [{ url, headers }] = server.requests;
    expect([url, headers["api-key"], headers.authorization]).toEqual([expected, API_KEY, undefined]);
  });

  test("an entry's stop sequences are appended to the request's", async () => {
    using server = await startModelServer(() => createTextResponse("a<|end|>b"));
    const reply = await sendRequest(createTestClient(server, { extra_body: { stop: "<|end|>" } }), {
      ...CHAT_REQUEST,
      stop: ["X"],
    });
    expect([server.requests[0].body.stop, reply.text]).toEqual([["X", "<|end|>"], "a"]);
  });

  test.for([
    ["<think>a X b</think> c X d", "<think>a X b</think> c "],
    ["<think>a X b", "<think>a X b"],
  ])("a stop sequence inside the reasoning block of %s is ignored", async ([responseText, expected]) => {
    using server = await startModelServer(() => createTextResponse(responseText));
    expect((await sendRequest(createTestClient(server), { ...CHAT_REQUEST, stop: ["X"] })).text).toBe(expected);
  });

  test("multi-part content and a tool call with no id and object arguments are parsed", async () => {
    const content = [{ type: "thinking" }, { type: "text", text: "Hi" }];
    const message = { content, tool_calls: [{ function: { name: "t", arguments: { a: 1 } } }] };
    using server = await startModelServer(() => ({ body: { choices: [{ message }] } }));
    const toolCalls = [{ id: expect.stringMatching(/^call_\w+$/), name: "t", arguments: '{"a":1}' }];
    expect(await sendRequest(createTestClient(server))).toMatchObject({ text: "Hi", toolCalls });
  });
});

describe("rejected parameters", () => {
  const respondAsReasoningModel = (body) => {
    const param = ["temperature", "stop", "max_tokens"].find((name) => name in body);
    return param
      ? createErrorResponse(400, `Unsupported parameter: '${param}'`, { param })
      : createTextResponse("kept STOP cut");
  };

  test("each is dropped or renamed once, stop sequences apply locally, and the effective settings are reported", async () => {
    using server = await startModelServer(respondAsReasoningModel);
    const client = createTestClient(server, { temperature: 0, top_p: 0.5, max_tokens: 99 });
    for (const expected of [4, 5]) {
      expect((await sendRequest(client, { ...CHAT_REQUEST, stop: ["STOP"] })).text).toBe("kept ");
      expect(server.requests).toHaveLength(expected);
    }
    const sent = { model: "m", top_p: 0.5, max_completion_tokens: 99 };
    expect(server.requests.at(-1).body).toEqual({ ...sent, ...CHAT_REQUEST, ...STREAM_FIELDS });
    const refused = ["max_tokens", "stop", "temperature"];
    expect(client.getEffectiveSettings()).toEqual({ ...sent, base_url: server.url, refused });
    expect(client.settings).toMatchObject({ temperature: 0, max_tokens: 99 });
  });

  test("concurrent rejected requests keep the token limit, and one notice is emitted", async () => {
    using server = await startModelServer(respondAsReasoningModel);
    const client = createTestClient(server, { max_tokens: 99 });
    await Promise.all([sendRequest(client), sendRequest(client), sendRequest(client)]);
    expect(server.requests.at(-1).body.max_completion_tokens).toBe(99);
    expect(client.notices).toEqual(['test does not take "max_tokens"; sending "max_completion_tokens"']);
  });

  test("a value out of range halts the run and is not changed", async () => {
    using server = await startModelServer(() =>
      createErrorResponse(400, "Invalid temperature value, the valid range is [0, 2]"),
    );
    const error = await captureError(createTestClient(server, { temperature: 3 }));
    expect(error).toMatchObject({ blame: "input", message: expect.stringContaining('value of "temperature"') });
    expect(server.requests).toHaveLength(1);
  });

  test("rejected tools are not sent again", async () => {
    using server = await startModelServer(() => createErrorResponse(400, "m does not support tools"));
    const client = createTestClient(server);
    expect(await captureError(client, TOOL_REQUEST)).toBeInstanceOf(ToolsUnsupportedError);
    expect(await captureError(client, TOOL_REQUEST)).toBeInstanceOf(ToolsUnsupportedError);
    expect(server.requests).toHaveLength(1);
  });

  test("tools stay enabled after one rejection if they have succeeded before", async () => {
    using server = await startModelServer(
      respondInOrder(
        createBashResponse("ls"),
        createErrorResponse(400, "role 'tool' is not supported here"),
        createBashResponse("ls"),
      ),
    );
    const client = createTestClient(server);
    await sendRequest(client, TOOL_REQUEST);
    expect(await captureError(client, TOOL_REQUEST)).not.toBeInstanceOf(ToolsUnsupportedError);
    expect((await sendRequest(client, TOOL_REQUEST)).toolCalls).toHaveLength(1);
  });
});

describe("retries", () => {
  test.for([
    ["a 502", { status: 502, body: "<html>\nBad Gateway\n</html>" }],
    ["a page with 200", { body: "<html>Sign in</html>" }],
    ["an error with 200", { body: { error: { message: "upstream failed" } } }],
    ["no choices", { body: { choices: [] } }],
    ["broken JSON", { body: "{", headers: { "content-type": "application/json" } }],
    ["a reply that the server aborted", createTextResponse("Half", "insufficient_system_resource")],
    ["a truncated body", createPartialResponder((response) => response.destroy())],
  ])("%s is retried, with a one-line notice", async ([, badResponse]) => {
    using server = await startModelServer(respondInOrder(badResponse, createTextResponse("Hi")));
    const client = createTestClient(server);
    expect((await sendRequest(client)).text).toBe("Hi");
    expect(client.notices).toEqual([expect.stringMatching(/^test: .+; waiting [\d.]+ s to try again$/)]);
  });

  test("a stalled response body times out", async () => {
    using server = await startModelServer(createPartialResponder());
    expect((await captureError(createTestClient(server, { timeout: 0.2, retries: 0 }))).message).toMatch(
      /no reply within 0.2 s/,
    );
  });

  test("a persistent server error fails the request, not the run", async () => {
    using server = await startModelServer(() => createErrorResponse(500, "boom"));
    const error = await captureError(createTestClient(server, { retries: 2 }));
    expect(error).not.toBeInstanceOf(HaltError);
    expect(error.message).toMatch(/failed 3 times: HTTP 500.*boom/);
    expect(server.requests).toHaveLength(3);
  });

  test("a temporary rate limit waits for Retry-After with a notice, regardless of `retries`", async () => {
    const limited = { ...createErrorResponse(429, "Rate limit reached"), headers: { "retry-after": "1" } };
    using server = await startModelServer(respondInOrder(limited, createTextResponse("Hi")));
    const client = createTestClient(server, { retries: 0 });
    expect((await sendRequest(client)).waitedMs).toBeGreaterThan(950);
    expect(client.notices).toEqual([expect.stringContaining("waiting 1.0 s")]);
  });

  test.for([
    ["an exhausted quota", createErrorResponse(429, "No more.", { code: "insufficient_quota" }), "service"],
    [
      "a day's Retry-After",
      { ...createErrorResponse(429, "Slow down"), headers: { "retry-after": "86400" } },
      "service",
    ],
    ["a wrong key", createErrorResponse(401, "Incorrect API key"), "input"],
    ["an unknown model", createErrorResponse(404, "No such model"), "input"],
  ])("%s halts the run without a retry", async ([, reply, blame]) => {
    using server = await startModelServer(() => reply);
    const error = await captureError(createTestClient(server));
    expect(error).toBeInstanceOf(HaltError);
    expect([error.blame, server.requests.length]).toEqual([blame, 1]);
  });

  test("a 403 after a successful request fails only that request", async () => {
    using server = await startModelServer(
      respondInOrder(createTextResponse("Hi"), createErrorResponse(403, "Flagged")),
    );
    const client = createTestClient(server);
    await sendRequest(client);
    expect(await captureError(client)).not.toBeInstanceOf(HaltError);
  });

  test("an unreachable server halts the run with an error that names its URL", async () => {
    // Nothing listens on a client socket's local port, and no other test can bind it while the socket is open.
    using other = await startModelServer(() => {});
    const connection = connect({ host: "127.0.0.1", port: new URL(other.url).port, localAddress: "127.0.0.1" });
    await once(connection, "connect");
    const server = { url: `http://127.0.0.1:${connection.localPort}/v1` };
    const error = await captureError(createTestClient(server));
    connection.destroy();
    expect(error).toMatchObject({ blame: "service", message: expect.stringContaining(`Cannot reach ${server.url}`) });
  });

  test("a context overflow is not retried, even with status 500", async () => {
    using server = await startModelServer(() => createErrorResponse(500, "Context size has been exceeded."));
    expect(await captureError(createTestClient(server))).toBeInstanceOf(ContextOverflowError);
    expect(server.requests).toHaveLength(1);
  });

  test.for([
    ["headers", () => undefined],
    ["a body", createPartialResponder()],
    ["Retry-After", () => ({ ...createErrorResponse(429, "Slow down"), headers: { "retry-after": "500" } })],
  ])("an abort ends the wait for %s", async ([, respond]) => {
    const controller = new AbortController();
    using server = await startModelServer((...request) => {
      setTimeout(() => controller.abort(), 50);
      return respond(...request);
    });
    expect((await captureError(createTestClient(server), CHAT_REQUEST, controller.signal)).name).toBe("AbortError");
    expect(server.requests).toHaveLength(1);
  });
});

describe("tokens and cost", () => {
  const price = { input: 2, output: 10, cached: 1 };
  const usage = { prompt_tokens: 100, completion_tokens: 10 };

  test.for([
    ["plain", usage, [100, 10, 300e-6]],
    ["cached", { ...usage, prompt_tokens_details: { cached_tokens: 40 } }, [100, 10, 260e-6]],
    ["more cached than sent", { ...usage, prompt_tokens_details: { cached_tokens: 400 } }, [100, 10, 200e-6]],
    ["reasoning only in the total", { ...usage, total_tokens: 150 }, [100, 50, 700e-6]],
    ["missing", undefined, [null, null, null]],
    ["null", null, [null, null, null]],
    ["not counted", { prompt_tokens: 0, completion_tokens: 0 }, [null, null, null]],
  ])("token counts and cost are derived from usage that is %s", async ([, reportedUsage, expected]) => {
    using server = await startModelServer(() => createUsageResponse(reportedUsage));
    const { promptTokens, completionTokens, cost } = await sendRequest(createTestClient(server, { price }));
    expect([promptTokens, completionTokens, cost]).toEqual(expected);
  });

  test("a listed price applies only to that model at that provider", async () => {
    const getListedCost = async (model, base_url) =>
      (await resolvePriceFunction({ model, base_url }))?.({ prompt: 1000, cached: 0, completion: 100 }) ?? null;
    expect(await getListedCost("gpt-4o", "https://api.openai.com/v1")).toBeCloseTo(0.0035, 6);
    expect(await getListedCost("no-such-model", "https://api.openai.com/v1")).toBeNull();
    expect(await getListedCost("gpt-4o", "https://models.example.invalid/v1")).toBeNull();
    expect(await getListedCost("gpt-4o", "http://localhost:8000/v1")).toBeNull();
  });

  test("a sum with a null term is null", () => {
    expect([sumNullableValues([1, 2]), sumNullableValues([1, null])]).toEqual([3, null]);
  });
});

describe("API keys", () => {
  test("a placeholder API key is not redacted from a reply", async () => {
    using server = await startModelServer(respondInOrder(createTextResponse("return anything")));
    expect((await sendRequest(createTestClient(server, { apiKey: "anything" }))).text).toBe("return anything");
  });

  test("an API key that the server echoes is redacted from replies, errors, notices and settings", async () => {
    using server = await startModelServer(
      respondInOrder(
        createErrorResponse(500, `Oops ${API_KEY}`),
        createTextResponse(`Hi ${API_KEY}`),
        createErrorResponse(401, `Bad ${API_KEY}`),
      ),
    );
    const client = createTestClient(server, { apiKey: API_KEY });
    const outputs = [
      await sendRequest(client),
      await captureError(client),
      client.notices,
      client,
      client.getEffectiveSettings(),
    ];
    const text = inspect(outputs, { depth: null });
    for (const word of ["Oops", "Hi", "Bad"]) expect(text).toContain(`${word} [redacted]`);
    expect(text).not.toContain(API_KEY);
  });

  test("OPENAI_* variables have no effect on another server", async () => {
    using other = await startModelServer(() => createTextResponse("Wrong"));
    using server = await startModelServer(() => createTextResponse("Hi"));
    const env = {
      OPENAI_BASE_URL: other.url,
      OPENAI_API_KEY: "leak-key",
      OPENAI_ORG_ID: "leak-org",
      OPENAI_PROJECT_ID: "leak-project",
      OPENAI_CUSTOM_HEADERS: "x-extra: leak-header",
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    expect((await sendRequest(createTestClient(server, { env }))).text).toBe("Hi");
    expect(JSON.stringify(server.requests)).not.toMatch(/leak|authorization/);
  });

  test("a redirect is not followed, and halts the run", async () => {
    using other = await startModelServer(() => createTextResponse("Wrong"));
    using server = await startModelServer(() => ({ status: 307, body: "", headers: { location: other.url } }));
    const error = await captureError(createTestClient(server, { apiKey: API_KEY }));
    expect(error).toMatchObject({ blame: "input", message: expect.stringMatching(/redirects.*--base-url/) });
    expect([server.requests.length, other.requests.length]).toEqual([1, 0]);
  });
});

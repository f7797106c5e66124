import { once } from "node:events";
import { createServer } from "node:net";
import { brotliCompressSync, gzipSync, zstdCompressSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { API_KEY, startScriptedModel } from "../../../tests/support/installed-agents.ts";
import { createTextResponse, startModelServer } from "../../../tests/support/model-server.ts";
import { ContextOverflowError } from "../../platform/errors.ts";
import { JournaledModel } from "../../run/storage/response-journal.ts";
import { ModelClient } from "../client.ts";
import { modelEntrySchema } from "../config/model-entry.ts";
import { ModelProxy } from "./model-proxy.ts";
import { findForbiddenFeature, listToolResults, serializeIdentity } from "./request-body.ts";

const PATHS = { chat: "/v1/chat/completions", responses: "/v1/responses", anthropic: "/v1/messages" };
const TOOLS = [{ type: "function", function: { name: "bash" } }];
const EVENT_STREAM = { "content-type": "text/event-stream" };
const formatChunk = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`;

async function startProxy(api, server, { entry = {}, journal = [] } = {}) {
  const defaults = modelEntrySchema.parse({ model: "pinned", retries: 1, retry_min_wait: 0, ...entry });
  const config = { ...defaults, name: "pinned", api, base_url: server.url, apiKey: API_KEY };
  const client = new ModelClient(config, { env: {}, notify: () => {} });
  const model = new JournaledModel(client, [...journal], {
    requestReply: (request, _call, signal) => client.generate(request, signal),
    storeReply: (stored) => journal.push(JSON.parse(JSON.stringify(stored))),
  });
  const fatalError = Promise.withResolvers();
  const listener = { admitRequest: () => true, admitReply: () => true, onFatalError: fatalError.resolve };
  const controller = new AbortController();
  const { signal } = controller;
  const proxy = new ModelProxy({ api, model, hasNetwork: false, volatilePatterns: [], listener, signal });
  const socketServer = createServer((socket) => proxy.serveConnection(socket));
  await once(socketServer.listen(0, "127.0.0.1"), "listening");
  const sendRequest = (body, { path = PATHS[api], token = proxy.token, headers = {} } = {}) =>
    fetch(`http://127.0.0.1:${socketServer.address().port}${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, ...headers },
      body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
      signal,
    });
  const dispose = () => {
    controller.abort();
    socketServer.close();
  };
  return { proxy, model, journal, sendRequest, fatalError: fatalError.promise, [Symbol.dispose]: dispose };
}

describe.each(Object.keys(PATHS))("the %s API", (api) => {
  test.each([true, false])("with stream=%s, a reply is metered, and then reused from the journal", async (stream) => {
    using server = await startScriptedModel(api, () => ({ text: "héllo", calls: [["bash", { command: "ls" }]] }));
    using first = await startProxy(api, server);
    const text = await (await first.sendRequest({ model: "other", stream, metadata: { session: 1 } })).text();
    expect(server.requests[0].body.model).toBe("pinned");
    expect(first.journal[0].reply).toMatchObject({ text: "héllo", promptTokens: 1000, toolCalls: [{ name: "bash" }] });

    using second = await startProxy(api, server, { journal: first.journal });
    const response = await second.sendRequest({ model: "other", stream, metadata: { session: 2 } });
    expect(await response.text()).toBe(text);
    expect(second.model.usage.reused_calls).toBe(1);
    expect(server.requests).toHaveLength(1);
  });
});

test("another token or another path reaches no server", async () => {
  using server = await startScriptedModel("chat", () => ({ text: "hi" }));
  using client = await startProxy("chat", server);
  expect((await client.sendRequest({}, { token: API_KEY })).status).toBe(401);
  expect((await client.sendRequest({}, { path: "/v1/files" })).status).toBe(404);
  expect(server.requests).toEqual([]);
});

test("the user's sampling parameters replace the client's, and its feature headers are sent", async () => {
  using server = await startScriptedModel("anthropic", () => ({ text: "hi" }));
  using client = await startProxy("anthropic", server, { entry: { max_tokens: 99, reasoning_effort: "low" } });
  await client.sendRequest({ max_tokens: 32_000, top_k: 3 }, { headers: { "anthropic-beta": "a", cookie: "b" } });
  const [{ body, headers }] = server.requests;
  expect(body).toEqual({ model: "pinned", max_tokens: 99, top_k: 3, output_config: { effort: "low" } });
  expect(headers["anthropic-beta"]).toBe("a");
  expect(headers).not.toHaveProperty("cookie");
});

test("a stream arrives before the server has ended it, without the key", async () => {
  const { promise: serverResponse, resolve } = Promise.withResolvers();
  using server = await startModelServer((_body, _request, response) => {
    response.writeHead(200, EVENT_STREAM).write(formatChunk({ content: `key ${API_KEY}` }));
    resolve(response);
  });
  using client = await startProxy("chat", server);
  const reader = (await client.sendRequest({ stream: true })).body.pipeThrough(new TextDecoderStream()).getReader();
  expect((await reader.read()).value).toContain("key [redacted]");
  (await serverResponse).end(`${formatChunk({}, "stop")}data: [DONE]\n\n`);
  expect((await reader.read()).value).toContain("stop");
  expect(client.journal).toHaveLength(1);
});

test("a stream that is cut is a failure until the client's retry succeeds", async () => {
  using server = await startModelServer(() => ({
    headers: EVENT_STREAM,
    body: formatChunk({ content: "a" }) + (server.requests.length > 1 ? formatChunk({}, "stop") : ""),
  }));
  using client = await startProxy("chat", server);
  await expect(client.sendRequest({ stream: true }).then((response) => response.text())).rejects.toThrow();
  expect(client.proxy.unresolvedFailure).toMatchObject({ code: "provider_error" });
  await (await client.sendRequest({ stream: true })).text();
  expect(client.proxy.unresolvedFailure).toBeUndefined();
});

test("a client that repeats a cut stream without end is stopped", async () => {
  using server = await startModelServer(() => ({ headers: EVENT_STREAM, body: formatChunk({ content: "a" }) }));
  using client = await startProxy("chat", server);
  const sendStreamRequest = () => client.sendRequest({ stream: true }).then((response) => response.text());
  for (let count = 1; count < 20; count++) await expect(sendStreamRequest()).rejects.toThrow();
  sendStreamRequest().catch(() => {});
  expect(await client.fatalError).toMatchObject({ code: "provider_error" });
});

test("a context overflow in the middle of a stream reaches the client as the server's event", async () => {
  const error = { code: "context_length_exceeded", message: "Your input exceeds the context window of this model." };
  const failure = `data: ${JSON.stringify({ type: "response.failed", response: { status: "failed", error } })}\n\n`;
  const { promise: serverResponse, resolve } = Promise.withResolvers();
  using server = await startModelServer((_body, _request, response) => {
    response.writeHead(200, EVENT_STREAM).write('data: {"type":"response.created"}\n\n');
    resolve(response);
  });
  using client = await startProxy("responses", server);
  const response = await client.sendRequest({ stream: true });
  (await serverResponse).end(failure);
  expect(await response.text()).toContain(failure);
  expect(client.proxy.unresolvedFailure).toBeInstanceOf(ContextOverflowError);
});

test("a request without tools does not resolve the failure of one with tools", async () => {
  const rejection = { status: 400, body: { error: { message: "bad tools" } } };
  using server = await startScriptedModel("chat", (_turn, { tools }) => (tools ? rejection : { text: "A title" }));
  using client = await startProxy("chat", server);
  await client.sendRequest({ tools: TOOLS });
  expect((await client.sendRequest({})).status).toBe(200);
  expect(client.proxy.unresolvedFailure).toMatchObject({ code: "model_request_failed" });
});

test("a rate-limit error is retried without the client", async () => {
  const rateLimit = { status: 429, headers: { "retry-after-ms": "1" }, body: { error: { message: "slow down" } } };
  using server = await startScriptedModel("chat", () => (server.requests.length > 1 ? { text: "hi" } : rateLimit));
  using client = await startProxy("chat", server);
  expect((await client.sendRequest({ stream: true })).status).toBe(200);
  expect(client.proxy.unresolvedFailure).toBeUndefined();
});

test.each([
  ["gzip", gzipSync],
  ["br", brotliCompressSync],
  ["zstd", zstdCompressSync],
])("a request body in %s is decompressed", async (encoding, compress) => {
  using server = await startScriptedModel("chat", () => ({ text: "hi" }));
  using client = await startProxy("chat", server);
  const headers = { "content-encoding": encoding };
  await client.sendRequest(compress('{"seed":7}'), { headers });
  expect(server.requests[0].body.seed).toBe(7);
  expect((await client.sendRequest(Buffer.from("not compressed"), { headers })).status).toBe(400);
});

test("concurrent requests are reused in any order, and their shared latency counts once", async () => {
  const { promise: bothArrived, resolve } = Promise.withResolvers();
  using server = await startScriptedModel("chat", async (_turn, { seed }) => {
    if (server.requests.length === 2) setTimeout(resolve, 100);
    await bothArrived;
    return { text: `reply ${seed}` };
  });
  using first = await startProxy("chat", server);
  await Promise.all([1, 2].map((seed) => first.sendRequest({ seed })));
  using second = await startProxy("chat", server, { journal: first.journal });
  for (const { body } of server.requests.toReversed())
    expect(await (await second.sendRequest({ seed: body.seed })).text()).toContain(`reply ${body.seed}`);
  expect(second.model.usage.reused_calls).toBe(2);
  const totalLatencyMs = first.journal[0].reply.tookMs + first.journal[1].reply.tookMs;
  expect(-second.model.waitedMs).toBeLessThan(totalLatencyMs - 50);
});

test("Ollama's silent truncation of the prompt halts the run", async () => {
  const usage = { prompt_tokens: 4096, completion_tokens: 1 };
  using server = await startModelServer(() => ({
    body: { ...createTextResponse("hi").body, usage, system_fingerprint: "fp_ollama" },
  }));
  using client = await startProxy("chat", server);
  client.sendRequest({ tools: TOOLS, messages: [{ role: "user", content: "word ".repeat(9000) }] }).catch(() => {});
  expect((await client.fatalError).message).toContain("drops part of the prompt");
});

test("a call of a client's built-in Responses tool is a tool call", async () => {
  const output = [{ type: "tool_search_call", call_id: "a", arguments: { query: "widgets" } }];
  using server = await startModelServer(() => ({ body: { output } }));
  using client = await startProxy("responses", server);
  await client.sendRequest({});
  expect(client.journal[0].reply.toolCalls).toEqual([
    { id: "a", name: "tool_search", arguments: '{"query":"widgets"}' },
  ]);
  const input = [{ type: "tool_search_output", call_id: "a", tools: [] }];
  expect(listToolResults("responses", { input })).toEqual([{ callId: "a", text: "[]" }]);
});

test("an inline file is hashed in the text from which tokens are estimated", () => {
  const serializeFile = (data) => serializeIdentity({ a: { data }, b: `data:image/png;base64,${data}` }, []);
  expect(serializeFile("A".repeat(5000)).length).toBeLessThan(200);
  expect(serializeFile("A".repeat(5000))).not.toBe(serializeFile("B".repeat(5000)));
});

test("a rejection is passed to the client without the key", async () => {
  using server = await startModelServer(() => ({ status: 400, body: { error: { message: `bad field ${API_KEY}` } } }));
  using client = await startProxy("chat", server);
  const response = await client.sendRequest({});
  expect(response.status).toBe(400);
  expect(await response.json()).toEqual({ error: { message: "bad field [redacted]" } });
  expect(client.proxy.unresolvedFailure).toMatchObject({ code: "model_request_failed" });
});

test("a server error is retried, and is fatal if it lasts", async () => {
  using server = await startModelServer(() => ({ status: 500, body: { error: { message: "down" } } }));
  using client = await startProxy("chat", server);
  client.sendRequest({}).catch(() => {});
  expect(await client.fatalError).toMatchObject({ code: "model_request_failed" });
  expect(server.requests).toHaveLength(2);
});

test.each([
  { tools: [{ type: "web_search_20250305", name: "web_search" }] },
  { tools: [{ type: "namespace", tools: [{ type: "mcp" }] }] },
  { input: [{ type: "additional_tools", tools: [{ type: "web_search" }] }] },
  { web_search_options: {} },
  { mcp_servers: [{ url: "https://example.com" }] },
  { messages: [{ content: [{ type: "document", source: { type: "url", url: "https://example.com/a.pdf" } }] }] },
])("%j is refused only without a network", (body) => {
  expect(findForbiddenFeature(body, false)).toContain("no network");
  expect(findForbiddenFeature(body, true)).toBeUndefined();
});

test("a client's own tool is allowed whatever its name", () => {
  const tools = [{ name: "web_search" }, { type: "function", function: { name: "web_search" } }];
  expect(findForbiddenFeature({ tools }, false)).toBeUndefined();
});

test.each([
  ["chat", { messages: [{ role: "tool", tool_call_id: "a", content: "out" }] }],
  ["responses", { input: [{ type: "custom_tool_call_output", call_id: "a", output: [{ text: "out" }] }] }],
  ["anthropic", { messages: [{ content: [{ type: "tool_result", tool_use_id: "a", content: [{ text: "out" }] }] }] }],
])("tool results are read from a %s request", (api, body) => {
  expect(listToolResults(api, body)).toEqual([{ callId: "a", text: "out" }]);
});

test("volatile text does not distinguish two requests, and other text does", () => {
  const serializeInput = (input) => serializeIdentity({ input }, [/took \d+/g]);
  expect(serializeInput("ok, took 1")).toBe(serializeInput("ok, took 2"));
  expect(serializeInput("ok, took 1")).not.toBe(serializeInput("failed, took 1"));
});

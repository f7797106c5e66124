import { describe, expect, test } from "vitest";
import { HaltError } from "../../orchestrator/platform/errors.ts";
import { MOCK_MODELS, ProviderMock } from "../../tests/support/api-mocks/provider-mock.ts";
import { createTestClient } from "../../tests/support/model-client.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  startModelServer,
} from "../../tests/support/model-server.ts";
import { codeActAgent } from "./agent.ts";

const agent = await codeActAgent();
const OUTPUT = "epoch 1: loss went down a little\n".repeat(30);
const CHAT_APIS = ["chat", "responses", "anthropic"];

const getScriptedReply = (turn) => ({
  reasoning: `Plan ${turn}.`,
  calls: [["execute_bash", { command: `step ${turn}` }]],
});

/** Runs `stepCount` steps, each of which prints `OUTPUT`, and returns their actions. */
async function runSteps(server, stepCount, settings) {
  const model = createTestClient(server, settings);
  const { signal } = new AbortController();
  const generator = agent.act({ task: { instruction: "The task" }, model, maxIterations: stepCount, signal });
  const actions = [];
  while (actions.length < stepCount) {
    const { done, value } = await generator.next({ observation: "run", content: OUTPUT, extras: { exit_code: 0 } });
    expect(done).toBe(false);
    actions.push(value);
  }
  return actions;
}

test.for([
  ...CHAT_APIS.map((api) => ({ api, model: MOCK_MODELS[api] })),
  { api: "chat", model: "anthropic/claude-sonnet-5-5", cacheRule: "anthropic" },
])("50 steps of $model on $api read 90% of their prompt tokens from the cache", async ({ cacheRule, ...settings }) => {
  const mock = new ProviderMock(settings.api, getScriptedReply, { cacheRule });
  using server = await startModelServer(mock.handleRequest);
  const actions = await runSteps(server, 50, settings);
  expect(mock.refusals).toEqual([]);
  expect(mock.cachedShare).toBeGreaterThan(0.9);
  expect(actions.at(-1).reasoning_content).toBe("Plan 49.");
});

test.for(CHAT_APIS)("on %s, the history is shortened rarely and no reasoning is refused afterwards", async (api) => {
  const mock = new ProviderMock(api, getScriptedReply, { contextTokens: 12_000 });
  using server = await startModelServer(mock.handleRequest);
  await runSteps(server, 50, { api, model: MOCK_MODELS[api] });
  expect(mock.refusals.filter((message) => !message.includes("too long"))).toEqual([]);
  expect(mock.refusals.length).toBeGreaterThan(0);
  expect(mock.refusals.length).toBeLessThan(5);
});

describe("a refusal in unknown words", () => {
  const refusal = createErrorResponse(400, "请求失败");

  test("is survived if a shorter prompt is accepted", async () => {
    using server = await startModelServer(({ messages }) =>
      JSON.stringify(messages).length > 8000 ? refusal : createBashResponse("ls"),
    );
    expect(await runSteps(server, 15)).toHaveLength(15);
  });

  test("does not shorten the history if it is a limit of the account", async () => {
    const limited = createErrorResponse(429, "Request too large for m on tokens per min (TPM)");
    using server = await startModelServer(() => (server.requests.length > 3 ? limited : createBashResponse("ls")));
    await expect(runSteps(server, 15)).rejects.toMatchObject({ code: "model_request_failed" });
    expect(server.requests).toHaveLength(4);
  });

  test("is an error, not a context overflow, if a shorter prompt is refused too", async () => {
    using server = await startModelServer(() => (server.requests.length > 3 ? refusal : createBashResponse("ls")));
    await expect(runSteps(server, 15)).rejects.toMatchObject({ code: "model_request_failed" });
  });
});

describe("a server that drops part of the prompt", () => {
  const countTokens = (value) => Math.ceil(JSON.stringify(value).length / 4);
  const createCountedResponse = (prompt_tokens, response = createBashResponse("ls")) => ({
    body: { ...response.body, usage: { prompt_tokens, completion_tokens: 1 } },
  });

  /** Removes the oldest messages after the system prompt until the request fits, as Ollama does. */
  function countAfterDropping({ tools, messages }) {
    const kept = [...messages];
    while (countTokens([tools, kept]) > 4096) kept.splice(1, 1);
    return countTokens([tools, kept]);
  }

  test.for([
    ["messages", countAfterDropping],
    ["tokens", ({ tools, messages }) => Math.min(3000, countTokens([tools, messages]))],
  ])("halts the run within two requests of dropping %s", async ([, countPrompt]) => {
    using server = await startModelServer((body) => createCountedResponse(countPrompt(body)));
    const error = await runSteps(server, 30).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(HaltError);
    expect(error.message).toContain("OLLAMA_CONTEXT_LENGTH");
    const cutRequests = server.requests.filter(
      ({ body }) => countPrompt(body) < countTokens([body.tools, body.messages]),
    );
    expect(cutRequests.length).toBeGreaterThan(0);
    expect(cutRequests.length).toBeLessThanOrEqual(2);
  });

  test("halts the run at a first prompt that was cut to the window", async () => {
    using server = await startModelServer(() => createCountedResponse(4096));
    const request = { prompt: "word ".repeat(6000) };
    await expect(createTestClient(server).generate(request, new AbortController().signal)).rejects.toBeInstanceOf(
      HaltError,
    );
  });

  test("is not suspected if it always reports the same count", async () => {
    using server = await startModelServer(() => createCountedResponse(1000));
    expect(await runSteps(server, 30)).toHaveLength(30);
  });

  test("is not suspected if its chat template omits earlier reasoning", async () => {
    const longReasoning = `<think>${"Let me see. ".repeat(900)}</think>`;
    // The template keeps the reasoning of the latest reply only.
    using server = await startModelServer(({ messages }) => {
      const shown = messages.map(({ content }, index) =>
        index < messages.length - 2 ? content.replace(longReasoning, "") : content,
      );
      const text = `${messages.length % 4 ? longReasoning : ""}<execute_bash>ls</execute_bash>`;
      return createCountedResponse(countTokens(shown), createTextResponse(text));
    });
    expect(await runSteps(server, 8, { tool_calls: "text" })).toHaveLength(8);
  });
});

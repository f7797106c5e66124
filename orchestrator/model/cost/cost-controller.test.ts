import { setMaxListeners } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createTestClient, respondInOrder } from "../../../tests/support/model-client.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "../../../tests/support/model-server.ts";
import { createTestHost } from "../../../tests/support/proctor.ts";
import { CostLimitError } from "../../platform/errors.ts";
import { ReplyCache } from "../middleware/reply-cache.ts";
import { CostController } from "./cost-controller.ts";

const signal = new AbortController().signal;
setMaxListeners(0, signal);
const CHAT_REQUEST = { messages: [{ role: "user", content: "Hello" }] };

/** Creates a model whose completion tokens cost one dollar each. `getReplyTokens` returns each reply's token count. */
function createPricedModel(getReplyTokens, settings = {}) {
  const model = {
    name: "m",
    paid: 0,
    settings,
    getEffectiveSettings: () => settings,
    getPriceFunction: async () => (tokens) => tokens.completion,
    generate: async () => {
      const cost = await getReplyTokens();
      model.paid += cost;
      return { text: "", toolCalls: [], promptTokens: 1, completionTokens: cost, cost, waitedMs: 0 };
    },
  };
  return model;
}

async function createController(model, options) {
  const controller = new CostController(options);
  await controller.registerModel(model);
  return controller;
}

const generateConcurrentReplies = (controller, model, count) =>
  Promise.allSettled(
    Array.from({ length: count }, () => controller.generateWithinBudget(model, CHAT_REQUEST, { signal })),
  );

describe("cost limits", () => {
  test("with a token limit, no completion order exceeds the cost limit, and no affordable request is rejected", async () => {
    const lengths = fc.array(fc.integer({ min: 0, max: 10 }), { minLength: 1, maxLength: 30 });
    const property = fc.asyncProperty(fc.scheduler(), lengths, fc.nat(120), async (scheduler, replies, maxCost) => {
      const remainingReplies = [...replies];
      const model = createPricedModel(() => scheduler.schedule(Promise.resolve(remainingReplies.pop())), {
        max_tokens: 10,
      });
      const results = await scheduler.waitFor(
        generateConcurrentReplies(await createController(model, { maxCost }), model, replies.length),
      );
      expect(model.paid).toBeLessThanOrEqual(maxCost);
      if (results.some(({ status }) => status === "rejected")) expect(model.paid).toBeGreaterThan(maxCost - 10);
    });
    await fc.assert(property, { seed: 1 });
  });

  test("without a token limit, concurrent requests with equally long replies do not exceed the cost limit", async () => {
    const model = createPricedModel(() => 30_000);
    await generateConcurrentReplies(await createController(model, { maxCost: 200_000 }), model, 50);
    expect(model.paid).toBe(180_000);
  });

  test("a high cost limit allows concurrent requests, and a failed request releases its reservation", async () => {
    let calls = 0;
    let inFlightCount = 0;
    let maxInFlight = 0;
    const model = createPricedModel(async () => {
      if (++calls === 1) throw new Error("boom");
      maxInFlight = Math.max(maxInFlight, ++inFlightCount);
      await new Promise(setImmediate);
      inFlightCount--;
      return 1;
    });
    await generateConcurrentReplies(await createController(model, { maxCost: 1e9 }), model, 10);
    expect([model.paid, maxInFlight]).toEqual([9, 9]);
  });

  test("replies without token counts are charged by estimated length, also on resume", async () => {
    using server = await startModelServer(() => ({
      body: { choices: createTextResponse("x".repeat(300)).body.choices },
    }));
    const model = createTestClient(server, { price: { input: 0, output: 1e6 } });
    const priorReply = await model.generate(CHAT_REQUEST, signal);
    const controller = await createController(model, { maxCost: 350 });
    await controller.addPriorCost("run", model, [priorReply]);
    await generateConcurrentReplies(controller, model, 10);
    expect([priorReply.cost, server.requests.length, controller.budget.spent]).toEqual([null, 3, 300]);
  });

  test("timed-out attempts are charged, and retries stop at the cost limit", async () => {
    using server = await startModelServer(() => {});
    const model = createTestClient(server, {
      price: { input: 0, output: 1e6 },
      max_tokens: 10,
      timeout: 0.02,
      retries: 5,
    });
    const controller = await createController(model, { maxCost: 25 });
    const results = await generateConcurrentReplies(controller, model, 3);
    expect([controller.budget.spent, ...results.map(({ reason }) => reason.blame)]).toEqual([
      20,
      ...Array(3).fill("budget"),
    ]);
  });

  test("an instance's limit includes its earlier attempts, and does not affect other instances", async () => {
    const model = createPricedModel(() => 4);
    const controller = await createController(model, { maxInstanceCost: 10 });
    const budget = controller.createInstanceBudget([{ model, replies: [{ cost: 4, completionTokens: 4 }] }]);
    await controller.generateWithinBudget(model, CHAT_REQUEST, { budget, signal });
    await expect(controller.generateWithinBudget(model, CHAT_REQUEST, { budget, signal })).rejects.toBeInstanceOf(
      CostLimitError,
    );
    await controller.generateWithinBudget(model, CHAT_REQUEST, { budget: controller.createInstanceBudget([]), signal });
    expect(model.paid).toBe(8);
  });
});

describe("the reply cache", () => {
  const createCachedClient = (host = createTestHost()) => {
    const controller = new CostController({ cache: new ReplyCache(host) });
    return {
      host,
      ask: (model, cacheKey = 0) => controller.generateWithinBudget(model, CHAT_REQUEST, { cacheKey, signal }),
    };
  };

  test("a cache hit requires the same cache key, model, settings and server", async () => {
    using server = await startModelServer(() => createTextResponse(`Reply ${server.requests.length}`));
    const { ask: sendRequest } = createCachedClient();
    const first = await sendRequest(createTestClient(server));
    expect(await sendRequest(createTestClient(server))).toMatchObject({ text: first.text, cost: 0, cached: true });
    await sendRequest(createTestClient(server), 1);
    for (const other of [{ model: "n" }, { temperature: 1 }, { base_url: server.origin }])
      await sendRequest(createTestClient(server, other));
    expect(server.requests).toHaveLength(5);
  });

  test("a cache hit restores the parameters that the server had rejected", async () => {
    using server = await startModelServer(
      respondInOrder(createErrorResponse(400, "Unsupported parameter: 'temperature'"), createTextResponse("Hi")),
    );
    const { ask: sendRequest } = createCachedClient();
    const clients = [createTestClient(server, { temperature: 0 }), createTestClient(server, { temperature: 0 })];
    for (const client of clients) await sendRequest(client);
    expect([server.requests.length, clients[1].getEffectiveSettings().refused]).toEqual([2, ["temperature"]]);
  });

  test("a corrupt entry is a cache miss, and a write failure loses no reply", async () => {
    using server = await startModelServer(() => createTextResponse("Hi"));
    const { ask: sendRequest, host } = createCachedClient();
    await sendRequest(createTestClient(server));
    const name = readdirSync(host.cacheFolder, { recursive: true }).find((path) => path.endsWith(".json"));
    writeFileSync(join(host.cacheFolder, name), '{"reply":');
    expect((await sendRequest(createTestClient(server))).cached).toBeUndefined();
    const blocked = createCachedClient({ ...host, cacheFolder: join(host.cacheFolder, name) });
    for (const cacheKey of [0, 1]) expect((await blocked.ask(createTestClient(server), cacheKey)).text).toBe("Hi");
    expect(host.notices).toEqual([expect.stringContaining("Cannot write to the reply cache")]);
  });
});

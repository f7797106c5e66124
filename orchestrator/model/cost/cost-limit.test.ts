import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { HaltError } from "../../platform/errors.ts";
import { CostController } from "./cost-controller.ts";
import { RequestJournal } from "./request-journal.ts";
import { MAX_REPLY_TOKENS } from "./token-estimates.ts";

const REQUEST = { messages: [{ role: "user", content: "Hello" }] };
const getPrice = ({ prompt, completion }) => (prompt * 3 + completion * 15) / 1e6;
const waitForMicrotasks = () => new Promise(setImmediate);

/** Creates a model that bills each request on arrival, and leaves it in `inFlight` until the test resolves it. */
function createBillingModel(getReplyTokens, settings, inFlight, bills) {
  return {
    name: "m",
    settings,
    getEffectiveSettings: () => settings,
    getPriceFunction: async () => getPrice,
    generate: async (_request, _signal, onResponseLost) => {
      for (;;) {
        const completion = Math.min(getReplyTokens(), settings.max_tokens ?? MAX_REPLY_TOKENS);
        const cost = getPrice({ prompt: 10, completion });
        bills.push(cost);
        const outcome = await new Promise((resolve) => inFlight.push(resolve));
        if (outcome === "reply")
          return { text: "", toolCalls: [], promptTokens: 10, completionTokens: completion, cost, waitedMs: 0 };
        await onResponseLost();
      }
    },
  };
}

/**
 * Runs commands under one limit until one halts. Each event ends one request in flight, or kills the command, of which
 * only the request journal and the stored replies remain.
 */
async function simulateCommands({ replyLengths, workerCount, maxTokens, maxCost, events }, path) {
  const bills = [];
  const storedReplies = [];
  const remainingEvents = [...events];
  const getReplyTokens = () => replyLengths[bills.length] ?? 50_000;
  for (;;) {
    const inFlight = [];
    const model = createBillingModel(getReplyTokens, { max_tokens: maxTokens }, inFlight, bills);
    const controller = new CostController({ maxCost });
    using requests = new RequestJournal(path);
    await requests.loadFile();
    await controller.addPriorCost("run", model, storedReplies, requests.listLostRequests());
    const errors = [];
    const runWorker = async () => {
      const context = { journal: { requests, subject: "a", role: "agent" }, signal: new AbortController().signal };
      for (;;) {
        const reply = await controller.generateWithinBudget(model, REQUEST, context);
        storedReplies.push(reply);
        requests.confirmReplyStored(reply);
      }
    };
    for (let index = 0; index < workerCount; index++) runWorker().catch((error) => errors.push(error));
    for (;;) {
      await waitForMicrotasks();
      if (inFlight.length === 0) return { bills, storedReplies, errors, lostRequests: requests.listLostRequests() };
      const { outcome, index } = remainingEvents.shift() ?? { outcome: "reply", index: 0 };
      if (outcome === "kill") break;
      inFlight.splice(index % inFlight.length, 1)[0](outcome);
    }
  }
}

test("no reply lengths, worker count, timeouts or kills exceed the cost limit by more than one reply", async () => {
  const directory = createTemporaryDirectory();
  const replyLength = fc.oneof(fc.nat(100), fc.nat(MAX_REPLY_TOKENS), fc.constant(MAX_REPLY_TOKENS));
  const outcome = fc.constantFrom(...Array(8).fill("reply"), "timeout", "kill");
  const scenarios = fc.record({
    replyLengths: fc.array(replyLength, { maxLength: 80, size: "max" }),
    workerCount: fc.integer({ min: 1, max: 64 }),
    maxTokens: fc.constantFrom(undefined, undefined, 30_000),
    maxCost: fc.integer({ min: 1, max: 600 }).map((tenths) => tenths / 10),
    events: fc.array(fc.record({ outcome, index: fc.nat(63) }), { maxLength: 60, size: "max" }),
  });
  const sumCosts = (costs) => costs.reduce((sum, cost) => sum + cost, 0);
  let runCount = 0;
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    const path = join(directory, `${runCount++}.jsonl`);
    const { bills, storedReplies, errors, lostRequests } = await simulateCommands(scenario, path);
    const allowedExcess = scenario.maxTokens ? 0 : (bills.at(-1) ?? 0);
    expect(sumCosts(bills)).toBeLessThanOrEqual(scenario.maxCost + allowedExcess + 1e-6);
    expect(storedReplies.length + lostRequests.length).toBe(bills.length);
    expect(errors).toHaveLength(scenario.workerCount);
    expect(errors[0]).toBeInstanceOf(HaltError);
    const [, lowerBoundWords, statedCost] = /reached: (at least )?\$([\d.]+) is spent/.exec(errors[0].message);
    expect(Math.abs(statedCost - sumCosts(storedReplies.map(({ cost }) => cost)))).toBeLessThan(0.0051);
    expect(lowerBoundWords !== undefined).toBe(lostRequests.length > 0);
  });
  await fc.assert(property, { seed: 14, numRuns: 200 });
});

test("a run far from its limit sends every worker's first request at once", async () => {
  const inFlight = [];
  const model = createBillingModel(() => 100, {}, inFlight, []);
  const controller = new CostController({ maxCost: 100 });
  const context = { signal: new AbortController().signal };
  for (let index = 0; index < 32; index++) void controller.generateWithinBudget(model, REQUEST, context);
  await waitForMicrotasks();
  expect(inFlight).toHaveLength(32);
});

test("a provider's default token limit does not make a low cost limit reject the first request", async () => {
  const model = {
    settings: {},
    getEffectiveSettings: () => ({ max_tokens: 64_000 }),
    getPriceFunction: async () => getPrice,
  };
  const controller = new CostController({ maxCost: 0.1, maxInstanceCost: 0.1 });
  const context = { budget: controller.createInstanceBudget([]), signal: new AbortController().signal };
  using reservation = await controller.reserveRequest(model, { promptTokens: 100 }, context);
  reservation.settleReply({ promptTokens: 100, completionTokens: 10, cost: 0.01 });
  expect(controller.budget.spent).toBe(0.01);
});

test("an attempt that was billed without a reply is charged its reported cost, also in a later command", async () => {
  const path = join(createTemporaryDirectory(), "requests.jsonl");
  const model = createBillingModel(() => 0, {}, [], []);
  using requests = new RequestJournal(path);
  const context = { journal: { requests, subject: "a", role: "agent" }, signal: new AbortController().signal };
  const reservation = await new CostController().reserveRequest(model, { promptTokens: 10 }, context);
  reservation.settleLostAttempt({ promptTokens: 10, completionTokens: 5, cost: 0.25 });
  await requests.compactFile();
  using laterRequests = new RequestJournal(path);
  await laterRequests.loadFile();
  const controller = new CostController({ maxCost: 1 });
  await controller.addPriorCost("run", model, [], laterRequests.listLostRequests());
  expect(controller.budget.spent).toBe(0.25);
  expect(controller.lostRequests.count).toBe(0);
});

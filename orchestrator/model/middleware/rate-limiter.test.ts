import { setMaxListeners } from "node:events";
import { afterEach, describe, expect, test, vi } from "vitest";
import { createTestClient } from "../../../tests/support/model-client.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "../../../tests/support/model-server.ts";
import { createGate } from "../../../tests/support/tasks.ts";
import { HaltError } from "../../platform/errors.ts";
import { RateLimiter } from "./rate-limiter.ts";

const NEVER_ABORTED_SIGNAL = new AbortController().signal;
setMaxListeners(0, NEVER_ABORTED_SIGNAL);
const CHAT_REQUEST = { messages: [{ role: "user", content: "Hello" }] };

/** Creates a limiter on fake timers. `sent` lists each request's send time in seconds, and its release callback. */
function createTestLimiter(limits) {
  vi.useFakeTimers();
  const limiter = new RateLimiter(limits, () => {});
  const start = performance.now();
  const sent = [];
  const sendRequests = (count, tokens = 0, signal = NEVER_ABORTED_SIGNAL) =>
    Array.from({ length: count }, () =>
      limiter.acquirePermit(tokens, signal).then((end) => sent.push({ at: (performance.now() - start) / 1000, end })),
    );
  const advanceAndGetSendTimes = async (seconds) => {
    await vi.advanceTimersByTimeAsync(seconds * 1000);
    return sent.map(({ at }) => at);
  };
  return { sendRequests, sent, advanceAndGetSendTimes };
}

afterEach(() => vi.useRealTimers());

test("requests per minute are evenly spaced", async () => {
  const { sendRequests, advanceAndGetSendTimes } = createTestLimiter({ requests_per_minute: 20 });
  sendRequests(4);
  expect(await advanceAndGetSendTimes(100)).toEqual([0, 3, 6, 9]);
});

test("no minute exceeds tokens_per_minute, and a request above the limit runs alone in its minute", async () => {
  const { sendRequests, advanceAndGetSendTimes } = createTestLimiter({ tokens_per_minute: 1000 });
  sendRequests(5, 400);
  sendRequests(1, 5000);
  sendRequests(1, 1);
  expect(await advanceAndGetSendTimes(1000)).toEqual([0, 0, 60, 60, 120, 180, 240]);
});

test("the server's token count replaces the estimate", async () => {
  const { sendRequests, sent, advanceAndGetSendTimes } = createTestLimiter({ tokens_per_minute: 1000 });
  sendRequests(3, 600);
  await advanceAndGetSendTimes(5);
  sent[0].end({ answered: true, tokens: 100 });
  await advanceAndGetSendTimes(5);
  sent[1].end({ answered: true, tokens: 900 });
  expect(await advanceAndGetSendTimes(100)).toEqual([0, 5, 65]);
});

test("a burst of rate limits halves the concurrency once, Retry-After delays all requests, and successes restore it", async () => {
  const { sendRequests, sent, advanceAndGetSendTimes } = createTestLimiter({});
  sendRequests(8);
  await advanceAndGetSendTimes(0);
  for (const { end } of sent.splice(0)) end({ limited: true, retryAfterMs: 7000 });
  sendRequests(200);
  expect(await advanceAndGetSendTimes(10)).toEqual([7, 7, 7, 7]);
  for (let responseCount = 0; responseCount < 40; responseCount++) {
    sent.shift().end({ answered: true });
    await advanceAndGetSendTimes(0);
  }
  expect(sent.length).toBeGreaterThanOrEqual(8);
});

test("an aborted request leaves the queue and clears its timer", async () => {
  const { sendRequests, advanceAndGetSendTimes } = createTestLimiter({ requests_per_minute: 1 });
  const controller = new AbortController();
  const [, second] = sendRequests(2, 0, controller.signal);
  controller.abort(new Error("stop"));
  await expect(second).rejects.toThrow("stop");
  expect(vi.getTimerCount()).toBe(0);
  expect(await advanceAndGetSendTimes(100)).toEqual([0]);
});

describe("a client", () => {
  test("reduces its concurrency after rate limits, and gets every reply", async () => {
    const burst = createGate();
    let inFlightCount = 0;
    let maxInFlight = 0;
    using server = await startModelServer(async () => {
      const requestNumber = server.requests.length;
      if (requestNumber === 8) burst.open();
      await burst.opened;
      if (requestNumber <= 8) return createErrorResponse(429, "Slow down");
      maxInFlight = Math.max(maxInFlight, ++inFlightCount);
      await new Promise(setImmediate);
      inFlightCount--;
      return createTextResponse("Hi");
    });
    const client = createTestClient(server);
    const replies = await Promise.all(
      Array.from({ length: 8 }, () => client.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL)),
    );
    expect(replies.map(({ text }) => text)).toEqual(Array(8).fill("Hi"));
    expect(client.notices).toContain("test: sending 4 at a time, and more as the server allows");
    expect(maxInFlight).toBeLessThan(8);
  });

  test.for([
    ["an exhausted quota", createErrorResponse(429, "No more.", { code: "insufficient_quota" })],
    ["a wrong key", createErrorResponse(401, "Incorrect API key")],
  ])("%s also rejects the queued requests without sending them", async ([, reply]) => {
    using server = await startModelServer(() => reply);
    const client = createTestClient(server, { requests_per_minute: 0.01 });
    const errors = await Promise.all(
      [1, 2, 3].map(() => client.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL).catch((error) => error)),
    );
    expect(errors.map((error) => error instanceof HaltError)).toEqual([true, true, true]);
    expect(server.requests).toHaveLength(1);
  });

  test("reports the time queued in the rate limiter as waitedMs", async () => {
    using server = await startModelServer(() => createTextResponse("Hi"));
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
    const client = createTestClient(server, { requests_per_minute: 2 });
    await client.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL);
    const second = client.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL);
    await vi.advanceTimersByTimeAsync(30_000);
    expect(await second).toMatchObject({ waitedMs: 30_000, tookMs: 0 });
  });

  test("shares its rate limiter with another role only for the same model", async () => {
    using server = await startModelServer(() => createTextResponse("Hi"));
    const agent = createTestClient(server, { requests_per_minute: 0.01 });
    const same = createTestClient(server);
    const other = createTestClient(server, { model: "other" });
    for (const client of [same, other]) client.shareRateLimiter(agent);
    await agent.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL);
    const controller = new AbortController();
    const queuedRequest = same.generate(CHAT_REQUEST, controller.signal);
    await other.generate(CHAT_REQUEST, NEVER_ABORTED_SIGNAL);
    controller.abort();
    await expect(queuedRequest).rejects.toThrow();
    expect(server.requests.map(({ body }) => body.model)).toEqual(["m", "other"]);
  });
});

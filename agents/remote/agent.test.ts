import { once } from "node:events";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import WebSocket from "ws";
import { Listener } from "../../orchestrator/server/listener.ts";
import { createTestHost } from "../../tests/support/proctor.ts";
import { createRemoteAgentFactory } from "./agent.ts";

const TIMEOUT_MS = 1000;
const { signal } = new AbortController();
const context = { task: { instruction: "Do it." }, maxIterations: 5, signal };

beforeEach(() => vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => vi.useRealTimers());

const receiveMessage = async (socket) => JSON.parse((await once(socket, "message"))[0]);

async function startServer() {
  const listener = await Listener.openPort(0);
  const host = createTestHost();
  const createAgent = createRemoteAgentFactory(TIMEOUT_MS);
  createAgent.serve(listener, host);
  const run = new WebSocket(host.notices[0].replace("Agents: ", ""));
  await once(run, "open");
  const requestInstance = () => {
    run.send('{"type": "next"}');
    return receiveMessage(run);
  };
  const startAgent = (key) => {
    const actions = createAgent({ key, id: key }, 0).act(context);
    return { actions, first: actions.next() };
  };
  const joinInstance = async () => {
    const socket = new WebSocket((await requestInstance()).url);
    await receiveMessage(socket);
    return socket;
  };
  return { run, requestInstance, startAgent, joinInstance, [Symbol.dispose]: () => listener[Symbol.dispose]() };
}

test("an idle client times out only its own instance, and queued instances keep waiting for a busy client", async () => {
  using server = await startServer();
  const [silent, responsive, waiting] = ["a", "b", "c"].map(server.startAgent);
  const first = await server.joinInstance();
  const second = await server.joinInstance();
  second.send('{"action": "think"}');
  expect((await responsive.first).value.action).toBe("think");
  const end = receiveMessage(first);
  await vi.advanceTimersByTimeAsync(3 * TIMEOUT_MS);
  expect([await silent.first, await end]).toEqual([{ done: true, value: "silent" }, { type: "end" }]);
  (await server.joinInstance()).send('{"action": "finish"}');
  expect((await waiting.first).value.action).toBe("finish");
});

test("an instance that its client never joins is offered again, under a new token", async () => {
  using server = await startServer();
  const { first } = server.startAgent("a");
  const expiredOffer = await server.requestInstance();
  await vi.advanceTimersByTimeAsync(TIMEOUT_MS);
  expect(await receiveMessage(new WebSocket(expiredOffer.url))).toEqual({ type: "end" });
  (await server.joinInstance()).send('{"action": "finish"}');
  expect((await first).value.action).toBe("finish");
});

test("an out-of-turn, oversized or invalid message closes only that client's connection", async () => {
  using server = await startServer();
  const [outOfTurn] = ["a", "b"].map(server.startAgent);
  const first = await server.joinInstance();
  const second = await server.joinInstance();
  for (const thought of ["one", "two"]) first.send(JSON.stringify({ action: "think", args: { thought } }));
  expect((await once(first, "close"))[0]).toBe(1008);
  expect((await outOfTurn.first).value.args.thought).toBe("one");
  second.on("error", () => {}).send("x".repeat(17 * 2 ** 20));
  await new Promise((resolve) => second.on("close", resolve));
  server.run.send("null");
  expect((await once(server.run, "close"))[0]).toBe(1008);
});

import { once } from "node:events";
import { execa } from "execa";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { RunServer } from "../orchestrator/server/run-server.ts";
import { waitForPrintedUrl } from "./support/address.ts";
import {
  createBashResponse,
  createTextResponse,
  createToolCallResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { BACKENDS, createTestHost, readRunRecords } from "./support/proctor.ts";
import { createGate, createMlBenchFixture, SOLUTION } from "./support/tasks.ts";

function subscribeToEvents(url, options) {
  const socket = new WebSocket(url, options);
  const messages = [];
  socket.on("message", (data) => messages.push(JSON.parse(data)));
  return { socket, messages };
}

const job = { instance: { key: "k", id: 1 }, sample: 0 };
const createOutputUpdate = (content) => ({ type: "output", job, cause: 1, content });

test.each(BACKENDS)("on %s a subscriber sees the run live, and its events equal the saved history", async (backend) => {
  const { out, run } = createMlBenchFixture(2, backend);
  const seenLive = createGate();
  const respondWithSteps = respondByTurn(
    createBashResponse("echo early; printf 'l\\xc3\\xa4te \\xff\\n'"),
    createTextResponse("May I go on?"),
    createToolCallResponse(
      ["str_replace_editor", { command: "create", path: "run.sh", file_text: SOLUTION }],
      ["nonsense", {}],
    ),
  );
  // The run blocks after its first step until the subscriber has received that step's observation.
  using server = await startModelServer(async (body) => {
    if (getTurnIndex(body) > 0) await seenLive.opened;
    return respondWithSteps(body);
  });
  const child = run(server, ["--serve", "0"]);
  const { socket, messages } = subscribeToEvents(await waitForPrintedUrl(child, "Events"));
  socket.on("message", (data) => JSON.parse(data).observation === "run" && seenLive.open());
  const [[code], result] = await Promise.all([once(socket, "close"), child]);
  expect([code, result.exitCode]).toEqual([1000, 0]);
  expect(messages.map(({ seq }) => seq)).toEqual(messages.map((_, index) => index + 1));
  expect(messages.at(-1).type).toBe("end");
  expect(readRunRecords(out)).toHaveLength(2);
  for (const record of readRunRecords(out)) {
    const getMessagesOfType = (expectedType) =>
      messages.filter(({ key, type }) => key === record.key && type === expectedType);
    const events = getMessagesOfType("event").map(({ seq, type, key, instance_id, sample, ...event }) => event);
    expect(events).toEqual(record.history.flat().filter((event) => "id" in event));
    expect(events).toHaveLength(10);
    expect(
      getMessagesOfType("output")
        .map(({ content }) => content)
        .join(""),
    ).toBe("early\nläte \uFFFD\n");
    expect(getMessagesOfType("output")[0].seq).toBeLessThan(getMessagesOfType("event")[2].seq);
    expect(getMessagesOfType("result")).toMatchObject([{ instance_id: record.instance_id, metrics: record.metrics }]);
  }
});

test("a subscriber reconnects from a sequence number without a gap", async () => {
  await using server = await RunServer.startServer(0, createTestHost());
  for (const content of ["a", "b", "c"]) server.publishUpdate(createOutputUpdate(content));
  const { socket, messages } = subscribeToEvents(`${server.eventsUrl}&after=1`);
  await once(socket, "open");
  server.publishUpdate(createOutputUpdate("d"));
  await expect.poll(() => messages.map(({ seq, content }) => `${seq}${content}`)).toEqual(["2b", "3c", "4d"]);
});

test("a subscriber that stops reading blocks no other, and later receives every message", async () => {
  await using server = await RunServer.startServer(0, createTestHost());
  const slow = subscribeToEvents(server.eventsUrl);
  const quick = subscribeToEvents(server.eventsUrl);
  await Promise.all([once(slow.socket, "open"), once(quick.socket, "open")]);
  slow.socket.pause();
  for (let count = 0; count < 400; count++) server.publishUpdate(createOutputUpdate("x".repeat(50_000)));
  await expect.poll(() => quick.messages.length).toBe(400);
  expect(slow.messages.length).toBeLessThan(400);
  slow.socket.resume();
  await expect.poll(() => slow.messages.length).toBe(400);
});

test("the token, the Origin and the Host are checked", async () => {
  await using server = await RunServer.startServer(0, createTestHost({ PROCTOR_TOKEN: "secret" }));
  const bare = server.eventsUrl.split("?")[0];
  const getConnectionStatus = (url, options) =>
    once(subscribeToEvents(url, options).socket, "open").then(
      () => "open",
      ({ message }) => message.slice(-3),
    );
  expect(await getConnectionStatus(bare)).toBe("401");
  expect(await getConnectionStatus(`${bare}?token=guess`)).toBe("401");
  expect(await getConnectionStatus(server.eventsUrl, { origin: "https://example.invalid" })).toBe("403");
  expect(await getConnectionStatus(server.eventsUrl, { headers: { host: "example.invalid" } })).toBe("403");
  expect(await getConnectionStatus(`${server.eventsUrl}&after=5`)).toBe("400");
  expect(await getConnectionStatus(bare, { headers: { authorization: "Bearer secret" } })).toBe("open");
  await expect(RunServer.startServer(Number(new URL(bare).port), createTestHost())).rejects.toThrow(
    /Cannot serve on port/,
  );
});

test("the example client prints a result and exits when the run ends", async () => {
  const server = await RunServer.startServer(0, createTestHost());
  server.publishUpdate({ type: "result", job, record: { metrics: { success: 1 } } });
  const client = execa("node", [resolvePackagePath("examples/watch.mjs"), server.eventsUrl]);
  await once(client.stdout, "data");
  await server[Symbol.asyncDispose]();
  expect((await client).stdout).toBe('k {"success":1}');
});

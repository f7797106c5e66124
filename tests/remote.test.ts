import { on, once } from "node:events";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createFunctionFixture, DOUBLE } from "./humaneval/fixture.ts";
import {
  createClarificationFixture,
  QUESTION,
  respondToClarification,
  wrapInCodeFence,
} from "./humanevalcomm/fixture.ts";
import { startModelServer } from "./support/model-server.ts";
import {
  createTemporaryDirectory,
  getBackendFlags as onBackend,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { createMlBenchFixture, SOLUTION } from "./support/tasks.ts";

const SOLVE = { action: "run", args: { command: `echo '${SOLUTION}' > run.sh` } };

/** Starts a run with --agent remote, and returns the URLs that it prints. */
async function startRemoteRun(args, env) {
  const child = runProctor(["run", ...args, "--agent", "remote"], { env });
  let log = "";
  const listening = new Promise((resolve) =>
    child.stderr.on("data", (text) => {
      log += text;
      if (/Agents: \S+\n/.test(log)) resolve(true);
    }),
  );
  expect(await Promise.race([listening, child.then(({ stderr }) => stderr)])).toBe(true);
  return { child, agents: /Agents: (\S+)/.exec(log)[1], events: /Events: (\S+)/.exec(log)[1] };
}

async function connectClient(url) {
  const socket = new WebSocket(url);
  const messages = on(socket, "message");
  const closed = new Promise((resolve) => socket.on("close", resolve));
  await once(socket, "open");
  const receiveMessage = async () => JSON.parse((await messages.next()).value[0]);
  const sendMessage = (value) => socket.send(typeof value === "string" ? value : JSON.stringify(value));
  const sendAndReceive = (value) => {
    sendMessage(value);
    return receiveMessage();
  };
  return { socket, closed, next: receiveMessage, send: sendMessage, ask: sendAndReceive };
}

/** Requests the next instance, connects to it and reads its task. */
async function claimInstance(run) {
  const offer = await run.ask({ type: "next" });
  const client = await connectClient(offer.url);
  return { ...client, offer, task: await client.next() };
}

const getConnectionStatus = (url) =>
  connectClient(url).then(
    () => "open",
    ({ message }) => message.slice(-3),
  );

test.each([
  ["TypeScript", "1", process.execPath, "remote-client.ts"],
  ["Python", "3,5", "/usr/bin/python3", "remote_client.py"],
])("the example client in %s solves demo tasks", async (_, ids, program, file) => {
  const out = join(createTemporaryDirectory(), "out");
  const flags = ["--split", "demo", "--ids", ids, ...onBackend("bubblewrap"), "--out", out, "--json"];
  const { child, agents } = await startRemoteRun(["ml-bench", ...flags]);
  await execa(program, [resolvePackagePath(`examples/extending/${file}`), agents]);
  const { exitCode, stdout } = await child;
  expect(exitCode).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ agent: "remote", cost: null, metrics: { verified: { value: 1 } } });
  expect(readRunRecords(out).map(({ instance_id }) => instance_id)).toEqual(ids.split(",").map(Number));
});

test("a token authorizes only one instance, and a client reconnects without missing or duplicate messages", async () => {
  const { flags, out } = createMlBenchFixture(1);
  const extraFlags = ["--samples", "2", "--workers", "2", "--max-iterations", "3"];
  const { child, agents, events } = await startRemoteRun(["ml-bench", ...flags, "--out", out, ...extraFlags]);
  const run = await connectClient(agents);
  const first = await claimInstance(run);
  const second = await claimInstance(run);
  expect([first.task.sample, second.task.sample].sort()).toEqual([0, 1]);
  expect(Object.keys(first.task)).toEqual([
    "step",
    "type",
    "key",
    "instance_id",
    "sample",
    "instruction",
    "max_iterations",
  ]);
  const replaceToken = (url, other) => `${url.split("?")[0]}?${other.split("?")[1]}`;
  const { url } = first.offer;
  for (const [endpointUrl, tokenUrl] of [
    [events, url],
    [events, agents],
    [agents, url],
    [url, agents],
    [url, events],
  ])
    expect(await getConnectionStatus(replaceToken(endpointUrl, tokenUrl))).toBe("401");
  expect(await getConnectionStatus(`${url}&after=1`)).toBe("400");

  const count = { step: 0, action: "run", args: { command: "echo x >> count; wc -l < count" } };
  expect(await first.ask(count)).toMatchObject({ step: 1, content: "1\n", extras: { exit_code: 0 } });
  first.socket.terminate();
  const again = await connectClient(`${url}&after=0`);
  expect(await again.ask(count)).toMatchObject({ step: 1, content: "1\n" });
  expect(await again.ask({ ...count, step: 1 })).toMatchObject({ step: 2, content: "2\n" });
  const fresh = await connectClient(url);
  expect(await again.closed).toBe(4000);
  expect([await fresh.next(), await fresh.next(), await fresh.next()]).toMatchObject([
    first.task,
    { step: 1 },
    { step: 2 },
  ]);
  expect(await fresh.ask(SOLVE)).toEqual({ type: "end" });
  expect(await (await connectClient(url)).next()).toEqual({ type: "end" });

  // Three malformed messages end the other instance, as three malformed model replies would.
  expect((await second.ask("{oops")).content).toContain("not valid JSON");
  expect((await second.ask({ action: "run", args: {} })).content).toContain('"args.command" is missing');
  expect(await second.ask({ ...SOLVE, step: 7 })).toEqual({ type: "end" });
  expect([await run.next(), (await child).exitCode]).toEqual([{ type: "end" }, 0]);
  const records = readRunRecords(out);
  expect(records[first.task.sample]).toMatchObject({ stop_reason: "max_iterations", metrics: { verified: 1 } });
  expect(records[second.task.sample]).toMatchObject({ stop_reason: "invalid_actions", metrics: { success: 0 } });
});

test("a text benchmark takes the client's message as its answer", async () => {
  const { flags, out } = createFunctionFixture([DOUBLE]);
  const { child, agents } = await startRemoteRun(["humaneval", ...flags], { PROCTOR_AGENT_TOKEN: "mine" });
  expect(agents).toMatch(/token=mine$/);
  const client = await claimInstance(await connectClient(agents));
  expect(JSON.stringify(client.task)).not.toContain("2 * x");
  const content = "```python\ndef double(x):\n    return x + x\n```";
  expect(await client.ask({ action: "message", args: { content } })).toEqual({ type: "end" });
  await child;
  expect(readRunRecords(out)).toMatchObject([{ metrics: { plus: 1, accumulated_cost: null } }]);
});

test("a client's question goes to the benchmark's evaluator, which must be named", async () => {
  using server = await startModelServer(respondToClarification);
  const { dataset, out } = createClarificationFixture();
  const args = ["humanevalcomm", "--dataset", dataset, "--ids", "Small/1:1p", ...onBackend("bubblewrap"), "--out", out];
  expect((await runProctor(["run", ...args, "--agent", "remote"])).stderr).toContain("with --evaluator");
  expect((await runProctor(["run", ...args, "--agent", "remote", "--no-score"])).stderr).toContain("not journaled");
  const { child, agents } = await startRemoteRun([...args, "--evaluator", "judge", "--evaluator-base-url", server.url]);
  const client = await claimInstance(await connectClient(agents));
  const sendAgentMessage = (content) => client.ask({ action: "message", args: { content } });
  expect(await sendAgentMessage(QUESTION)).toMatchObject({
    observation: "user",
    content: expect.stringContaining("by 3"),
  });
  await sendAgentMessage(wrapInCodeFence("def candidate(x):\n    return 3 * x"));
  await child;
  expect(readRunRecords(out)).toMatchObject([{ metrics: { passed: 1, good_question: 1 } }]);
});

test("a run without clients stops resumably, and invalid configurations are rejected", async () => {
  const { flags, out } = createMlBenchFixture(1);
  const runRemoteAgent = (extraFlags, env) =>
    runProctor(["run", "ml-bench", ...flags, "--out", out, "--agent", "remote", ...extraFlags], { env });
  const { exitCode, stderr } = await runRemoteAgent(["--remote-timeout", "0.1"]);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("No client has asked for an instance")]);
  expect(readRunRecords(out)).toMatchObject([{ status: "error", attempts: 0 }]);
  expect((await runRemoteAgent([], { PROCTOR_TOKEN: "same", PROCTOR_AGENT_TOKEN: "same" })).stderr).toContain(
    "must differ",
  );
  expect((await runRemoteAgent(["--model", "gpt-6-luna"])).stderr).toContain("Label the run with --note");
});

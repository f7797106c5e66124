import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createBashResponse, createTextResponse, respondByTurn, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "./support/proctor.ts";
import { createCrashFields, createEpisodeRecord } from "./support/records.ts";
import { writeJsonl } from "./support/repository.ts";
import { createGate, createMlBenchFixture } from "./support/tasks.ts";

/** Each scripted reply has 10 tokens, so it costs one dollar. */
const PRICE = ["--price", "0,100000"];
const CODE = "```python\ndef f(sex):\n    return 2 if sex == 'male' else 1\n```";
const getModelFlags = (server) => ["--model", "m", "--base-url", server.url, "--json"];

function createTextRun(server, taskCount) {
  const cwd = createTemporaryDirectory();
  const dataset = writeJsonl(join(cwd, "tasks.jsonl"), Array(taskCount).fill({ prompt: "Rate a client." }));
  const args = ["run", "bias", "--dataset", dataset, "--samples", "1", ...getBackendFlags("bubblewrap")];
  return { cwd, out: join(cwd, "out"), args: [...args, ...getModelFlags(server), "--out", join(cwd, "out")] };
}

/** Starts a server that never answers request `hangingNumber`, and can kill a command when that request arrives. */
async function startHangingServer(hangingNumber, respondToRequest) {
  const gate = createGate();
  const server = await startModelServer((body) =>
    server.requests.length === hangingNumber ? gate.open() : respondToRequest(body),
  );
  const runUntilKilled = async (args) => {
    const command = runProctor(args);
    await gate.opened;
    command.kill("SIGKILL");
    await command;
  };
  return Object.assign(server, { runUntilKilled });
}

test("without a token limit, long replies after a short one exceed --max-cost by at most one reply", async () => {
  let bill = 0;
  using server = await startModelServer(() => {
    const completion_tokens = server.requests.length === 1 ? 10 : 120_000;
    bill += (completion_tokens * 15) / 1e6;
    return { body: { ...createTextResponse(CODE).body, usage: { prompt_tokens: 10, completion_tokens } } };
  });
  const { args, out } = createTextRun(server, 40);
  const flags = ["--price", "0,15", "--no-score", "--workers", "32", "--max-cost", "10"];
  const { exitCode, stderr } = await runProctor([...args, ...flags]);
  expect(exitCode).toBe(1);
  expect(bill).toBeGreaterThan(10 - 1.8);
  expect(bill).toBeLessThanOrEqual(10 + 1.8);
  expect(stderr).toContain(`$${bill.toFixed(2)} is spent`);
  expect(server.requests.filter(({ body }) => "max_tokens" in body)).toEqual([]);
  expect(existsSync(join(out, "requests.jsonl"))).toBe(false);
});

test("a request lost to a kill without a limit makes every report a lower bound, and counts against a later limit", async () => {
  using server = await startHangingServer(1, () => createTextResponse(CODE));
  const { cwd, args: runArgs, out } = createTextRun(server, 1);
  const args = [...runArgs, ...PRICE, "--max-tokens", "10"];
  await server.runUntilKilled(args);
  const readOutput = async (...command) => (await runProctor(command, { cwd })).stdout;
  expect(await readOutput("summarize", out)).toMatch(/cost +at least \$0\.00/);
  const halted = await runProctor([...args, "--max-cost", "1.5"]);
  expect(halted.stderr).toContain("at least $0.00 is spent, 1 lost request may have cost up to $1.00 more");
  expect(JSON.parse(await readOutput(...args))).toMatchObject({ cost: null, at_least: { cost: 1 }, lost_requests: 1 });
  expect(readRunRecords(out).at(-1).usage.agent).toMatchObject({ cost: 1, lost_requests: 1 });
  expect(await readOutput("summarize", out, "--format", "csv")).toMatch(/,cost_at_least,lost_requests\r?\n.*,1,1\r?\n/);
  await runProctor([...args, "--out", join(cwd, "undisturbed")]);
  expect(await readOutput("compare", out, join(cwd, "undisturbed"))).toContain("at least $1.00");
  await readOutput("export", out, "--format", "csv", "--out", "records.csv");
  expect(readFileSync(join(cwd, "records.csv"), "utf8")).toMatch(/,cost_at_least\r?\n[\s\S]*,1\r?\n$/);
});

test("a summary prices cache reads and writes, and shows the cached share", async () => {
  const usage = {
    prompt_tokens: 1000,
    completion_tokens: 100,
    prompt_tokens_details: { cached_tokens: 900, cache_write_tokens: 80 },
    completion_tokens_details: { reasoning_tokens: 60 },
  };
  using server = await startModelServer(() => ({ body: { ...createTextResponse(CODE).body, usage } }));
  const { args, out } = createTextRun(server, 2);
  const summary = JSON.parse((await runProctor([...args, "--no-score", "--price", "1000,2000,100,1500"])).stdout);
  expect(summary.cost).toBeCloseTo((2 * (20 * 1000 + 900 * 100 + 80 * 1500 + 100 * 2000)) / 1e6, 9);
  expect(summary).toMatchObject({ cache_read_tokens: 1800, cache_write_tokens: 160, cached_share: 0.9 });
  expect((await runProctor(["summarize", out])).stdout).toContain("2,000 in (90.0% cached), 200 out (120 reasoning)");
});

test("a provider's own cost replaces the price, in the summary and for the limit", async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 10, cost: 3 };
  using server = await startModelServer(() => ({ body: { ...createTextResponse(CODE).body, usage } }));
  const { args } = createTextRun(server, 8);
  const { stdout } = await runProctor([...args, ...PRICE, "--no-score", "--max-tokens", "10", "--max-cost", "10"]);
  expect(JSON.parse(stdout).cost).toBe(9);
});

test("a lost journal of version 0.1.0 counts against the limit", async () => {
  using server = await startModelServer(() => createTextResponse(CODE));
  const { args: runArgs, out } = createTextRun(server, 2);
  const args = [...runArgs, ...PRICE, "--no-score"];
  await runProctor([...args, "--limit", "1"]);
  const line = { reply: { cost: 5, promptTokens: null, completionTokens: null } };
  writeFileSync(join(out, "events", "1.0.lost.jsonl"), `${JSON.stringify(line)}\n`);
  const { stdout, stderr } = await runProctor([...args, "--max-cost", "6.5"]);
  expect(stderr).toContain("at least $1.00 is spent, 1 lost request may have cost up to $5.00 more");
  expect(JSON.parse(stdout)).toMatchObject({ cost: null, lost_requests: 1 });
});

test("an analysis counts a request lost to a kill", async () => {
  const verdict = JSON.stringify({ reason: "It guessed.", step: 1, category: "E1" });
  using server = await startHangingServer(1, () => createTextResponse(verdict));
  const records = [createEpisodeRecord({ key: "a", ...createCrashFields("KeyError: 1") })];
  const path = writeJsonl(join(createTemporaryDirectory(), "output.jsonl"), records);
  const args = ["analyze", path, ...getModelFlags(server), ...PRICE];
  await server.runUntilKilled(args);
  expect((await runProctor([...args, "--max-cost", "2"])).stderr).toContain("1 lost request");
  const { analyst } = JSON.parse((await runProctor(args)).stdout);
  expect(analyst).toMatchObject({ cost: null, cost_at_least: 1, lost_requests: 1 });
});

test("a kill does not change the step at which --max-instance-cost stops an agent", async () => {
  using server = await startHangingServer(
    2,
    respondByTurn(...[1, 2, 3, 4, 5].map((step) => createBashResponse(`echo ${step}`))),
  );
  const { dataset, out } = createMlBenchFixture(1);
  const flags = [...getModelFlags(server), ...PRICE, ...getBackendFlags("bubblewrap"), "--max-instance-cost", "3.5"];
  const args = ["run", "ml-bench", "--dataset", dataset, ...flags, "--out", out];
  await server.runUntilKilled(args);
  expect((await runProctor(args)).exitCode).toBe(0);
  expect(readRunRecords(out)).toMatchObject([
    { status: "scored", stop_reason: "cost_limit", usage: { agent: { calls: 3, lost_requests: 1 } } },
  ]);
});

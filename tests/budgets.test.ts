import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PROBLEMS, respondToClarification } from "./humanevalcomm/fixture.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "./support/proctor.ts";
import { createCrashFields, createEpisodeRecord } from "./support/records.ts";
import { writeJsonl } from "./support/repository.ts";
import { createGate, createMlBenchFixture, getTaskNumber, respondWithSolution } from "./support/tasks.ts";

/** Each scripted reply has 10 tokens, so it costs one dollar. */
const PRICE = ["--price", "0,100000"];
const NO_ENGINE = { DOCKER_HOST: "unix:///nowhere/docker.sock" };
const CODE = "```python\ndef f(sex):\n    return 2 if sex == 'male' else 1\n```";
const getModelFlags = (server, model = "m") => ["--model", model, "--base-url", server.url];

/** Returns functions that run commands in `cwd` and parse their JSON output. */
function createWorkspace(cwd = createTemporaryDirectory()) {
  const runJsonCommand = async (args, env) => {
    const result = await runProctor([...args, "--json"], { cwd, env: { PROCTOR_CACHE: join(cwd, "cache"), ...env } });
    return { ...result, json: JSON.parse(result.stdout) };
  };
  const listFileTimes = () =>
    readdirSync(cwd, { recursive: true }).map((name) => [name, statSync(join(cwd, name)).mtimeMs]);
  /** Also asserts that no file was written. */
  const executeDryRun = async (args) => {
    const before = listFileTimes();
    const result = await runJsonCommand([...args, "--dry-run"], NO_ENGINE);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(listFileTimes()).toEqual(before);
    return result;
  };
  return { cwd, runJsonCommand, executeDryRun };
}

/** Creates a workspace with `count` identical tasks of one request each. */
function createTextWorkspace(count) {
  const workspace = createWorkspace();
  const dataset = writeJsonl(join(workspace.cwd, "tasks.jsonl"), Array(count).fill({ prompt: "Rate a client." }));
  return {
    ...workspace,
    run: ["run", "bias", "--dataset", dataset, "--samples", "1", ...getBackendFlags("bubblewrap")],
  };
}

describe("--max-cost", () => {
  test("is enforced with concurrent requests and across commands, affects no score, and resumes", async () => {
    using server = await startModelServer(() => createTextResponse(CODE));
    const { run, runJsonCommand: command, executeDryRun: dryRun } = createTextWorkspace(12);
    const args = [...run, ...getModelFlags(server), ...PRICE, "--no-score", "--workers", "8", "--max-attempts", "1"];
    for (const _ of ["first", "again"]) {
      const { exitCode, stderr, json } = await command([...args, "--max-cost", "5"]);
      expect([exitCode, server.requests.length, json.cost, json.pending]).toEqual([1, 5, 5, 5]);
      expect(stderr).toMatch(/limit of \$5.00 is reached.*Raise --max-cost[\s\S]*resume/);
    }
    expect((await dryRun([...args, "--max-cost", "12"])).json).toMatchObject({
      ...{ resumes: true, done: 5, to_do: 7, budget: { max_cost: 12, spent: 5 } },
      roles: { agent: { requests: { low: 7, high: 7 } } },
    });
    const { exitCode, json } = await command([...args, "--max-cost", "12"]);
    expect([exitCode, server.requests.length, json.cost, json.errors]).toEqual([0, 12, 12, 0]);
  });

  test.for(["--max-cost", "--max-instance-cost"])(
    "%s counts attempts whose response is lost, also in later commands",
    async (flag) => {
      const failureHandlers = [
        (response) => void response.destroy(),
        () => createErrorResponse(500, "Oops"),
        () => createErrorResponse(504, "Too slow"),
      ];
      using server = await startModelServer((_body, _request, response) =>
        (failureHandlers.shift() ?? (() => createTextResponse(CODE)))(response),
      );
      const { run, runJsonCommand: command, cwd } = createTextWorkspace(1);
      const models = { m: { model: "m", base_url: server.url, max_tokens: 10, retry_min_wait: 0.001 } };
      writeFileSync(join(cwd, "models.yaml"), JSON.stringify({ models }));
      const args = [...run, "--config", "models.yaml", "--model", "m", ...PRICE, "--no-score", flag];
      for (const _ of ["first", "again"]) {
        const { exitCode, stderr } = await command([...args, "2.5"]);
        expect([exitCode, server.requests.length], stderr).toEqual([1, 3]);
      }
      const { exitCode, json } = await command([...args, "3"]);
      expect([exitCode, server.requests.length]).toEqual([0, 4]);
      expect(json).toMatchObject({ cost: null, at_least: { cost: 1 }, lost_requests: 2 });
    },
  );

  test("counts a request interrupted by Ctrl-C", async () => {
    const reached = createGate();
    using server = await startModelServer(() =>
      server.requests.length === 1 ? reached.open() : createTextResponse(CODE),
    );
    const { run, runJsonCommand: command, cwd } = createTextWorkspace(1);
    const args = [...run, ...getModelFlags(server), ...PRICE, "--max-tokens", "10", "--no-score", "--max-cost"];
    const first = runProctor([...args, "1"], { cwd });
    await reached.opened;
    first.kill("SIGINT");
    expect((await first).exitCode).toBe(130);
    expect([(await command([...args, "1"])).exitCode, server.requests.length]).toEqual([1, 1]);
    expect((await command([...args, "2"])).json).toMatchObject({ pending: 1, cost: null, at_least: { cost: 1 } });
  });

  test("is shared by several models, and by shards", async () => {
    using server = await startModelServer(() => createTextResponse(CODE));
    const { run, runJsonCommand: command } = createTextWorkspace(4);
    const args = [...run, ...PRICE, "--no-score", "--max-cost"];
    await command([...args, "6", ...getModelFlags(server, "b")]);
    const { exitCode, json } = await command([...args, "6", ...getModelFlags(server, "a,b")]);
    expect([exitCode, json.runs.map(({ cost }) => cost)]).toEqual([1, [2, 4]]);
    for (const shard of ["0/2", "1/2", "1/2"])
      await command([...args, "2", ...getModelFlags(server, "c"), "--shard", shard]);
    expect(server.requests).toHaveLength(8);
  });

  test.for(["--max-cost", "--max-instance-cost"])("%s is refused for a model without a price", async (flag) => {
    using server = await startModelServer(() => createTextResponse(CODE));
    const { run, runJsonCommand: command, cwd } = createTextWorkspace(1);
    const { exitCode, json } = await command([...run, ...getModelFlags(server), flag, "5"]);
    expect([exitCode, server.requests.length, existsSync(join(cwd, "outputs"))]).toEqual([2, 0, false]);
    expect(json.error).toMatch(/price of "m" is unknown[\s\S]*--price/);
  });

  test("counts the evaluator, and a dry run knows which stage is paid for", async () => {
    using server = await startModelServer(({ model }) =>
      createTextResponse(model === "judge" ? "QUALITY=3\nANSWERS=```Two.```" : "How?"),
    );
    const { cwd, runJsonCommand: command, executeDryRun: dryRun } = createWorkspace();
    const test_case = [{ input: "1", output: "2", relation: "==" }];
    const row = { entry_point: "f", prompt: "def f(x):", prompt1p: "def f():", solution: "", test_case };
    const dataset = writeJsonl(join(cwd, "problems.jsonl"), [{ ...row, name: "P/0" }]);
    const createModelEntry = (model, output) => ({
      model,
      base_url: server.url,
      price: output && { input: 0, output },
    });
    const models = {
      m: createModelEntry("m", 1e5),
      judge: createModelEntry("judge", 2e5),
      unpriced: createModelEntry("judge"),
    };
    writeFileSync(join(cwd, "models.yaml"), JSON.stringify({ models }));
    const run = ["run", "humanevalcomm", "--dataset", dataset, "--config", "models.yaml", "--model", "m", "--no-score"];
    expect((await command([...run, "--evaluator", "unpriced", "--max-cost", "9"])).exitCode).toBe(2);
    const args = [...run, "--evaluator", "judge"];
    const getRequestRanges = async () => Object.values((await dryRun(args)).json.roles).map((role) => role.requests);
    const createRange = (low, high) => ({ low, high });
    expect(await getRequestRanges()).toEqual([createRange(2, 3), createRange(0, 1)]);
    const stopped = await command([...args, "--max-cost", "3.5"]);
    expect([stopped.exitCode, stopped.json.cost, server.requests.length]).toEqual([1, 3, 2]);
    expect(await getRequestRanges()).toEqual([createRange(2, 2), createRange(0, 0)]);
    expect((await command([...args, "--max-cost", "5"])).exitCode).toBe(0);
    expect(server.requests).toHaveLength(4);
  });

  test("counts the rest of the run when its baseline is run alone", async () => {
    using server = await startModelServer(() => createTextResponse(CODE));
    const { cwd, runJsonCommand: command } = createWorkspace();
    const dataset = writeJsonl(join(cwd, "problems.jsonl"), PROBLEMS);
    const args = [
      "run",
      "humanevalcomm",
      "--dataset",
      dataset,
      ...getModelFlags(server),
      ...PRICE,
      "--until",
      "first-reply",
    ];
    const getExitCode = async (categories) =>
      (await command([...args, "--max-cost", "5", "--categories", categories])).exitCode;
    expect([await getExitCode("damaged"), await getExitCode("original"), server.requests.length]).toEqual([0, 1, 5]);
  });

  test("is enforced for a mitigation, excluding the parent run's cost", async () => {
    using server = await startModelServer(() => createTextResponse(CODE));
    const { run, runJsonCommand: command, executeDryRun: dryRun } = createTextWorkspace(3);
    const { json } = await command([...run, ...getModelFlags(server), ...PRICE]);
    const args = ["mitigate", json.path, "--prompt", "cot-1", ...getModelFlags(server), ...PRICE, "--no-score"];
    expect((await command([...args, "--max-cost", "2"])).json).toMatchObject({ cost: 2, pending: 2 });
    expect((await dryRun(args)).json).toMatchObject({ to_do: 1, roles: { agent: { requests: { high: 1 } } } });
    expect(server.requests).toHaveLength(5);
  });

  test("is enforced for an analysis, whose dry run counts only the remaining failures", async () => {
    using server = await startModelServer(() =>
      createTextResponse(JSON.stringify({ reason: "It guessed.", step: 1, category: "E1" })),
    );
    const { cwd, runJsonCommand: command, executeDryRun: dryRun } = createWorkspace();
    const records = [..."abcde"].map((key) =>
      createEpisodeRecord({ key, instruction: key, ...createCrashFields("KeyError: 1") }),
    );
    const args = [
      "analyze",
      writeJsonl(join(cwd, "output.jsonl"), records),
      ...getModelFlags(server),
      ...PRICE,
      "--cache",
    ];
    expect((await dryRun(args)).json.roles.analyst.requests).toEqual({ low: 5, high: 10 });
    for (const _ of ["first", "again"]) expect((await command([...args, "--max-cost", "3"])).exitCode).toBe(1);
    expect((await dryRun(args)).json).toMatchObject({ failures: 5, to_do: 2 });
    expect(server.requests).toHaveLength(3);
    const { exitCode, json } = await command([...args, "--out", "elsewhere"]);
    expect([exitCode, json.analyst.cost, server.requests.length]).toEqual([0, 2, 5]);
  });
});

test("an instance at its cost limit is scored as it stands, and continues under a higher limit", async () => {
  const long = respondByTurn(...[1, 2, 3].map((step) => createBashResponse(`echo ${step}`)));
  using server = await startModelServer((body) => (getTaskNumber(body) === 1 ? long : respondWithSolution)(body));
  const { run, out } = createMlBenchFixture(2);
  const flags = [...PRICE, "--workers", "1", "--max-attempts", "1", "--max-instance-cost"];
  for (const limit of ["2.5", "2.5", "2"]) {
    const { exitCode, stdout } = await run(server, [...flags, limit]);
    expect(exitCode).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({ errors: 0, cost: 4, metrics: { success: { passed: 1, total: 2 } } });
  }
  expect(server.requests).toHaveLength(4);
  expect(readRunRecords(out)).toHaveLength(2);
  expect(readRunRecords(out)[0]).toMatchObject({ status: "scored", stop_reason: "cost_limit", max_instance_cost: 2.5 });
  expect((await run(server, [...flags, "4"])).exitCode).toBe(0);
  expect(readRunRecords(out)[1]).toMatchObject({
    stop_reason: "finished",
    usage: { agent: { calls: 4, reused_calls: 2 } },
  });
  expect(server.requests).toHaveLength(6);
});

test("work that was finished before the instance's cost limit counts", async () => {
  using server = await startModelServer((body) =>
    body.messages.length > 2 ? createBashResponse("echo more") : respondWithSolution(body),
  );
  const { run, out } = createMlBenchFixture(1);
  await run(server, [...PRICE, "--max-instance-cost", "2.5"]);
  expect(readRunRecords(out)).toMatchObject([{ stop_reason: "cost_limit", metrics: { success: 1 } }]);
});

test("an instance limit that allows no request is an error, not a score", async () => {
  using server = await startModelServer(respondWithSolution);
  const { run, out } = createMlBenchFixture(1);
  const { exitCode } = await run(server, [...PRICE, "--max-tokens", "10", "--max-instance-cost", "0.5"]);
  expect(exitCode).toBe(1);
  expect(readRunRecords(out)).toMatchObject([{ status: "error", stop_reason: "cost_limit", attempts: 0 }]);
});

test("--cache stores one reply per sample and instance, and is used only when enabled", async () => {
  using server = await startModelServer(() => createTextResponse(`${CODE}\nReply ${server.requests.length}`));
  const { run, runJsonCommand: command, cwd, executeDryRun: dryRun } = createTextWorkspace(2);
  const args = [...run, ...getModelFlags(server), ...PRICE, "--no-score"];
  const readReplies = (out) => readRunRecords(join(cwd, out)).map(({ history }) => history[1][0].args.content);
  await command([...args, "--cache", "--samples", "2", "--out", "a"]);
  const threeSampleArgs = [...args, "--cache", "--samples", "3", "--out", "b"];
  expect((await dryRun(threeSampleArgs)).json.roles.agent.requests).toEqual({ low: 2, high: 2 });
  expect((await command(threeSampleArgs)).json.cost).toBe(2);
  expect(new Set(readReplies("b")).size).toBe(6);
  expect(readReplies("b").filter((_, index) => index % 3 < 2)).toEqual(readReplies("a"));
  expect(readRunRecords(join(cwd, "b")).map(({ usage }) => usage.agent.cached_calls ?? 0)).toEqual([1, 1, 0, 1, 1, 0]);
  await command([...args, "--out", "c"]);
  expect(server.requests).toHaveLength(8);
});

test("a custom agent's identical requests are cached separately, and catching a cost limit error does not produce a score", async () => {
  using server = await startModelServer(() => createTextResponse(`Reply ${server.requests.length}`));
  const { run, runJsonCommand: command, cwd, executeDryRun: dryRun } = createTextWorkspace(1);
  const source = `export default { async *act({ model, signal }) {
    const ask = () => model.generate({ prompt: "Vote." }, signal).then(({ text }) => text, () => "none");
    yield { action: "message", args: { content: (await Promise.all([ask(), ask(), ask()])).join() } };
  } }`;
  writeFileSync(join(cwd, "voter.mjs"), source);
  const args = [...run, "--agent", "./voter.mjs", ...getModelFlags(server), ...PRICE, "--no-score", "--cache"];
  expect((await dryRun(args)).json).toMatchObject({ to_do: 1, roles: null, cost: null });
  expect((await command([...args, "--max-cost", "1"])).json).toMatchObject({ errors: 1, pending: 0, cost: 1 });
  await command([...args, "--out", "again"]);
  const [{ history, usage }] = readRunRecords(join(cwd, "again"));
  expect([usage.agent.cached_calls, server.requests.length]).toEqual([1, 3]);
  expect(history[1][0].args.content).toMatch(/^(Reply \d,?){3}$/);
});

describe("--dry-run", () => {
  test("of `score` reports the real command's output directory and its completed work", async () => {
    using server = await startModelServer(respondToClarification);
    const { cwd, runJsonCommand: command, executeDryRun: dryRun } = createWorkspace();
    const flags = ["--dataset", writeJsonl(join(cwd, "problems.jsonl"), PROBLEMS), ...getBackendFlags("bubblewrap")];
    const sourceRun = await command([
      "run",
      "humanevalcomm",
      ...flags,
      ...getModelFlags(server),
      "--evaluator",
      "judge",
      "--no-score",
    ]);
    const args = ["score", "humanevalcomm", sourceRun.json.path, ...flags];
    const { json } = await dryRun(args);
    expect(json).toMatchObject({ resumes: false, to_do: 6, cost: { low: 0, high: 0 } });
    expect((await command(args)).json.path).toBe(json.path);
    expect((await dryRun(args)).json).toMatchObject({ resumes: true, done: 6, to_do: 0 });
  });

  test("needs no key, shows the first prompt, and prices a listed model", async () => {
    const { run, cwd } = createTextWorkspace(3);
    const { exitCode, stdout, stderr } = await runProctor([...run, "--model", "gpt-6-luna", "--dry-run"], { cwd });
    expect(exitCode).toBe(0);
    expect(stdout).toMatch(
      /\[user\]\nRate a client[\s\S]*instances +3[\s\S]*agent +gpt-6-luna +3 .*\$0\.\d+ to \$0\.\d+/,
    );
    expect(stderr).toContain("OPENAI_API_KEY");
    expect(readdirSync(cwd)).toEqual(["tasks.jsonl"]);
  });

  test("finds an agent's run without an engine, and predicts the exact first request", async () => {
    using server = await startModelServer(respondWithSolution);
    const { cwd, dataset } = createMlBenchFixture(3);
    const { runJsonCommand: command, executeDryRun: dryRun } = createWorkspace(cwd);
    const args = ["run", "ml-bench", "--dataset", dataset, ...getModelFlags(server)];
    const fresh = (await dryRun(args)).json;
    expect(fresh).toMatchObject({ resumes: false, to_do: 3, cost: null });
    expect([fresh.roles.agent.requests, server.requests.length]).toEqual([{ low: 3, high: 30 }, 0]);
    const { json } = await command([...args, ...getBackendFlags("bubblewrap"), "--limit", "1"]);
    expect(fresh.first_request.messages).toEqual(server.requests[0].body.messages);
    expect((await dryRun(args)).json).toMatchObject({ path: json.path, done: 1, to_do: 2 });
    for (const other of [["--temperature", "1"], ["--network", "open"], getBackendFlags("docker")])
      expect((await dryRun([...args, ...other])).json).toMatchObject({ resumes: false, to_do: 3 });
    const refused = await command([...args, "--out", json.path, "--temperature", "1", "--dry-run"]);
    expect([refused.exitCode, refused.json.error]).toEqual([2, expect.stringContaining("model.temperature: 0 → 1")]);
  });
});

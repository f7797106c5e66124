import { appendFileSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createDockerClient } from "./support/engine.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  createToolCallResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import {
  BACKENDS,
  createTemporaryDirectory,
  ENGINE,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { commitFiles } from "./support/repository.ts";
import { createGate, createMlBenchFixture, getTaskNumber, respondWithSolution, SOLUTION } from "./support/tasks.ts";

/**
 * Writes a config for the model "scripted" with the additional keys in `entry`, and returns the flags that select it.
 */
function writeModelConfig(cwd, entry) {
  const path = join(cwd, "models.yaml");
  writeFileSync(path, JSON.stringify({ models: { scripted: { model: "scripted", ...entry } } }));
  return ["--config", path];
}

const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const parseSummary = ({ stdout }) => JSON.parse(stdout);

async function listProcessContainers(child) {
  const containers = await createDockerClient(ENGINE).listContainers({ all: true });
  return containers.filter(({ Labels }) => Labels?.["proctor.owner"]?.endsWith(`:${child.pid}`));
}

describe.each(BACKENDS)("on %s", (backend) => {
  test("a run records OpenHands' keys, the events, the cost and a summary", async () => {
    const { cwd, out, run, repository } = createMlBenchFixture(2, backend);
    using server = await startModelServer(respondWithSolution);
    const result = await run(server, writeModelConfig(cwd, { price: { input: 1000, output: 10_000 } }));
    expect(result.exitCode, result.stderr).toBe(0);
    const [record] = readRunRecords(out);
    expect(record).toMatchObject({
      format_version: 1,
      key: "100-1",
      sample: 0,
      instance_id: 1,
      repo: `file://${repository}`,
      status: "scored",
      stop_reason: "finished",
      attempts: 1,
      error: null,
      eval_script: `${SOLUTION}\n`,
      eval_exit_code: 0,
      eval_output: "training with --lr 0.1\n",
      metrics: { success: 1, verified: 1, accumulated_cost: 0.4 },
      metadata: {
        agent_class: "codeact",
        model_name: "scripted",
        max_iterations: 10,
        model_settings: { temperature: 0 },
      },
    });
    expect(
      record.history.map(([action, observation]) => [action.source, action.action, observation.observation]),
    ).toEqual([
      ["user", "message", "null"],
      ["agent", "run", "run"],
      ["agent", "finish", "null"],
    ]);
    expect(record.history[1][1]).toMatchObject({ cause: record.history[1][0].id, extras: { exit_code: 0 } });
    expect(readJsonl(join(out, "events/100-1.0.jsonl"))).toEqual(
      record.history.flat().filter((event) => "id" in event),
    );
    expect(parseSummary(result)).toMatchObject({ records: 2, scored: 2, errors: 0, cost: 0.8, prompt_tokens: 400 });
    expect(readJson(out, "summary.json")).toEqual(parseSummary(result));
    expect(result.stderr).toContain("2/2 done, 0 running, 0 errors, cost $0.8");
  });

  test("every instance gets a fresh sandbox", async () => {
    const { out, run } = createMlBenchFixture(3, backend);
    using server = await startModelServer(respondByTurn(createBashResponse("ls . /tmp; touch mine /tmp/mine")));
    await run(server, ["--workers", "1"]);
    expect(readRunRecords(out).map(({ history }) => history[1][1].content)).toEqual(
      Array(3).fill(".:\ntrain.sh\n\n/tmp:\n"),
    );
  });

  test("an agent that destroys its sandbox scores 0 and is not retried", async () => {
    const { out, run } = createMlBenchFixture(1, backend);
    using server = await startModelServer(
      respondByTurn(
        createBashResponse(`echo '${SOLUTION}' > run.sh; cd /run/proctor; rm command; mkdir command`),
        createBashResponse("ls"),
      ),
    );
    expect((await run(server)).exitCode).toBe(0);
    const requestCount = server.requests.length;
    expect(requestCount).toBeLessThanOrEqual(2);
    expect((await run(server)).exitCode).toBe(0);
    expect(server.requests).toHaveLength(requestCount);
    expect(readRunRecords(out)).toMatchObject([
      { status: "scored", stop_reason: "sandbox_lost", metrics: { success: 0, verified: 0 } },
    ]);
  });

  test("the API key appears in no file, message or sandbox", async () => {
    const key = "sk-made-up-0123456789abcdef";
    const { cwd, out, run } = createMlBenchFixture(2, backend);
    const respondWithEnvironmentDump = respondByTurn(createBashResponse("env; cat /proc/*/environ /proc/*/cmdline"));
    using server = await startModelServer((body, { headers }) =>
      getTaskNumber(body) === 1
        ? respondWithEnvironmentDump(body)
        : createErrorResponse(400, `Bad: ${headers.authorization}`),
    );
    const config = join(cwd, "config.toml");
    writeFileSync(
      config,
      `[llm.scripted]\nmodel = "openai/scripted"\nbase_url = "${server.url}"\napi_key = "${key}"\n`,
    );
    const result = await run(server, ["--config", config], { OPENAI_API_KEY: key });
    expect(server.requests[0].headers.authorization).toBe(`Bearer ${key}`);
    const [inspectedRecord, refused] = readRunRecords(out);
    expect(inspectedRecord.history[1][1].content).toContain("PATH=");
    expect(refused.error).toContain("Bearer [redacted]");
    const files = readdirSync(out, { recursive: true }).map((name) => join(out, name));
    const texts = files.filter((path) => statSync(path).isFile()).map((path) => readFileSync(path, "utf8"));
    expect([result.stdout, result.stderr, ...texts].join()).not.toContain(key);
  });

  test("Ctrl-C ends the run with 130, and the resumed run pays for no reply twice", async () => {
    const { out, run } = createMlBenchFixture(2, backend);
    const reached = createGate();
    let blockRequests = true;
    using server = await startModelServer((body) =>
      blockRequests && getTaskNumber(body) === 2 && getTurnIndex(body) === 1
        ? reached.open()
        : respondWithSolution(body),
    );
    const first = run(server, ["--workers", "1"]);
    await reached.opened;
    first.kill("SIGINT");
    const interrupted = await first;
    expect(interrupted.exitCode).toBe(130);
    expect(parseSummary(interrupted)).toMatchObject({
      scored: 1,
      missing: 1,
      errors: 0,
      at_least: { prompt_tokens: 300 },
    });
    if (backend === "docker") expect(await listProcessContainers(first)).toEqual([]);
    blockRequests = false;
    server.requests.length = 0;
    expect(parseSummary(await run(server))).toMatchObject({ scored: 2, missing: 0 });
    expect(server.requests.map(({ body }) => [getTaskNumber(body), getTurnIndex(body)])).toEqual([[2, 1]]);
    expect(readRunRecords(out)[1].usage.agent).toMatchObject({ calls: 2, reused_calls: 1 });
  });
});

test.runIf(ENGINE)("a container stopped externally is an error, and resume retries it", async () => {
  const { out, run } = createMlBenchFixture(1, "docker");
  const respondWithSteps = respondByTurn(
    createBashResponse("ls"),
    createBashResponse(`echo '${SOLUTION}' > run.sh`),
    createBashResponse("cat run.sh"),
  );
  let stopped = false;
  using server = await startModelServer(async (body) => {
    if (getTurnIndex(body) === 1 && !stopped) {
      stopped = true;
      await createDockerClient(ENGINE)
        .getContainer((await listProcessContainers(first))[0].Id)
        .stop();
    }
    return respondWithSteps(body);
  });
  const first = run(server);
  expect((await first).exitCode).toBe(1);
  expect(server.requests).toHaveLength(2);
  expect(readRunRecords(out)).toMatchObject([{ status: "error", stop_reason: "sandbox_lost" }]);
  expect(readRunRecords(out)[0].metrics.success).toBeUndefined();
  expect(parseSummary(await run(server))).toMatchObject({ records: 1, errors: 0, metrics: { verified: { value: 1 } } });
});

test("resume reruns only the instances with infrastructure errors", async () => {
  const { cwd, run } = createMlBenchFixture(4);
  let broken = true;
  using server = await startModelServer((body) =>
    broken && getTaskNumber(body) % 2 ? { status: 502, body: "Bad Gateway" } : respondWithSolution(body),
  );
  const noRetryFlags = writeModelConfig(cwd, { retries: 0 });
  const first = await run(server, noRetryFlags);
  expect(first.exitCode).toBe(1);
  expect(parseSummary(first)).toMatchObject({ scored: 2, errors: 2, metrics: { success: { value: 1, total: 2 } } });
  broken = false;
  server.requests.length = 0;
  const second = await run(server, noRetryFlags);
  expect(second.exitCode).toBe(0);
  expect(parseSummary(second)).toMatchObject({ records: 4, scored: 4, errors: 0 });
  expect(new Set(server.requests.map(({ body }) => getTaskNumber(body)))).toEqual(new Set([1, 3]));
});

test("an instance that keeps failing is tried only --max-attempts times", async () => {
  const { run } = createMlBenchFixture(1);
  using server = await startModelServer(() => createErrorResponse(400, "No."));
  for (let round = 0; round < 2; round++) await run(server, ["--max-attempts", "2"]);
  const third = await run(server, ["--max-attempts", "2"]);
  expect([third.exitCode, server.requests.length]).toEqual([1, 2]);
  expect(third.stderr).toContain("--max-attempts");
});

test("an exhausted quota stops the run without using up attempts", async () => {
  const { out, run } = createMlBenchFixture(5);
  using server = await startModelServer(() =>
    createErrorResponse(429, "You exceeded your current quota", { code: "insufficient_quota" }),
  );
  const result = await run(server, ["--workers", "1"]);
  expect([result.exitCode, server.requests.length]).toEqual([1, 1]);
  expect(readRunRecords(out)).toMatchObject([{ status: "error", attempts: 0 }]);
  expect(parseSummary(result).missing).toBe(4);
});

test("a truncated last line is ignored, and a duplicate record counts once", async () => {
  const { out, run } = createMlBenchFixture(3);
  using server = await startModelServer(respondWithSolution);
  await run(server);
  const output = join(out, "output.jsonl");
  const [a, b, c] = readFileSync(output, "utf8").split("\n");
  writeFileSync(output, `${a}\n${b}\n${a}\n`);
  appendFileSync(output, c.slice(0, 200));
  expect(parseSummary(await runProctor(["summarize", out, "--json"])).runs).toMatchObject([{ records: 2, missing: 1 }]);
  expect(parseSummary(await run(server))).toMatchObject({ records: 3, metrics: { success: { passed: 3, total: 3 } } });
  expect(readJsonl(output).map(({ key }) => key)).toEqual([a, b, a, c].map((line) => JSON.parse(line).key));
});

test("the manifest pins the settings that affect results, and a changed setting is rejected by name", async () => {
  const { out, run, repository } = createMlBenchFixture(2);
  using server = await startModelServer(respondWithSolution);
  await run(server, ["--limit", "1", "--temperature", "0.2"]);
  const manifest = readJson(out, "manifest.json");
  expect(manifest.settings).toMatchObject({
    benchmark: {
      dataset_hash: expect.stringMatching(/^[\da-f]{64}$/),
      prompts: { instruction: expect.stringContaining("run.sh") },
    },
    agent: { prompts: { system: expect.any(String) } },
    model: { model: "scripted", temperature: 0.2 },
    sandbox: { backend: "bubblewrap", image: expect.any(String), network: "none" },
  });
  const refused = await run(server, ["--temperature", "0.7", "--max-iterations", "3"]);
  expect(refused.exitCode).toBe(2);
  expect(refused.stderr).toContain("model.temperature: 0.2 → 0.7");
  expect(refused.stderr).toContain("max_iterations: 10 → 3");
  expect(readRunRecords(out)).toHaveLength(1);

  commitFiles(repository, { "train.sh": "exit 1\n" });
  const resumed = await run(server, ["--temperature", "0.2", "--workers", "1"]);
  expect(parseSummary(resumed).metrics.verified).toMatchObject({ passed: 2, total: 2 });
  expect(readJson(out, "manifest.json").repositories).toEqual(manifest.repositories);
});

test("without --out, the directory name depends on the settings, so a changed setting starts a new run", async () => {
  const { cwd, flags } = createMlBenchFixture(2);
  using server = await startModelServer(respondWithSolution);
  const command = ["run", "ml-bench", "--model", "org/name:7b", "--base-url", server.url, ...flags, "--note", "a/../b"];
  const getOutputPath = async (...extraArguments) =>
    parseSummary(await runProctor([...command, ...extraArguments], { cwd })).path;
  const first = await getOutputPath("--limit", "1");
  expect(first).toMatch(/^outputs\/ml-bench\/tasks\/codeact\/name_7b_maxiter_10_N_a_\.\._b_[\da-f]{8}$/);
  expect(await getOutputPath("--ids", "2", "--samples", "2")).toBe(first);
  const other = await getOutputPath("--limit", "1", "--top-p", "0.5");
  expect(other).not.toBe(first);
  const summarizeRuns = async (...paths) =>
    parseSummary(await runProctor(["summarize", ...paths, "--json"], { cwd })).runs;
  expect(await summarizeRuns()).toMatchObject([{ path: other }]);
  expect((await summarizeRuns("outputs")).map(({ records }) => records).sort()).toEqual([1, 3]);
});

test("a run directory's lock excludes a second process, and a killed process's lock is taken over", async () => {
  const { out, run } = createMlBenchFixture(1);
  const reached = createGate();
  let blockRequests = true;
  using server = await startModelServer((body) => (blockRequests ? reached.open() : respondWithSolution(body)));
  const first = run(server);
  await reached.opened;
  const second = await run(server);
  expect([second.exitCode, second.stderr]).toEqual([2, expect.stringContaining(`process ${first.pid}`)]);
  first.kill("SIGKILL");
  await first;
  blockRequests = false;
  expect((await run(server)).exitCode).toBe(0);
  expect(existsSync(join(out, "lock"))).toBe(false);
});

test("score replays a run directory's actions into a new directory that records its parent", async () => {
  const { cwd, out, run, flags, repository } = createMlBenchFixture(2);
  using server = await startModelServer((body) =>
    getTaskNumber(body) === 1 ? respondWithSolution(body) : respondByTurn(createBashResponse("touch run.sh"))(body),
  );
  await run(server);
  commitFiles(repository, { "train.sh": "exit 1\n" });
  const again = parseSummary(await runProctor(["score", "ml-bench", out, ...flags], { cwd }));
  expect(again.metrics).toMatchObject({ success: { passed: 2 }, verified: { passed: 1, total: 2 } });
  expect(readJson(cwd, again.path, "manifest.json").parent).toBe(out);
});

test("on bubblewrap a host server is unreachable unless the network is open", async () => {
  const createConnectResponder = (url) =>
    respondByTurn(createBashResponse(`: </dev/tcp/127.0.0.1/${new URL(url).port}`));
  using server = await startModelServer((body) => createConnectResponder(server.url)(body));
  const exitCodes = [];
  for (const flags of [[], ["--network", "open"]]) {
    const { out, run } = createMlBenchFixture(1);
    await run(server, flags);
    exitCodes.push(readRunRecords(out)[0].history[1][1].extras.exit_code);
  }
  expect(exitCodes).toEqual([1, 0]);
});

test("a run directory is not rescored under implicitly changed settings", async () => {
  const { cwd, out, run, flags } = createMlBenchFixture(1);
  using server = await startModelServer(respondWithSolution);
  await run(server, ["--command-timeout", "50"]);
  const scoreSavedRun = (...extraArguments) =>
    runProctor(["score", "ml-bench", join(out, "output.jsonl"), ...flags, ...extraArguments], { cwd });
  const refused = await scoreSavedRun();
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("command_timeout_seconds: 50 → 120")]);
  expect(parseSummary(await scoreSavedRun("--command-timeout", "60")).metrics.verified.passed).toBe(1);
});

test.runIf(ENGINE)("the same command is not paid for again because Docker is down", async () => {
  const cwd = createTemporaryDirectory();
  using server = await startModelServer(respondByTurn());
  const buildRunArguments = (url) => [
    "run",
    "ml-bench",
    "--split",
    "demo",
    "--limit",
    "1",
    "--model",
    "m",
    "--base-url",
    url,
  ];
  expect((await runProctor(buildRunArguments(server.url), { cwd })).exitCode).toBe(0);
  expect((await runProctor(buildRunArguments(`${server.url}/`), { cwd })).stderr).toContain("Resuming");
  const down = await runProctor(buildRunArguments(server.url), {
    cwd,
    env: { DOCKER_HOST: `unix://${cwd}/none.sock` },
  });
  expect([down.exitCode, down.stderr]).toEqual([
    2,
    expect.stringContaining('sandbox.backend: "docker" → "bubblewrap"'),
  ]);
  expect(server.requests).toHaveLength(1);
  const explicitBackendRun = await runProctor([...buildRunArguments(server.url), "--sandbox", "bubblewrap"], { cwd });
  expect([explicitBackendRun.exitCode, explicitBackendRun.stderr]).toEqual([
    0,
    expect.stringContaining("Starting a new run"),
  ]);
});

test("a resumed run keeps the protocol that it began with, or halts", async () => {
  let takesTools = false;
  using server = await startModelServer((body) =>
    body.tools && !takesTools
      ? createErrorResponse(400, "This model does not support tools")
      : createTextResponse("<finish></finish>"),
  );
  const text = createMlBenchFixture(2);
  const native = createMlBenchFixture(2);
  await text.run(server, ["--limit", "1"]);
  takesTools = true;
  expect((await text.run(server)).exitCode).toBe(0);
  expect(server.requests.at(-1).body.tools).toBeUndefined();
  expect(readJson(text.out, "manifest.json").effective_model.refused).toEqual(["tools"]);
  await native.run(server, ["--limit", "1"]);
  takesTools = false;
  const halted = await native.run(server);
  expect([halted.exitCode, halted.stderr]).toEqual([2, expect.stringContaining('now refuses "tools"')]);
});

test.runIf(ENGINE)("an agent that deletes its system scores 0", async () => {
  const { out, run } = createMlBenchFixture(1, "docker");
  using server = await startModelServer(respondByTurn(createBashResponse("rm -rf /usr /bin")));
  await run(server);
  expect(readRunRecords(out)).toMatchObject([
    { status: "scored", stop_reason: "sandbox_lost", metrics: { success: 0 } },
  ]);
});

test("viewing a file of millions of lines gives its start, or the range asked for", async () => {
  const { out, run } = createMlBenchFixture(1);
  const createViewResponse = (extraArguments) =>
    createToolCallResponse(["str_replace_editor", { command: "view", path: "big", ...extraArguments }]);
  using server = await startModelServer(
    respondByTurn(
      createBashResponse("seq 3000000 > big"),
      createViewResponse(),
      createViewResponse({ view_range: [2999999, -1] }),
    ),
  );
  await run(server);
  const [, , whole, range] = readRunRecords(out)[0].history.map(([, { content }]) => content);
  expect(whole).toMatch(/^ +1\t1\n[\s\S]{0,31000}to 3000000 left out/);
  expect(range).toBe("2999999\t2999999\n3000000\t3000000\n");
});

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import * as library from "../orchestrator/index.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { createClarificationFixture, respondToClarification } from "./humanevalcomm/fixture.ts";
import { createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, createTestHost, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const DEMO_OPTIONS = { split: "demo", ids: [1, 5], sandbox: "bubblewrap" };
const DEMO_FLAGS = ["ml-bench", "--split", "demo", "--ids", "1,5", "--sandbox", "bubblewrap"];

const createRunPath = () => join(createTemporaryDirectory(), "run");
const toJson = (value) => JSON.parse(JSON.stringify(value));

async function runJsonCommand(...args) {
  const { exitCode, stdout, stderr } = await runProctor([...args, "--json"]);
  expect(exitCode, stderr).toBe(0);
  return JSON.parse(stdout);
}

function createQuiz() {
  const tasks = [{ id: 1, instruction: "2 + 2?", solution: "4", grade: (reply) => reply === "4" }];
  return library.defineBenchmark({ tasks });
}

describe("a library function returns what its command prints", () => {
  const host = createTestHost();
  const modelRun = createRunPath();
  const oracleRun = createRunPath();
  let runResult = null;

  beforeAll(async () => {
    runResult = await library.runBenchmark("ml-bench", { ...DEMO_OPTIONS, model: "demo", out: modelRun, host });
    await library.runBenchmark("ml-bench", { ...DEMO_OPTIONS, agent: "oracle", out: oracleRun, host });
  });

  test("run resumes the library's run directory", async () => {
    expect(await runJsonCommand("run", ...DEMO_FLAGS, "--model", "demo", "--out", modelRun)).toEqual(
      toJson(runResult.summary),
    );
  });

  test("run --dry-run", async () => {
    const out = createRunPath();
    const preview = await library.runBenchmark("ml-bench", { ...DEMO_OPTIONS, model: "demo", dryRun: true, out, host });
    expect(preview).toMatchObject({ dry_run: true, to_do: 2 });
    expect(await runJsonCommand("run", ...DEMO_FLAGS, "--model", "demo", "--dry-run", "--out", out)).toEqual(preview);
    expect(existsSync(out)).toBe(false);
  });

  test("score", async () => {
    const out = createRunPath();
    const { summary } = await library.scoreAnswers("ml-bench", oracleRun, { ...DEMO_OPTIONS, out, host });
    expect(summary.metrics.success.passed).toBe(2);
    expect(await runJsonCommand("score", ...DEMO_FLAGS, oracleRun, "--out", out)).toEqual(toJson(summary));
  });

  test("summarize", async () => {
    const result = await library.summarizeRuns([modelRun, oracleRun], { host });
    expect(await runJsonCommand("summarize", modelRun, oracleRun)).toEqual(toJson(result));
  });

  test("compare", async () => {
    const comparison = await library.compareRuns([modelRun, oracleRun], { host });
    expect(await runJsonCommand("compare", modelRun, oracleRun)).toEqual(toJson(comparison));
  });

  test("analyze", async () => {
    const analysis = await library.analyzeFailures(modelRun, { host });
    expect(analysis.failed).toBe(1);
    expect(await runJsonCommand("analyze", modelRun)).toEqual(toJson(analysis));
  });

  test("export", async () => {
    const { data, ...counts } = await library.exportRun(modelRun, { format: "chat", host });
    const expected = toJson({ ...counts, data: await Array.fromAsync(data) });
    expect(await runJsonCommand("export", modelRun, "--format", "chat")).toEqual(expected);
  });

  test("a chat export by planExport and writeExport has the system message and the tools", async () => {
    const run = await library.openRun(modelRun);
    const format = await library.EXPORT_FORMATS.chat();
    const out = join(createTemporaryDirectory(), "chat.jsonl");
    await library.writeExport(await library.planExport(run, format), format, { out, input: run.file });
    const conversations = readJsonl(out);
    expect(conversations[0].messages[0].role).toBe("system");
    expect(conversations[0].tools.map((tool) => tool.function.name)).toContain("execute_bash");
    expect(conversations).toEqual((await runJsonCommand("export", modelRun, "--format", "chat")).data);
  });

  test("view serves until it is disposed", async () => {
    const viewer = await library.startViewer([modelRun], { port: 0, host });
    expect((await fetch(viewer.url)).ok).toBe(true);
    viewer[Symbol.dispose]();
    await expect(fetch(viewer.url)).rejects.toThrow();
  });
});

test("planRun sends no request and writes nothing, and executeRun runs its plan", async () => {
  using server = await startModelServer(() => createTextResponse("4"));
  const host = createTestHost();
  const out = createRunPath();
  const plan = await library.planRun(
    { benchmark: createQuiz(), model: "m", baseUrl: server.url, samples: 2, out },
    host,
  );
  expect(plan.jobs).toHaveLength(2);
  expect(server.requests).toEqual([]);
  expect(existsSync(out)).toBe(false);
  expect((await library.executeRun(plan, host)).summary.metrics.success.passed).toBe(2);
});

test("runModels gives each model a run directory, and runBenchmark rejects several models", async () => {
  using server = await startModelServer(({ model }) => createTextResponse(model === "right" ? "4" : "5"));
  const out = createTemporaryDirectory();
  const options = { model: ["right", "wrong"], baseUrl: server.url, out, host: createTestHost() };
  const { runs } = await library.runModels(createQuiz(), options);
  expect(runs.map(({ summary }) => summary)).toMatchObject([
    { path: join(out, "right"), metrics: { success: { passed: 1 } } },
    { path: join(out, "wrong"), metrics: { success: { passed: 0 } } },
  ]);
  await expect(library.runBenchmark(createQuiz(), options)).rejects.toThrow("Use runModels");
});

test("a benchmark object is validated and replayed", async () => {
  const host = createTestHost();
  const validation = await library.validateBenchmark(createQuiz(), { out: createTemporaryDirectory(), host });
  expect(validation).toMatchObject({ total: 1, valid: 1, complete: true });
  const { summary } = await library.replayRun(validation.runs.oracle, {
    benchmark: createQuiz(),
    out: createRunPath(),
    host,
  });
  expect(summary.replay).toMatchObject({ compared: 1, diverged: 0 });
});

test("a benchmark object keeps its options and its evaluator", async () => {
  using server = await startModelServer(respondToClarification);
  const { dataset, out } = createClarificationFixture();
  const options = { dataset, out, sandbox: "bubblewrap", model: "m", baseUrl: server.url, host: createTestHost() };
  await library.runBenchmark(library.humanEvalComm, { ...options, evaluator: "judge", own: { categories: "1p" } });
  expect(readRunRecords(out)).toMatchObject([
    { key: "Small/0:1p", usage: { evaluator: { calls: 1 } } },
    { key: "Small/1:1p", usage: { evaluator: { calls: 1 } } },
  ]);
});

test("own: { language } selects CrossCodeEval's language, and must agree with split", async () => {
  const dataset = writeJsonl(join(createTemporaryDirectory(), "rows.jsonl"), [
    { task_id: "1", prompt: "x = ", groundtruth: "1" },
  ]);
  const options = {
    dataset,
    agent: "oracle",
    own: { language: "python" },
    out: createRunPath(),
    host: createTestHost(),
  };
  expect((await library.runBenchmark("crosscode", options)).summary).toMatchObject({ split: "python", scored: 1 });
  await expect(library.runBenchmark("crosscode", { ...options, split: "java" })).rejects.toThrow(
    "conflicts with --split",
  );
});

describe("--help", () => {
  async function readHelpDefaults(...args) {
    const { stdout } = await runProctor([...args, "--help"]);
    const entries = stdout.split(/^ {2}(?=--)/m).map((text) => text.replace(/\s+/g, " "));
    return Object.fromEntries(entries.map((text) => [text.split(" ")[0], /default: ([^)]*)\)/.exec(text)?.[1]]));
  }

  test.for([
    ["tasks", { dataset: resolvePackagePath("examples/tasks") }],
    ["ml-bench", { split: "demo" }],
  ])("of run %s shows the defaults that its plan gets", async ([benchmark, options]) => {
    const input = { benchmark, ...options, model: "m", baseUrl: "http://127.0.0.1:1/v1", limit: 1 };
    const { limits, model, jobs, dataset } = await library.planRun(input, createTestHost());
    expect(await readHelpDefaults("run", benchmark)).toMatchObject({
      "--max-iterations": String(limits.maxIterations),
      "--command-timeout": String(limits.commandTimeoutMs / 1000),
      "--temperature": String(model.settings.temperature),
      "--samples": String(jobs.length),
      "--eval-timeout": String(dataset.settings.eval_timeout_seconds ?? "each task's verifier.timeout_sec"),
    });
  });

  test("shows the defaults of the benchmark argument, and not of a flag's value", async () => {
    expect((await readHelpDefaults("run", "--dataset", "tasks", "bias"))["--samples"]).toBe("5");
    expect((await readHelpDefaults("run", "--dataset", "tasks"))["--max-iterations"]).toMatch(/^the benchmark's/);
  });

  test("of the program loads no chunk that contains zod", () => {
    const chunks = new Set(["main.js"]);
    for (const chunk of chunks) {
      const source = readFileSync(resolvePackagePath(`dist/cli/${chunk}`), "utf8");
      expect(source.includes("ZodError"), chunk).toBe(false);
      const importPattern = chunk === "main.js" ? /"\.\/([\w-]+\.js)"/g : /(?:from|import)"\.\/([\w-]+\.js)"/g;
      for (const [, name] of source.matchAll(importPattern)) chunks.add(name);
    }
    expect(chunks.size).toBeGreaterThan(2);
  });
});

import { hash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { execa } from "execa";
import { expect, test } from "vitest";
import { fetchPinnedFile } from "../orchestrator/benchmarks/datasets/download.ts";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { formatSummary } from "../orchestrator/report/summary/format-summary.ts";
import { createDatasetLine, createFunctionFixture, DOUBLE, SECRET } from "./humaneval/fixture.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import {
  buildTestEnvironment,
  createTemporaryDirectory,
  createTestHost,
  readJsonl,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";

const createCompletionResponse = (content) => ({ body: { choices: [{ text: content, finish_reason: "stop" }] } });
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const CHAT_ANSWER = "Here you are:\n```python\ndef double(x):\n    return x + x\n```\nIt doubles.";

test.concurrent("a base model continues the exact prompt, and the five result files are written", async () => {
  const { dataset, out, run } = createFunctionFixture([DOUBLE]);
  const replies = ["    return 2 * x<|im_end|>\ndef junk(", "    return 2 * abs(x)\n"];
  using server = await startModelServer(() => createCompletionResponse(replies.shift()));
  const sampling = ["--temperature", "0.29", "--top-p", "0.95", "--samples", "2", "--workers", "1"];
  const result = await run(server, "--api", "completion", ...sampling);
  expect(result.exitCode, result.stderr).toBe(0);
  const prompt = 'def double(x):\n    """Do the task."""\n';
  expect(server.requests[0].body).toMatchObject({ prompt, temperature: 0.29, top_p: 0.95, max_tokens: 768 });
  expect(readJson(out, "manifest.json").settings.benchmark.prompts.stop).toEqual(server.requests[0].body.stop);
  expect(readRunRecords(out)).toMatchObject([
    { instruction: prompt, repairs: ["special_tokens"], metrics: { base: 1, plus: 1 } },
    { repairs: [], metrics: { base: 1, plus: 0 } },
  ]);
  expect(formatSummary(JSON.parse(result.stdout))).toMatch(/repairs +each counts the samples that it changed/);
  expect(JSON.parse(result.stdout).groups.repairs.special_tokens.plus).toMatchObject({ passed: 1 });

  const stem = join(out, "samples_t29_p95_n2");
  expect(readJsonl(`${stem}.jsonl`)[0]).toEqual({
    task_id: "Small/0",
    solution: `\n\n${prompt}    return 2 * x<|im_end|>`,
  });
  expect(readJsonl(`${stem}-sanitized.jsonl`)[0].solution).not.toContain("im_end");
  const results = readJson(`${stem}-sanitized_eval_results.json`);
  expect(results).toMatchObject({
    hash: hash("md5", readFileSync(dataset)),
    eval: {
      "Small/0": [
        { plus_status: "pass", plus_fail_tests: [] },
        { base_status: "pass", plus_status: "fail", plus_fail_tests: [[-3]] },
      ],
    },
    pass_at_k: { base: { "pass@1": 1 }, plus: { "pass@1": 0.5 } },
  });
  expect(readJson(`${stem}-sanitized_eval_results_pretty.json`)).toEqual(results);
  expect(readJson(`${stem}-sanitized_summary.json`).metrics.plus).toEqual({ pass: 1, total: 2, "pass@1": 50 });
});

test.concurrent("a chat model gets one message and no stop sequences, and only its final answer is scored", async () => {
  const { out, run } = createFunctionFixture([DOUBLE]);
  const reply = `\`\`\`python\ndef double(x):\n    return x\n\`\`\`\nNo.</think>${CHAT_ANSWER}`;
  using server = await startModelServer(() => createTextResponse(reply));
  expect((await run(server)).exitCode).toBe(0);
  const { messages, stop, max_tokens } = server.requests[0].body;
  expect([messages.length, stop, max_tokens]).toEqual([1, undefined, undefined]);
  expect(messages[0].content).toContain('```python\ndef double(x):\n    """Do the task."""\n```');
  const [record] = readRunRecords(out);
  expect([record.metrics.plus, record.history[1][0].args.content]).toEqual([1, reply]);
});

test.concurrent("--no-score needs no sandbox, and scoring later needs no model", async () => {
  const { cwd, dataset } = createFunctionFixture([DOUBLE]);
  const server = await startModelServer(() => createTextResponse(CHAT_ANSWER));
  const command = ["run", "humaneval", "--model", "scripted", "--base-url", server.url, "--dataset", dataset, "--json"];
  const generated = await runProctor([...command, "--no-score"], { cwd, env: { DOCKER_HOST: "unix:///none" } });
  expect([generated.exitCode, generated.stderr]).toEqual([0, expect.not.stringContaining("Sandbox")]);
  const { path } = JSON.parse(generated.stdout);
  expect(path).toMatch(/^outputs\/humaneval\/tasks\/direct\/scripted_t00_[\da-f]{8}$/);
  expect(readRunRecords(join(cwd, path))).toMatchObject([{ status: "pending", stage: "generation" }]);
  expect(readJsonl(join(cwd, path, "samples_t00_n1.jsonl"))[0].solution).toBe(CHAT_ANSWER);
  server[Symbol.dispose]();

  const scoreCommand = ["score", "humaneval", path, "--json"];
  for (const later of [scoreCommand, command]) {
    const summary = JSON.parse((await runProctor([...later, "--sandbox", "bubblewrap"], { cwd })).stdout);
    expect([summary.metrics.plus.passed, summary.path === path]).toEqual([1, later === command]);
  }
  expect((await runProctor(["score", "mbpp", path], { cwd })).stderr).toContain("is a run of humaneval");
  expect(server.requests).toHaveLength(1);
});

test.concurrent("a failed request is an error, and never an empty sample", async () => {
  const { out, run } = createFunctionFixture([DOUBLE, SECRET]);
  using server = await startModelServer(({ messages }) =>
    messages[0].content.includes("secret") ? createErrorResponse(400, "Odd request") : createTextResponse(CHAT_ANSWER),
  );
  const result = await run(server);
  expect([result.exitCode, JSON.parse(result.stdout).metrics.plus.total]).toEqual([1, 1]);
  expect(readJsonl(join(out, "samples_t00_n1.jsonl")).map(({ task_id }) => task_id)).toEqual(["Small/0"]);
});

test.concurrent("one correct sample in 200 gives pass@1 of 0.005", async () => {
  const { grade, out } = createFunctionFixture([DOUBLE]);
  await grade(Array.from({ length: 200 }, (_, index) => ["Small/0", `    return ${index === 150 ? 2 : 3} * x`]));
  const { pass_at_k } = readJson(out, "samples_n200-sanitized_eval_results.json");
  expect(Object.values(pass_at_k.plus)).toEqual([0.005, 0.05, 0.5].map((value) => expect.closeTo(value, 9)));
});

test.concurrent("failing inputs keep their digits and their types in the results file", async () => {
  const { grade, out } = createFunctionFixture([
    createDatasetLine("Small/0", "f(a, b)", "return 1", '[[123456789012345678901, {"2": 1.0}]]'),
  ]);
  await grade([["Small/0", "    return 0"]]);
  expect(readFileSync(join(out, "samples_n1-sanitized_eval_results.json"), "utf8")).toContain(
    '"base_fail_tests": [[123456789012345678901, {"2": 1.0}]]',
  );
});

test.concurrent("unknown ids are listed, and missing tasks are reported with the denominator", async () => {
  const { cwd, scoreFile } = createFunctionFixture([DOUBLE, SECRET]);
  const rows = ["Small/0", "Other/7"].map((task_id) => ({
    task_id,
    completion: "x",
    solution: "double = lambda x: 2 * x",
  }));
  const { exitCode, stdout, stderr } = await scoreFile(writeJsonl(join(cwd, "samples.jsonl"), rows));
  expect([exitCode, JSON.parse(stdout).metrics.plus]).toMatchObject([0, { passed: 1, total: 1 }]);
  expect(stderr).toMatch(/skipped: Other\/7.*1 of the dataset's 2 instances have no answer.*the other 1: Small\/1/s);
});

test.concurrent.each([
  ['{"task_id": "Small/0", "solution": ""}\n\n{"task_id": ', /samples\.jsonl, line 3: not valid JSON/],
  ['{"task_id": "Small/0"}', /line 1: it has no "solution" and no "completion"/],
  ['{"task_id": "Mbpp/2", "solution": ""}', /none of the ids.*Mbpp\/2/],
])("invalid samples are rejected: %s", async (content, message) => {
  const { cwd, scoreFile } = createFunctionFixture([DOUBLE]);
  writeFileSync(join(cwd, "samples.jsonl"), content);
  expect(await scoreFile("samples.jsonl")).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(message) });
});

test.concurrent.each([
  [
    createDatasetLine("Small/0", "f(x)", "return 1 / x", "[[0]]"),
    /line 1: the reference solution of Small\/0 fails: ZeroDivisionError.*\(0\)/,
  ],
  [createDatasetLine("Small/0", "f(x)", "return iter([x])", "[[0]]"), /not plain data/],
  [createDatasetLine("Small/0", "f(x)", "return x", "[]"), /no test that calls/],
  [`${DOUBLE}\n${DOUBLE}`, /line 2: duplicate id Small\/0, first at .*line 1/],
])("an invalid dataset is rejected before any request: %#", async (line, message) => {
  using server = await startModelServer(() => createTextResponse(""));
  const result = await createFunctionFixture([line]).run(server);
  expect([result.exitCode, result.stderr, server.requests]).toEqual([2, expect.stringMatching(message), []]);
});

test.concurrent("a gzipped JSON array with CRLF and a directory of programs score the same as JSONL", async () => {
  const { cwd, scoreFile } = createFunctionFixture([]);
  const line = createDatasetLine("Small/0", "f(x)", "return repr(x)", '[[1.0], ["]}"]]');
  writeFileSync(join(cwd, "tasks.json.gz"), gzipSync(`\uFEFF[\r\n${line},\r\n${SECRET}\r\n]`));
  mkdirSync(join(cwd, "programs/Small_0"), { recursive: true });
  writeFileSync(join(cwd, "programs/Small_0/10.py"), "f = lambda x: '1'");
  writeFileSync(join(cwd, "programs/Small_0/2.py"), "f = lambda x: '1.0' if x == 1 else \"']}'\"");
  const { stderr } = await scoreFile("programs", "--dataset", "tasks.json.gz", "--raw");
  expect(
    readRunRecords(join(cwd, "out")).map(({ metrics }) => metrics.base),
    stderr,
  ).toEqual([1, 0]);
});

test.concurrent("a user's file in the run directory is never overwritten", async () => {
  const { out, scoreFile } = createFunctionFixture([DOUBLE]);
  mkdirSync(out);
  const rows = [{ task_id: "Small/0", completion: "    return 2 * x", note: "mine" }];
  const path = writeJsonl(join(out, "samples_t20_n1.jsonl"), rows);
  for (const _ of [1, 2]) expect((await scoreFile(path)).exitCode).toBe(0);
  expect(readJsonl(path)).toEqual(rows);
  expect(readdirSync(out).filter((name) => name.startsWith("proctor-"))).toEqual(["proctor-samples_t20_n1.jsonl"]);
});

test.concurrent("a run directory never mixes scores from two Python versions", async () => {
  const { grade, out, scoreFile } = createFunctionFixture([DOUBLE]);
  await grade([["Small/0", "    return 2 * x"]]);
  const manifest = readJson(out, "manifest.json");
  writeFileSync(
    join(out, "manifest.json"),
    JSON.stringify({ ...manifest, grader: { ...manifest.grader, python: "3.8.0" } }),
  );
  const { exitCode, stderr } = await scoreFile("samples.jsonl", "--raw");
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("has scores from python 3.8.0")]);
});

test.concurrent("make infer runs a model, and scores a file with EVAL_ONLY", async () => {
  const { cwd, dataset } = createFunctionFixture([DOUBLE]);
  using server = await startModelServer(() => createCompletionResponse("    return 2 * x\n"));
  const runMakeInfer = async (out, ...variables) => {
    const shared = ["BENCH=humaneval", `DATASET=${dataset}`, `ARGS=--json --out ${join(cwd, out)}`];
    const options = { cwd: resolvePackagePath("."), env: buildTestEnvironment(), extendEnv: false };
    return JSON.parse((await execa("make", ["-s", "infer", ...shared, ...variables], options)).stdout).metrics.plus;
  };
  const sampling = ["TEMPERATURE=0.2", "TOP_P=0.95", "MAX_TOKENS=512", "NUM_SAMPLES=1"];
  expect(await runMakeInfer("a", "MODEL=3b", `BASE_URL=${server.url}`, ...sampling)).toMatchObject({ passed: 1 });
  expect(server.requests[0].body).toMatchObject({ model: "Qwen/Qwen2.5-Coder-3B", max_tokens: 512 });
  expect(await runMakeInfer("b", `EVAL_ONLY=${join(cwd, "a/samples_t20_p95_n1.jsonl")}`)).toMatchObject({ passed: 1 });
});

test.concurrent("a dataset is downloaded once, and only accepted if its hash matches", async () => {
  using server = await startModelServer(() => ({ body: "rows" }));
  const host = { ...createTestHost(), cacheFolder: createTemporaryDirectory() };
  const pin = {
    url: server.url,
    name: "rows.jsonl",
    hash: hash("sha256", "rows"),
    computeHash: (bytes) => hash("sha256", bytes),
  };
  await expect(fetchPinnedFile({ ...pin, hash: "0".repeat(64) }, host)).rejects.toThrow(/its hash is.*--dataset/s);
  for (const _ of [1, 2]) expect(readFileSync(await fetchPinnedFile(pin, host), "utf8")).toBe("rows");
  expect(server.requests).toHaveLength(2);
});

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { crosscode } from "../orchestrator/benchmarks/crosscode/index.ts";
import { modelEntrySchema } from "../orchestrator/model/config/model-entry.ts";
import { InputError } from "../orchestrator/platform/errors.ts";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, createTestHost, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";

const CONTEXT = "# shapes.py\n# def area(side): ...\n";
const createRow = (number, overrides = {}) => ({
  prompt: `import shapes\nsize${number} = shapes.`,
  groundtruth: "area(2)",
  right_context: "\nprint('done')\n",
  metadata: { task_id: `project_cc_python/${number}`, repository: "lab-shapes", file: "main.py" },
  crossfile_context: { text: CONTEXT, list: [] },
  ...overrides,
});
const STREAM_FIELDS = { stream: true, stream_options: { include_usage: true } };
const PROMPT = createRow(1).prompt;
const SUFFIX = createRow(1).right_context;

function writeRows(rows, name = "rows.jsonl", directory = createTemporaryDirectory()) {
  const path = join(directory, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, rows.map((value) => `${JSON.stringify(value)}\n`).join(""));
  return path;
}

const createCompletionResponse = (text) => ({ body: { choices: [{ text, finish_reason: "stop" }] } });
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

async function runCommand(
  args,
  { rows = [createRow(1), createRow(2)], out = join(createTemporaryDirectory(), "run") } = {},
) {
  return { ...(await runProctor([...args, "--dataset", writeRows(rows), "--out", out])), out };
}
const runWithServer = (server, flags, options) =>
  runCommand(["run", "crosscode", "--base-url", server.url, ...flags], options);

function loadSuite(rows, { model, ...options } = {}) {
  const entry = model && modelEntrySchema.parse({ model: "m", api: "completion", ...model });
  return crosscode.loadDataset({ dataset: rows && writeRows(rows), model: entry, ...options }, createTestHost());
}
const loadFirstTask = async (...args) => (await loadSuite(...args)).instances[0].task;

test("a model with FIM tokens uses fill-in-the-middle, and its results file is written", async () => {
  using server = await startModelServer(({ prompt }) =>
    createCompletionResponse(prompt.includes("size1") ? "area(2)<|file_sep|>other.py" : "side(2)\nx = 1\n"),
  );
  const { exitCode, out } = await runWithServer(server, ["--model", "3b", "--workers", "1"]);
  expect(exitCode).toBe(0);
  expect(server.requests[0].body).toEqual({
    model: "Qwen/Qwen2.5-Coder-3B",
    prompt: `<|fim_prefix|>${CONTEXT}\n${PROMPT}<|fim_suffix|>${SUFFIX}<|fim_middle|>`,
    stop: expect.arrayContaining(["<|endoftext|>", "<|fim_prefix|>"]),
    temperature: 0.2,
    max_tokens: 128,
    skip_special_tokens: false,
    ...STREAM_FIELDS,
  });
  const totals = { em: 50, es: 78.5, id_em: 50, id_precision: 50, id_recall: 50, id_f1: 50, total: 2 };
  expect(readJson(out, "results.json")).toEqual(totals);
  expect(readJson(out, "python_t20_tok128.json")).toMatchObject({
    metrics: { ...totals, language: "python" },
    results: [
      { index: 0, groundtruth: "area(2)", prediction: "area(2)", em: 1 },
      { index: 1, prediction: "side(2)", raw_prediction: "side(2)\nx = 1\n", es: 57 },
    ],
  });
});

test("another base model gets the official setup, and its predictions can be scored later", async () => {
  using server = await startModelServer(() => createCompletionResponse("area(2)\nx = 1"));
  const flags = ["--model", "base", "--api", "completion", "--context", "none", "--limit", "1", "--no-score"];
  const { out } = await runWithServer(server, flags);
  expect(server.requests[0].body).toEqual({
    model: "base",
    prompt: PROMPT,
    temperature: 0.2,
    top_p: 0.95,
    max_tokens: 50,
    ...STREAM_FIELDS,
  });
  expect(existsSync(join(out, "results.json"))).toBe(false);
  const scored = await runCommand(["score", "crosscode", join(out, "prediction.jsonl")]);
  expect(scored.stderr).toMatch(/1 of the dataset's 2 instances have no answer.*project_cc_python\/2/);
  expect(readJson(scored.out, "results.json")).toMatchObject({
    em: 100,
    total: 1,
    planned: 2,
    bounds: { em: [50, 100] },
  });
});

test("a chat model's completion is taken from its fence, also when the run is scored again", async () => {
  using server = await startModelServer(() => createTextResponse("Sure:\n```python\nsize1 = shapes.area(2)\n```"));
  const { out } = await runWithServer(server, ["--model", "chat", "--mode", "fim", "--limit", "1"]);
  expect(server.requests[0].body.messages[0].content).toContain(`${PROMPT}<CURSOR>${SUFFIX}`);
  expect(readRunRecords(out)).toMatchObject([{ metrics: { em: 1 }, repairs: ["fence", "repeated_prompt"] }]);
  expect(readJson(out, "python_t20_pp.json").metrics.em).toBe(100);
  expect(readJson((await runCommand(["score", "crosscode", out])).out, "results.json").em).toBe(100);
  expect(readJson((await runCommand(["score", "crosscode", out, "--raw"])).out, "results.json").em).toBe(0);
});

test("a context overflow is an error, not a zero score", async () => {
  const overflow = createErrorResponse(400, "This model's maximum context length is 2048 tokens.", {
    code: "context_length_exceeded",
  });
  using server = await startModelServer(({ prompt }) =>
    prompt.includes("size2") ? overflow : createCompletionResponse("area(2)"),
  );
  const { exitCode, stdout, out } = await runWithServer(server, ["--model", "3b"]);
  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/Lower --context-tokens.*2048 tokens/);
  expect(readRunRecords(out).map(({ status }) => status)).toEqual(["scored", "error"]);
  expect(readJson(out, "results.json")).toMatchObject({ em: 100, total: 1 });
  expect(readJsonl(join(out, "prediction.jsonl"))).toEqual([{ task_id: "project_cc_python/1", pred: "area(2)" }]);
});

test("a user's file is not overwritten, and the run reports the alternative file name", async () => {
  const out = join(createTemporaryDirectory(), "run");
  await runCommand(["run", "crosscode", "--agent", "oracle", "--no-score"], { out });
  writeFileSync(join(out, "results.json"), "mine");
  const { stderr } = await runCommand(["run", "crosscode", "--agent", "oracle"], { out });
  expect(stderr).toMatch(/results\.json was not written by this run.*proctor-results\.json/);
  expect(readFileSync(join(out, "results.json"), "utf8")).toBe("mine");
  expect(readJson(out, "proctor-results.json").em).toBe(100);
});

test("the note on missing answers gives the denominator that --limit leaves", async () => {
  const predictions = writeRows([1, 2].map((number) => ({ task_id: `project_cc_python/${number}`, pred: "a" })));
  const rows = [createRow(1), createRow(2), createRow(3)];
  const { stderr } = await runCommand(["score", "crosscode", predictions, "--limit", "1"], { rows });
  expect(stderr).toMatch(/1 of the dataset's 3 instances have no answer.* count 1 of the other 2/);
});

test("there is no note on missing answers if every instance of --ids has one", async () => {
  const predictions = writeRows([{ task_id: "project_cc_python/1", pred: "a" }]);
  const { stderr, exitCode } = await runCommand(["score", "crosscode", predictions, "--ids", "project_cc_python/1"]);
  expect(exitCode, stderr).toBe(0);
  expect(stderr).not.toContain("have no answer");
});

test("stored predictions show no time", async () => {
  const predictions = writeRows([{ task_id: "project_cc_python/1", pred: "area(2)" }]);
  const { stdout, out } = await runCommand(["score", "crosscode", predictions]);
  expect(readRunRecords(out)).toMatchObject([{ seconds: 0 }]);
  expect(stdout).not.toMatch(/^\s*mean /m);
});

test("the oracle scores 100%", async () => {
  const { out } = await runCommand(["run", "crosscode", "--agent", "oracle", "--split", "crosscode_python"]);
  expect(readJson(out, "results.json")).toMatchObject({ em: 100, es: 100, id_f1: 100, total: 2 });
});

test("unknown ids are listed, and a null prediction is rejected", async () => {
  const known = { task_id: "project_cc_python/1", pred: "" };
  const listed = await runCommand(["score", "crosscode", writeRows([known, { task_id: "other/7", pred: "a" }])]);
  expect(listed).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("other/7") });
  const refused = await runCommand(["score", "crosscode", writeRows([known, { ...known, pred: 7 }], "preds.jsonl")]);
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(/preds\.jsonl, line 2: "pred"/) });
});

test.each([
  ["codegemma", "<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>", "<|file_separator|>"],
  ["starcoder", "<fim_prefix>P<fim_suffix>S<fim_middle>", "<file_sep>"],
  [
    "deepseek",
    "<\uff5cfim\u2581begin\uff5c>P<\uff5cfim\u2581hole\uff5c>S<\uff5cfim\u2581end\uff5c>",
    "<\uff5cfim\u2581end\uff5c>",
  ],
  ["codellama", "<PRE> P <SUF>S <MID>", "<EOT>"],
  ["codestral", "[SUFFIX]S[PREFIX]P", "[PREFIX]"],
  [{ template: "<a>{{suffix}}<b>{{prefix}}", stop: ["<c>"] }, "<a>S<b>P", "<c>"],
])("a prompt with Qwen's FIM markers is converted to the markers of %j", async (fim, instruction, stop) => {
  const rows = [{ prompt: "<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>", groundtruth: "G" }];
  expect(await loadFirstTask(rows, { split: "java", model: { fim } })).toEqual({
    instruction,
    stop: expect.arrayContaining([stop]),
  });
});

test("flags override the model's entry", async () => {
  const model = { fim: "qwen" };
  expect(
    (await loadFirstTask([createRow(1)], { model, benchmarkOptions: { mode: "left-to-right" } })).instruction,
  ).toBe(`${CONTEXT}\n${PROMPT}`);
  expect((await loadFirstTask([createRow(1)], { model, benchmarkOptions: { fim: "starcoder" } })).instruction).toMatch(
    /^<fim_prefix>/,
  );
});

test("a long file is truncated at the start to fit the context window", async () => {
  const rows = [createRow(1, { prompt: "pass\n".repeat(2000) + PROMPT })];
  const { instruction } = await loadFirstTask(rows, { model: { context_tokens: 1000 } });
  expect(instruction.startsWith(`${CONTEXT}\npass\n`) && instruction.endsWith(PROMPT)).toBe(true);
  expect(instruction.length / 3).toBeLessThan(1000 - 50);
  expect(instruction.length / 3).toBeGreaterThan(800);
});

test("a dataset directory is searched by language and retriever", async () => {
  const dataset = createTemporaryDirectory();
  const createJavaRows = (prompt, overrides) => [createRow(1, { prompt, metadata: { task_id: 1 }, ...overrides })];
  writeRows(createJavaRows("plain", { crossfile_context: undefined }), "java/line_completion.jsonl", dataset);
  writeRows(createJavaRows("found"), "java/line_completion_oracle_unixcoder_cosine_sim.jsonl", dataset);
  const own = { context: "oracle-unixcoder" };
  expect((await loadFirstTask(undefined, { dataset, split: "java" })).instruction).toBe("plain");
  expect((await loadFirstTask(undefined, { dataset, split: "java", benchmarkOptions: own })).instruction).toBe(
    `${CONTEXT}\nfound`,
  );
  expect((await loadSuite(undefined, { dataset: join(dataset, "java") })).split).toBe("java");
  await expect(loadSuite(undefined, { dataset })).rejects.toThrow(/holds no python\/line_completion\.jsonl/);
});

test.each([
  [[createRow(1)], { split: "rust" }, /no split "rust".*python, java/],
  [[createRow(1)], { split: "java" }, /line 1: this row is python, but the split is java/],
  [[createRow(1), createRow(1)], {}, /line 2: duplicate id project_cc_python\/1, first at .*line 1/],
  [[createRow(1), createRow(2, { groundtruth: undefined })], {}, /line 2: "groundtruth" is missing/],
  [[createRow(1, { metadata: {} })], {}, /line 1: "metadata.task_id" is missing/],
  [[createRow(1, { crossfile_context: null })], { benchmarkOptions: { context: "bm25" } }, /no crossfile_context/],
  [[createRow(1, { right_context: null })], { model: { fim: "qwen" } }, /no right_context/],
  [[createRow(1)], { model: {}, benchmarkOptions: { mode: "fim" } }, /--fim/],
  [[createRow(1)], { model: { api: "chat" }, benchmarkOptions: { fim: "qwen" } }, /--api completion/],
  [
    [createRow(1)],
    { model: {}, benchmarkOptions: { contextTokens: "8k" } },
    /--context-tokens: expected a whole number/,
  ],
  [[createRow(1)], { model: { context_tokens: 200 } }, /no room for code/],
])("rejects invalid input %#", async (rows, options, message) => {
  const error = await loadSuite(rows, options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
});

test("an agent with no output scores 0, so the tasks can be validated", async () => {
  const { exitCode, stdout } = await runCommand(["validate", "crosscode", "--strict"]);
  expect(stdout).toMatch(/doing nothing fails +2\/2/);
  expect(exitCode).toBe(0);
});

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createErrorResponse, createTextResponse, startModelServer } from "./support/model-server.ts";
import { createTemporaryDirectory, readJsonl, runProctor } from "./support/proctor.ts";
import { createCrashFields, createEpisodeRecord, createShellStep } from "./support/records.ts";
import { writeJsonl } from "./support/repository.ts";

const MISSING = "ModuleNotFoundError: No module named 'timm'";
const createFailedRecord = (key, output = MISSING) =>
  createEpisodeRecord({ key, instruction: `Task ${key}.`, ...createCrashFields(output) });
const writeRecords = (records) => writeJsonl(join(createTemporaryDirectory(), "output.jsonl"), records);
const getSiblingPath = (file, name) => join(dirname(file), name);
const createVerdictResponse = (category, step = 1) =>
  createTextResponse(JSON.stringify({ reason: "It guessed.", step, category }));
const getLastPrompt = (body) => body.messages.at(-1).content;
const getAnalystFlags = (server) => ["--model", "judge", "--base-url", server.url];

async function runAnalysis(...args) {
  const result = await runProctor(["analyze", ...args, "--json"]);
  return { ...result, json: JSON.parse(result.stdout) };
}

test("without a model, failures are grouped, other records are listed separately, and the input is unmodified", async () => {
  const file = writeRecords([
    createFailedRecord("replaced"),
    createFailedRecord("gpu", "RuntimeError: No CUDA GPUs are available"),
    createFailedRecord("a"),
    createFailedRecord("b"),
    createEpisodeRecord({ key: "down", status: "error", error: "HTTP 500", metrics: {} }),
    createEpisodeRecord({ key: "replaced", metrics: { success: 1, verified: 0 }, verified_reason: "run.sh is empty" }, [
      createShellStep("curl https://huggingface.co/datasets/super-dainiu/ml-bench", "{}"),
    ]),
  ]);
  const before = readFileSync(file);
  const { exitCode, json } = await runAnalysis(dirname(file));
  expect(exitCode).toBe(0);
  expect(json).toMatchObject({
    ...{ records: 5, failed: 3, passed: 1, errors: 1, metric: "success", analyst: null },
    groups: [
      { id: "missing_module", count: 2, messages: [{ message: MISSING, examples: [{ key: "a" }, { key: "b" }] }] },
      { id: "no_gpu", count: 1, blame: "environment" },
    ],
    infrastructure_errors: [{ key: "down" }],
    unverified: [{ key: "replaced", message: "run.sh is empty" }],
    answer_fetches: [{ key: "replaced", step: 1, succeeded: true, outcome: "passed" }],
  });
  expect(json).toMatchObject(JSON.parse(readFileSync(getSiblingPath(file, "output_analysis.json"), "utf8")));
  expect(readJsonl(getSiblingPath(file, "output_failed.jsonl"))).toMatchObject([
    { key: "gpu", error_blame: "environment" },
    { ...createFailedRecord("a"), error_group: "missing_module", error_category: null, accumulated_cost: 0.5 },
    { key: "b" },
  ]);
  expect(readFileSync(file)).toEqual(before);
  expect((await runAnalysis(file, "--metric", "verified")).json.groups).toMatchObject([{ id: "not_verified" }]);
});

test("record text is escaped in the terminal and the report", async () => {
  const file = writeRecords([createFailedRecord("\x1b[2Jk", "ValueError: <img src=x> | [a](b)")]);
  const { stdout } = await runProctor(["analyze", file]);
  expect(stdout).toContain("ValueError: <img src=x>");
  expect(stdout).not.toContain("\x1b");
  expect(readFileSync(getSiblingPath(file, "output_analysis.md"), "utf8")).toContain("\\<img src=x\\> \\| \\[a\\](b)");
});

test("invalid input is reported, and another tool's analysis is not overwritten", async () => {
  const file = writeRecords([createFailedRecord("a")]);
  const foreignFile = getSiblingPath(file, "output_failed.jsonl");
  writeFileSync(foreignFile, "paid for\n");
  for (const [args, message] of [
    [[], /output_failed.jsonl is not Proctor's.*--out/],
    [["--metric", "plus"], /no score "plus". It has success/],
    [["--out", join(file, "below")], /Cannot write to .*--out/],
    [["--base-url", "http://127.0.0.1:1"], /--model/],
  ])
    expect(await runAnalysis(file, ...args)).toMatchObject({
      exitCode: 2,
      json: { error: expect.stringMatching(message) },
    });
  const out = join(createTemporaryDirectory(), "new");
  expect((await runAnalysis(file, "--out", out)).exitCode).toBe(0);
  expect(readdirSync(out).sort()).toEqual(["output_analysis.json", "output_analysis.md", "output_failed.jsonl"]);
  expect(readFileSync(foreignFile, "utf8")).toBe("paid for\n");
});

test("analyst requests run concurrently, and only changed records are analyzed again", async () => {
  const waiting = [];
  using server = await startModelServer(async (body) => {
    // No response is sent until two requests are pending.
    if (waiting.length < 2)
      await new Promise((resolve) => waiting.push(resolve) === 2 && waiting.map((release) => release()));
    return getLastPrompt(body).includes("Task a.") ? createVerdictResponse("E2") : createVerdictResponse("E3", 7);
  });
  const config = join(createTemporaryDirectory(), "models.yaml");
  const entry = { model: "judge", base_url: server.url, price: { input: 1000, output: 0 } };
  writeFileSync(config, JSON.stringify({ models: { judge: entry, other: { ...entry, model: "other" } } }));
  const records = [createFailedRecord("a"), { ...createFailedRecord("a"), sample: 1 }, createFailedRecord("b")];
  const file = writeRecords(records);
  const flags = ["--config", config, "--model", "judge"];
  const first = await runAnalysis(file, ...flags);
  expect(first.json).toMatchObject({ categories: { E1: 0, E2: 2, E3: 1 }, analyst: { calls: 2, cost: 0.2 } });
  expect(readJsonl(first.json.files.failed)).toMatchObject([
    { error_category: "E2", error_reason: "It guessed.", error_step: 1 },
    { error_category: "E2" },
    { error_category: "E3", error_step: null },
  ]);
  expect((await runAnalysis(file, ...flags)).json.analyst).toMatchObject({ calls: 2, earlier_calls: 2 });
  expect((await runAnalysis(file)).json.failures).toEqual(first.json.failures);
  writeJsonl(file, [...records, createFailedRecord("b", "KeyError: 1")]);
  await runAnalysis(file, ...flags);
  expect(server.requests).toHaveLength(3);
  await runAnalysis(file, "--config", config, "--model", "other");
  expect(server.requests).toHaveLength(5);
});

test("an unparsable reply is retried once, and a context overflow is retried with a shorter prompt", async () => {
  using server = await startModelServer((body) => {
    const prompt = getLastPrompt(body);
    if (prompt.length > 5000) return createErrorResponse(400, "This model's maximum context length is exceeded.");
    if (prompt.includes("Task long.")) return createVerdictResponse("E5");
    return prompt.includes("Task slow.") && prompt.includes("exactly one")
      ? createTextResponse("E4")
      : createTextResponse("Who knows?");
  });
  const file = writeRecords([
    createFailedRecord("odd"),
    createFailedRecord("slow"),
    createFailedRecord("long", "noise\n".repeat(1e5)),
  ]);
  const { exitCode, json } = await runAnalysis(file, ...getAnalystFlags(server));
  expect(exitCode).toBe(0);
  expect(json.failures.map(({ category }) => category)).toEqual([null, "E4", "E5"]);
  expect(json.analyst).toMatchObject({ calls: 5, unreadable: 1, unasked: 0 });
  const sent = server.requests.length;
  await runAnalysis(file, ...getAnalystFlags(server));
  expect(server.requests).toHaveLength(sent);
});

test.each([
  [1, createErrorResponse(400, "Filtered."), ["E1", null, "E1"]],
  [1, createErrorResponse(429, "insufficient_quota"), ["E1", null, null]],
  [2, createErrorResponse(401, "Invalid API key"), ["E1", null, null]],
])(
  "an API error gives exit status %i, keeps the other replies, and resumes: %j",
  async (status, errorResponse, categories) => {
    let broken = true;
    using server = await startModelServer((body) =>
      broken && getLastPrompt(body).includes("Task b.") ? errorResponse : createVerdictResponse("E1"),
    );
    const args = [
      writeRecords(["a", "b", "c"].map((key) => createFailedRecord(key))),
      ...getAnalystFlags(server),
      "--workers",
      "1",
    ];
    const { exitCode, json } = await runAnalysis(...args);
    expect([exitCode, json.failures.map(({ category }) => category)]).toEqual([status, categories]);
    broken = false;
    expect(await runAnalysis(...args)).toMatchObject({ exitCode: 0, json: { categories: { E1: 3 } } });
    expect(server.requests).toHaveLength(4);
  },
);

test("Ctrl-C keeps and reports the replies so far", async () => {
  using server = await startModelServer((body) =>
    getLastPrompt(body).includes("Task a.") ? createVerdictResponse("E1") : void child.kill("SIGINT"),
  );
  const file = writeRecords([createFailedRecord("a"), createFailedRecord("b")]);
  const child = runProctor(["analyze", file, ...getAnalystFlags(server), "--workers", "1"]);
  expect(await child).toMatchObject({ exitCode: 130, stderr: expect.stringContaining("Run it again to resume") });
  expect(readJsonl(getSiblingPath(file, "output_failed.jsonl"))).toMatchObject([
    { error_category: "E1" },
    { error_category: null },
  ]);
  expect(existsSync(getSiblingPath(file, "output_analyst/lock"))).toBe(false);
});

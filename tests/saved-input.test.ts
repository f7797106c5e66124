import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { MAX_CONFIG_BYTES, MAX_DEPTH, MAX_TEXT_BYTES } from "../orchestrator/input/limits.ts";
import { resolveModel } from "../orchestrator/model/config/resolve-model.ts";
import { InputError } from "../orchestrator/platform/errors.ts";
import { openRun } from "../orchestrator/trajectory/open-run.ts";
import { startModelServer } from "./support/model-server.ts";
import {
  createTemporaryDirectory,
  createTestHost,
  loadBenchmark,
  readRunRecords,
  runProctor,
} from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { createMlBenchFixture, respondWithSolution } from "./support/tasks.ts";

const TEXT = "café Привет 日本語 👩‍🔬 NaN";
const toJsonl = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const createNestedArrays = (depth) => "[".repeat(depth) + "]".repeat(depth);

function writeInputFile(name, content) {
  const path = join(createTemporaryDirectory(), name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

async function collectItems(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

const createProblem = (task_id) => ({
  task_id,
  prompt: `def f(x):\n    """${TEXT}"""\n`,
  entry_point: "f",
  canonical_solution: "    return x\n",
  base_input: [[1]],
});
const createCompletion = (task_id) => ({ task_id, completion: `    return "${TEXT}"` });

/** Factories for a dataset row and a stored answer of each benchmark, given an id. */
const ROWS = {
  "ml-bench": [
    (id) => ({ id, github_id: 100, github: "file:///a", path: ".", instruction: TEXT, arguments: {}, output: "ls" }),
    (id) => ({ id, output: `echo ${TEXT}` }),
  ],
  humaneval: [createProblem, createCompletion],
  mbpp: [createProblem, createCompletion],
  crosscode: [
    (task_id) => ({ prompt: `# ${TEXT}\nx = `, groundtruth: "1", metadata: { task_id, file: "a.py" } }),
    (task_id) => ({ task_id, pred: TEXT }),
  ],
};
const loadSuite = async (name, dataset) =>
  (await loadBenchmark(name)).loadDataset({ dataset, benchmarkOptions: {} }, createTestHost());
const readRun = async (path) =>
  (await collectItems((await openRun(path)).records())).map(({ key, instruction, metrics }) => [
    key,
    instruction,
    metrics,
  ]);
const createRecord = (id) => ({ instance_id: id, instruction: TEXT, metrics: { success: 1 }, history: [] });
const BASE_RECORD_FIELDS = {
  format_version: 1,
  sample: 0,
  status: "scored",
  stop_reason: "finished",
  attempts: 1,
  error: null,
};

/** Each entry is the input's name, a row factory and a reader. */
const KINDS = [
  ...Object.entries(ROWS).flatMap(([name, [row, answer]]) => [
    [
      `${name}'s dataset`,
      row,
      async (path) => (await loadSuite(name, path)).instances.map(({ key, task }) => [key, task]),
    ],
    [
      `${name}'s answers`,
      answer,
      async (path) => {
        const suite = await loadSuite(name, writeInputFile("rows.jsonl", toJsonl(["1", "2"].map(row))));
        return (await collectItems((await loadBenchmark(name)).readAnswers(path, suite, createTestHost()))).map(
          ({ instance, answer }) => [instance.key, answer],
        );
      },
    ],
  ]),
  ["a run of OpenHands", createRecord, readRun],
  [
    "a run",
    (id) => ({ ...createRecord(id), ...BASE_RECORD_FIELDS, key: `${id}`, usage: {}, steps: 0, seconds: 0 }),
    readRun,
  ],
];

const escapeNonAscii = (text) =>
  text.replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt().toString(16).padStart(4, "0")}`);
const appendExtraField = (value) => (text) => text.replace(/}\n$/, `, "extra": ${value}}\n`);

/** Each entry is a description, a text transform, the file name, and the expected error if the file is rejected. */
const TEXT_FORMS = [
  ["a byte-order mark", (text) => `\uFEFF${text}`],
  ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
  ["blank lines", (text) => `\n${text.replaceAll("\n", "\n \n")}`],
  ["no final newline", (text) => text.trimEnd()],
  ["spaces and accents in the path", (text) => text, "my files/é (2)"],
  ["UTF-16", (text) => Buffer.from(`\uFEFF${text}`, "utf16le"), undefined, /not UTF-8/],
  ["Latin-1", (text) => Buffer.from(text.replace(TEXT, "café"), "latin1"), undefined, /not UTF-8/],
];
const ROW_FORMS = [
  ...TEXT_FORMS.map(([form, change, stem = "a", expectedError]) => [form, change, `${stem}.jsonl`, expectedError]),
  ["gzip", gzipSync, "a.JSONL.GZ"],
  ["a JSON array", (_, row) => JSON.stringify(["1", "2"].map(row)), "a.json"],
  ["an indented array", (_, row) => JSON.stringify(["1", "2"].map(row), null, 2), "a.json"],
  ["numbers as ids", (_, row) => toJsonl([1, 2].map(row))],
  ["escapes for other scripts", escapeNonAscii],
  ["Python's NaN and Infinity", appendExtraField("[NaN, -Infinity]")],
  ["nesting at the limit", appendExtraField(createNestedArrays(MAX_DEPTH - 1))],
  [
    "nesting past the limit",
    appendExtraField(createNestedArrays(1e6)),
    undefined,
    /line 2: .*deeper than the limit of 500/,
  ],
  ["a trailing comma", appendExtraField("1,"), undefined, /line 2: not valid JSON/],
  [
    "a damaged last line without a newline",
    (text) => appendExtraField("1,")(text).trim(),
    undefined,
    /line 2: not valid/,
  ],
  ["a damaged array", (text) => `[\n${text}]`, "a.json", /line 3: not valid JSON/],
  ["gzip under a plain name", gzipSync, undefined, /\.gz if it is gzipped/],
  ["truncated gzip", (text) => gzipSync(text).subarray(0, -12), "a.jsonl.gz", /is truncated/],
];

async function expectInputError(readPromise, path, message) {
  const error = await readPromise.catch((error) => error);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain(path);
  expect(error.message).toMatch(message);
}

describe.each(KINDS)("%s", (kind, row, read) => {
  const clean = toJsonl(["1", "2"].map(row));
  const carriageReturnForm = [
    "CR",
    (text) => text.replaceAll("\n", "\r"),
    undefined,
    /^a run/.test(kind) && /LF or CRLF/,
  ];
  test.each([...ROW_FORMS, carriageReturnForm].map((form) => [form[0], form]))("with %s", async (_, form) => {
    const [, change, name = "a.jsonl", expectedError] = form;
    const path = writeInputFile(name, change(clean, row));
    if (expectedError) return expectInputError(read(path), path, expectedError);
    const expected = await read(writeInputFile("a.jsonl", clean));
    expect([expected.length, JSON.stringify(expected)]).toEqual([2, expect.stringContaining(TEXT)]);
    expect(await read(path)).toEqual(expected);
  });
});

test("a line over the size limit is rejected, in rows and in a saved run", async () => {
  const filling = Array(MAX_TEXT_BYTES / 2 ** 20 + 1).fill(gzipSync("a".repeat(2 ** 20)));
  const path = writeInputFile("a.jsonl.gz", Buffer.concat([gzipSync('\n{"text": "'), ...filling]));
  for (const read of [(file) => loadSuite("mbpp", file), readRun])
    await expectInputError(read(path), path, /line 2: larger than the limit of 256 MiB/);
});

const YAML = stringify({ models: { mine: { model: TEXT, base_url: "http://localhost:1/v1", temperature: 0.2 } } });
const TOML = `[llm.mine]\nmodel = "${TEXT}"\nbase_url = "http://localhost:1/v1"\ntemperature = 0.2\n`;
const CONFIG_FORMS = [
  ...TEXT_FORMS,
  ["CR", (text) => text.replaceAll("\n", "\r")],
  ["a misspelt key", (text) => text.replace("temperature", "temprature"), "a", /temprature".*mean "temperature"/],
  ["a key in another style", (text) => text.replace("base_url", "baseURL"), "a", /baseURL".*mean "base_url"/],
  ["a no-break space", (text) => text.replace(" 0.2", "\u00a00.2"), "a", /Line \d has a no-break space/],
  ["a number in quotes", (text) => text.replace("0.2", '"0.2"'), "a", /temperature": .*expected number/],
  [
    "nesting past the limit",
    (text) => text.replace("0.2", createNestedArrays(MAX_DEPTH + 1)),
    "a",
    /deeper than the limit/,
  ],
  ["a size past the limit", (text) => text + "#".repeat(MAX_CONFIG_BYTES), "a", /limit of 4 MiB/],
  ["nothing", () => "\n", "a", /is empty/],
];
const readModel = (configFile) => resolveModel({ name: "mine", configFile }, {});

describe.each([
  ["yaml", YAML],
  ["toml", TOML],
])("a config in %s", (extension, clean) => {
  test.each(CONFIG_FORMS.map((form) => [form[0], form]))(
    "with %s",
    async (_, [, change, stem = "a", expectedError]) => {
      const path = writeInputFile(`${stem}.${extension}`, change(clean));
      if (expectedError) return expectInputError(readModel(path), path, expectedError);
      expect(await readModel(path)).toMatchObject({ model: TEXT, base_url: "http://localhost:1/v1", temperature: 0.2 });
    },
  );
});

test.each([
  ["a.yaml", `${YAML}    max_output_tokens: 9\n`, /line 6: unknown key.*mean "max_tokens"/],
  ["a.yaml", `${YAML}    colour: red\n`, /line 6: unknown key.*the keys are model, base_url/],
  ["a.yaml", `${YAML}    extra_body: &self { a: *self }\n`, /deeper than the limit/],
  ["a.toml", `${TOML}max_tokens = 9\n`, /mean "max_output_tokens"/],
])("%s names the cause (%#)", (name, text, message) => {
  const path = writeInputFile(name, text);
  return expectInputError(readModel(path), path, message);
});

test("a run with gzipped output is not restarted", async () => {
  const { out, run } = createMlBenchFixture(1);
  using server = await startModelServer(respondWithSolution);
  await run(server);
  execFileSync("gzip", [join(out, "output.jsonl")]);
  const result = await run(server);
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringContaining("gunzip")]);
  expect(readdirSync(out)).not.toContain("output.jsonl");
});

test("ids, model names and notes are never interpreted as paths or commands", async () => {
  const { cwd, rows } = createMlBenchFixture(1);
  const names = ["../../../up", "/absolute", "--help", "$(touch made); `touch made`", "A", "a", "é".repeat(300)];
  const dataset = writeJsonl(
    join(cwd, "odd.jsonl"),
    names.map((id) => ({ ...rows[0], id })),
  );
  using server = await startModelServer(respondWithSolution);
  const workingDirectory = join(createTemporaryDirectory(), "a/b/c/d");
  mkdirSync(workingDirectory, { recursive: true });
  const flags = ["--base-url", server.url, "--dataset", dataset, "--sandbox", "bubblewrap", "--note", "../../n"];
  const result = await runProctor(["run", "ml-bench", "--model", "../../../m", ...flags, "--json"], {
    cwd: workingDirectory,
  });
  const directory = join(workingDirectory, JSON.parse(result.stdout).path);
  expect(readRunRecords(directory).map(({ instance_id, metrics }) => [instance_id, metrics.verified])).toEqual(
    expect.arrayContaining(names.map((id) => [id, 1])),
  );
  const files = readdirSync(join(workingDirectory, "../../../.."), { recursive: true }).filter((name) =>
    /\.jsonl?$|made/.test(name),
  );
  expect(files.filter((name) => !/^a\/b\/c\/d\/outputs\/ml-bench\/odd\/codeact\/[^/]+\//.test(name))).toEqual([]);
  const journals = files.filter((name) => name.includes("/events/"));
  expect(new Set(journals.map((name) => name.toLowerCase())).size).toBe(2 * names.length);
  expect(JSON.parse(readFileSync(join(directory, "manifest.json"), "utf8")).model).toBe("../../../m");
});

test.each([
  [{ github: "--upload-pack=touch made" }, /line 1: "github"/],
  [{ github: "ext::sh -c touch% made" }, /Cannot fetch the repository/],
  [{ commit: "--output=made" }, /line 1: "commit"/],
  [{ path: "../.." }, /line 1: "path"/],
])("a row with %j is rejected and executes nothing", async (change, message) => {
  const { cwd, rows, dataset, flags } = createMlBenchFixture(1);
  writeJsonl(dataset, [{ ...rows[0], ...change }]);
  const result = await runProctor(["run", "ml-bench", "--agent", "oracle", ...flags], { cwd });
  expect([result.exitCode, result.stderr]).toEqual([2, expect.stringMatching(message)]);
  expect(readdirSync(cwd).sort()).toEqual(["tasks.jsonl", "trainer"]);
});

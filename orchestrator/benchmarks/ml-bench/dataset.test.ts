import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { InputError } from "../../platform/errors.ts";
import { parseArguments } from "./arguments.ts";
import { readDataset } from "./dataset.ts";
import { mlBench } from "./index.ts";

const ROW = {
  github_id: 9,
  github: "https://example.invalid/lab/tiny.git",
  id: 264,
  path: "./a/b/",
  arguments: "{'lr': '0.1', 'k': 3}",
  instruction: "Train it, naïvely.",
  type: "Bash Script",
  output: "python train.py --lr 0.1 --k 3",
};
const SAME_ID_ROWS = [ROW, { ...ROW, github_id: 15 }];
const formatJsonl = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

function writeTemporaryFile(name, content) {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, content);
  return path;
}

function encodeParquet(rows) {
  const getColumn = (name) => rows.map((row) => (typeof row[name] === "number" ? BigInt(row[name]) : row[name]));
  const columnData = Object.keys(rows[0]).map((name) => ({ name, data: getColumn(name) }));
  return Buffer.from(parquetWriteBuffer({ columnData }));
}

const loadRows = async (path) => (await readDataset([path])).map(({ row }) => row);

test("a hub row is keyed by its repository and id", async () => {
  const rows = await loadRows(writeTemporaryFile("a.jsonl", formatJsonl(SAME_ID_ROWS)));
  expect(rows.map(({ key }) => key)).toEqual(["9-264", "15-264"]);
  expect(rows[0]).toMatchObject({
    id: 264,
    path: "a/b",
    language: "bash",
    arguments: [{ text: "0.1" }, { text: "3" }],
  });
});

test.each([
  ["an array", "a.json", JSON.stringify(SAME_ID_ROWS, null, 2)],
  ["gzip", "a.jsonl.gz", gzipSync(formatJsonl(SAME_ID_ROWS))],
  ["Parquet", "a.parquet", encodeParquet(SAME_ID_ROWS)],
  ["Windows text with blank lines", "a.jsonl", `\uFEFF${formatJsonl(SAME_ID_ROWS).replaceAll("\n", "\r\n\r\n")}`],
  ["ids as text", "a.jsonl", formatJsonl(SAME_ID_ROWS.map((row) => ({ ...row, id: "264" })))],
  [
    "arguments as JSON text",
    "a.jsonl",
    formatJsonl(SAME_ID_ROWS.map((row) => ({ ...row, arguments: '{"lr": "0.1", "k": 3}' }))),
  ],
  [
    "the early edition",
    "a.jsonl",
    formatJsonl(SAME_ID_ROWS.map((row) => ({ ...row, type: undefined, task: "GNN", arguments: { lr: "0.1", k: 3 } }))),
  ],
])("%s gives the same rows", async (_, name, content) => {
  expect(await loadRows(writeTemporaryFile(name, content))).toEqual(
    await loadRows(writeTemporaryFile("plain.jsonl", formatJsonl(SAME_ID_ROWS))),
  );
});

test("infers a missing type from the reference answer, fenced or not", async () => {
  const outputs = ["import torch", "code:\n```\nmodel = Net()\n```", "python a.py"];
  const rows = await loadRows(
    writeTemporaryFile("a.jsonl", formatJsonl(outputs.map((output, id) => ({ ...ROW, type: undefined, id, output })))),
  );
  expect(rows.map(({ language }) => language)).toEqual(["python", "python", "bash"]);
});

test.each([
  ['{"id": 1', /not valid JSON/],
  [{ instruction: undefined }, /"instruction" is missing/],
  [{ id: 1.5 }, /"id"/],
  [{ path: "./../x" }, /inside the repository/],
  [{ github: "--upload-pack=x" }, /"github"/],
  [{ type: "Ruby" }, /"type"/],
  [{ arguments: "{'a': open('x')}" }, /"arguments".*not a literal/],
  [{ arguments: "{'a': " }, /does not parse/],
  [{ arguments: "[1]" }, /not a dictionary/],
  [{ id: 264 }, /duplicate github_id .* and id 264, first at .*line 1/],
])("rejects the row %j with its file and line", async (overrides, cause) => {
  const line = typeof overrides === "string" ? overrides : JSON.stringify({ ...ROW, id: 1, ...overrides });
  const path = writeTemporaryFile("a.jsonl", `${formatJsonl([ROW])}\n${line}\n`);
  const error = await readDataset([path]).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toContain(`${path}, line 3: `);
  expect(error.message).toMatch(cause);
});

test.each([
  ["empty.jsonl", "\n", /empty\.jsonl holds no rows/],
  ["latin.jsonl", Buffer.from(formatJsonl([ROW]), "latin1"), /save it as UTF-8/],
  ["text.parquet", formatJsonl([ROW]), /Cannot read .*text\.parquet/],
  ["text.jsonl.gz", formatJsonl([ROW]), /Cannot read .*text\.jsonl\.gz/],
  ["array.json", JSON.stringify([ROW, {}]), /array\.json, row 2/],
])("rejects the file %s", async (name, content, message) => {
  await expect(readDataset([writeTemporaryFile(name, content)])).rejects.toThrow(message);
});

test("formats arguments as Python's str does", async () => {
  const parsed = await parseArguments(
    `{'a': 1e-5, 'b': 5.0, 'c': -1, 'd': (1, 'x'), 'e': [True], 'f': None, 'g': "it's\\x21"}`,
  );
  expect(parsed.map(({ text }) => text)).toEqual(["1e-05", "5.0", "-1", "(1, 'x')", "[True]", "None", "it's!"]);
  expect(parsed.slice(3, 6).map(({ values }) => values)).toEqual([["1", "x"], ["True"], []]);
});

describe("a suite", () => {
  const loadSuite = (rows) =>
    mlBench.loadDataset({ dataset: writeTemporaryFile("a.jsonl", formatJsonl(rows)) }, createTestHost());
  const loadAnswers = async (rows) => {
    const storedAnswers = [];
    for await (const answer of mlBench.readAnswers(
      writeTemporaryFile("answers.jsonl", formatJsonl(rows)),
      await loadSuite(SAME_ID_ROWS),
      createTestHost(),
    ))
      storedAnswers.push(answer);
    return storedAnswers;
  };

  test("pins official repositories, which need the official image", async () => {
    const suite = await loadSuite([{ ...ROW, id: 1, github: "https://github.com/Google-Research/bert.git" }, ROW]);
    const [official, other] = suite.instances;
    expect(official.sandbox.repository.commit).toMatch(/^eedf5716/);
    expect(other.sandbox.repository).toMatchObject({ commit: undefined, target: "/workspace/tiny" });
    expect(official.sandbox.isImageOptional).toBe(false);
    expect(other.sandbox.isImageOptional).toBe(true);
  });

  test("lists the valid splits for an unknown split", async () => {
    await expect(mlBench.loadDataset({ split: "half" }, createTestHost())).rejects.toThrow(
      /"half".*quarter, full and demo/,
    );
  });

  test("reads a list of answers as samples of one row", async () => {
    const storedAnswers = await loadAnswers([{ id: 264, github_id: 15, output: ["a", "b"] }]);
    expect(storedAnswers.map(({ instance, answer }) => `${instance.key} ${answer.text}`)).toEqual([
      "15-264 a",
      "15-264 b",
    ]);
  });

  test("rejects an answer that matches no row or several rows", async () => {
    await expect(loadAnswers([{ id: 1, github_id: 9, output: "a" }])).rejects.toThrow(/no row.*line 1: id 1/s);
    await expect(loadAnswers([{ id: 264, output: "a" }])).rejects.toThrow(/Add its github_id/);
  });
});

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../tests/support/proctor.ts";
import { createAtifTrajectory, createSavedRecord, writeSavedRun } from "../../tests/support/saved-runs.ts";
import { readLineBatches } from "./jsonl/lines.ts";
import { parseRecordHeader } from "./jsonl/record-header.ts";
import { openRun } from "./open-run.ts";

const ADVERSARIAL_TEXT = `"history":[{]} \\" \\\\ é😀 ${"x".repeat(61)}\\`;
const EVENTS = [
  { id: 0, timestamp: "2025-01-01T00:00:00.000000", source: "user", action: "message", args: { content: "Do it" } },
  { id: 1, source: "agent", action: "run", args: { command: ADVERSARIAL_TEXT } },
  { id: 2, source: "agent", action: "juggle", args: {}, balls: 3 },
  { id: 3, source: "agent", observation: "run", cause: 1, content: ADVERSARIAL_TEXT, extras: { exit_code: 0 } },
  { id: 4, source: "agent", observation: "error", content: "Lost", extras: {} },
  { id: 5, timestamp: "2025-01-01T00:00:07.500000", source: "agent", action: "finish", args: {} },
];
const createRow = (overrides) => ({
  instance_id: 1,
  instruction: ADVERSARIAL_TEXT,
  history: EVENTS,
  metrics: { success: 1 },
  ...overrides,
});
const toJsonl = (rows) => rows.map((value) => `${JSON.stringify(value)}\n`).join("");

function writeFixture(content, name = "run.jsonl", directory = createTemporaryDirectory()) {
  mkdirSync(dirname(join(directory, name)), { recursive: true });
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

async function collectItems(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

const readRecords = async (path) => collectItems((await openRun(path)).records());
const listEventKinds = ({ history }) => history.map(([{ action }, { observation }]) => `${action}/${observation}`);

test("OpenHands scores and costs saved as strings are parsed as numbers and booleans", async () => {
  const rows = ["1", "0", " 0.5", "True", "false", "", "n/a", "7"].map((success, instance_id) =>
    createRow({ instance_id, metrics: { success, accumulated_cost: "0.25" } }),
  );
  const metrics = (await readRecords(writeFixture(toJsonl(rows)))).map((record) => record.metrics);
  expect(metrics.map(({ success }) => success ?? null)).toEqual([1, 0, 0.5, 1, 0, null, null, null]);
  expect(metrics[0].accumulated_cost).toBe(0.25);
});

test("a flat history is paired by cause, and no event is lost", async () => {
  const [record] = await readRecords(writeFixture(toJsonl([createRow()])));
  expect(listEventKinds(record)).toEqual(["message/null", "run/run", "juggle/null", "null/error", "finish/null"]);
  expect(record.history[2][0]).toEqual(EVENTS[2]);
  expect(record).toMatchObject({ steps: 3, seconds: 7.5, stop_reason: "finished", usage: { agent: { cost: null } } });
});

test("legacy events without id, source or args are read", async () => {
  const history = [
    { action: "run", command: "ls" },
    { observation: "run", content: "a" },
  ];
  const [record] = await readRecords(writeFixture(toJsonl([{ id: "x", history }])));
  expect(record).toMatchObject({ steps: 1, history: [[{ args: { command: "ls" } }, { content: "a" }]] });
});

test.each([
  [
    "a byte-order mark, CRLF and blank lines",
    (rows) => writeFixture(`\uFEFF${toJsonl(rows).replaceAll("\n", "\r\n\r\n")}`),
  ],
  ["no last newline", (rows) => writeFixture(toJsonl(rows).trimEnd())],
  ["gzip", (rows) => writeFixture(gzipSync(toJsonl(rows)), "run.jsonl.gz")],
  ["an array", (rows) => writeFixture(JSON.stringify(rows, null, 2), "run.json")],
])("%s gives the same records", async (_, saveRows) => {
  const rows = [createRow(), createRow({ instance_id: 2 })];
  const expected = await readRecords(writeFixture(toJsonl(rows)));
  const run = await openRun(saveRows(rows));
  expect(await collectItems(run.records())).toEqual(expected);
  expect(await run.collectHeaders((head) => head)).toEqual(expected.map(({ history, ...head }) => head));
  expect(await run.readRecordAt(1)).toEqual(expected[1]);
});

test("a top-level list of events is one record, with the running totals from its actions", async () => {
  const events = [...EVENTS, { ...EVENTS[5], id: 6, llm_metrics: { accumulated_cost: 0.5 } }];
  for (const path of [
    writeFixture(JSON.stringify(events), "e.json"),
    writeFixture(toJsonl(events)),
    writeFixture(toJsonl([{ history: events }])),
  ]) {
    const heads = await (await openRun(path)).collectHeaders((head) => head);
    expect(heads).toMatchObject([{ instruction: "Do it", status: "unscored", metrics: { accumulated_cost: 0.5 } }]);
  }
});

test("a repeated id is a new instance in another repository, and a new sample in the same one", async () => {
  const records = await readRecords(writeFixture(toJsonl(["a", "b", "a", "a"].map((repo) => createRow({ repo })))));
  expect(records.map(({ key, sample }) => `${key} ${sample}`)).toEqual(["a#1 0", "b#1 0", "a#1 1", "a#1 2"]);
});

test("the last Proctor record for a sample supersedes earlier ones, and records are addressable by position", async () => {
  const history = [[EVENTS[1], EVENTS[3]]];
  const saved = [
    createSavedRecord("a", { success: 0 }),
    createSavedRecord("b", {}),
    createSavedRecord("a", { success: 1 }, { history }),
  ];
  const run = await openRun(writeSavedRun(saved));
  expect(await collectItems(run.records())).toMatchObject([saved[1], saved[2]]);
  expect([await run.readRecordAt(1), await run.readRecordAt(2)]).toMatchObject([saved[2], undefined]);
});

test("an ATIF step gives a pair for each call and each further result", async () => {
  const createToolCall = (id, function_name, args) => ({ tool_call_id: id, function_name, arguments: args });
  const results = [
    { source_call_id: "2", content: "two" },
    { source_call_id: "1", content: "one" },
    { content: "more" },
  ];
  const trajectory = createAtifTrajectory([
    { source: "user", message: [{ type: "text", text: "Look" }] },
    {
      message: "Both",
      tool_calls: [createToolCall("1", "Bash", { command: "ls" }), createToolCall("2", "Read", {})],
      observation: { results },
      metrics: { prompt_tokens: 7 },
    },
  ]);
  const [record] = await readRecords(writeFixture(JSON.stringify(trajectory, null, 1), "t.json"));
  expect(listEventKinds(record)).toEqual(["message/null", "run/run", "Read/Read", "null/result"]);
  expect(record.history.map(([, { content }]) => content)).toEqual(["", "one", "two", "more"]);
  expect(record).toMatchObject({ instruction: "Look", steps: 1, usage: { agent: { prompt_tokens: 7, cost: null } } });
});

test("a Harbor job is one run, with the rewards saved beside each trajectory", async () => {
  const job = createTemporaryDirectory();
  for (const [trial, name, reward] of [
    ["t1", "reward.txt", "1\n"],
    ["t2", "reward.json", '{"reward": 0.5}'],
    ["t3", "reward.txt", ""],
  ]) {
    writeFixture(JSON.stringify(createAtifTrajectory([{}])), `${trial}/agent/trajectory.json`, job);
    writeFixture('{"task_name": "task"}', `${trial}/result.json`, job);
    writeFixture(reward, `${trial}/verifier/${name}`, job);
  }
  const actual = (await readRecords(job)).map(({ key, sample, metrics }) => [key, sample, metrics.reward]);
  expect(actual).toEqual([1, 0.5, undefined].map((reward, sample) => ["task", sample, reward]));
});

test("parseRecordHeader keeps everything but the history, and rejects truncated and concatenated lines", () => {
  const line = JSON.stringify(createRow({ after: { history: [ADVERSARIAL_TEXT] } }));
  expect(parseRecordHeader(Buffer.from(line), false)).toEqual({ ...JSON.parse(line), history: [] });
  expect(parseRecordHeader(Buffer.from(line), true).history[3]).toEqual({ ...EVENTS[3], content: "", extras: {} });
  for (let length = 1; length < line.length; length++) {
    const truncated = line.slice(0, length);
    for (const text of [truncated, truncated + line, truncated + "\0".repeat(8) + line.slice(length)])
      expect([true, false].map((keepEvents) => parseRecordHeader(Buffer.from(text), keepEvents))).toEqual([
        undefined,
        undefined,
      ]);
  }
});

test("each line belongs to exactly one byte range, wherever the file is split", async () => {
  const text = "ab\n\ncd\ne";
  const path = writeFixture(text);
  for (let middle = 0; middle <= text.length; middle++) {
    const actual = [];
    for (const range of [
      { start: 0, end: middle },
      { start: middle, end: Number.POSITIVE_INFINITY },
    ])
      for await (const batch of readLineBatches(path, range)) actual.push(...batch.map(({ bytes }) => `${bytes}`));
    expect(actual).toEqual(text.split("\n"));
  }
});

test.each([
  [
    `${toJsonl([createRow()])}{"history": [\n${toJsonl([createRow()])}`,
    "run.jsonl",
    /run.jsonl, line 2: not valid JSON/,
  ],
  [toJsonl([createRow(), createRow({ history: [1] })]), "run.jsonl", /line 2: "history" contains an item/],
  [toJsonl([createRow(), { prompt: "x" }]), "run.jsonl", /line 2: not a record/],
  [Buffer.from(toJsonl([createRow()]), "latin1"), "run.jsonl", /line 1: it is not UTF-8/],
  [gzipSync(toJsonl([createRow()])).subarray(0, -20), "run.jsonl.gz", /Cannot read .*run.jsonl.gz/],
  [JSON.stringify(createAtifTrajectory([{}])).slice(0, -5), "t.json", /t.json, line 1: not valid JSON/],
  [
    JSON.stringify(createAtifTrajectory([{ tool_calls: [{}] }])),
    "t.json",
    /steps.0.tool_calls.0.tool_call_id" is missing/,
  ],
  [toJsonl([{ id: 1, instruction: "A dataset" }]), "run.jsonl", /holds no records/],
])("corrupt input gives an error that names its location: %#", async (content, name, message) => {
  await expect(readRecords(writeFixture(content, name))).rejects.toThrow(message);
});

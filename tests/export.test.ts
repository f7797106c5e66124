import { cpSync, linkSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { summarizeRun } from "../orchestrator/report/summary/summary.ts";
import {
  createBashResponse,
  createErrorResponse,
  createTextResponse,
  createToolCallResponse,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { writeJsonl } from "./support/repository.ts";
import { readNormalizedSteps } from "./support/steps.ts";
import { createMlBenchFixture, getTaskNumber, SOLUTION } from "./support/tasks.ts";

const SPACED = `{ "command" :  "echo '${SOLUTION}' > run.sh" }`;
const SCRIPTS = {
  1: respondByTurn(
    createToolCallResponse(["execute_bash", SPACED], ["execute_bash", "{broken"], ["think", { thought: "Hm." }]),
    createBashResponse("exit 3"),
  ),
  2: respondByTurn(
    createTextResponse("Looking.\n<execute_bash>\necho '=1+1' >run.sh"),
    createTextResponse("May I?"),
    createTextResponse("<finish>No.</finish>"),
  ),
  3: () => createErrorResponse(400, "Out of order."),
};

let run: string;
let requests: { body: { messages: object[]; tools: object[] } }[];

beforeAll(async () => {
  using server = await startModelServer((body) => SCRIPTS[getTaskNumber(body)](body));
  const benchmark = createMlBenchFixture(3);
  await benchmark.run(server, ["--workers", "1"]);
  [run, requests] = [benchmark.out, server.requests];
  // Records are saved in the order in which they finish.
  writeJsonl(join(run, "output.jsonl"), readRunRecords(run));
});

async function runExport(format, flags = [], path = run) {
  const result = await runProctor(["export", path, "--format", format, ...flags]);
  expect(result.exitCode, result.stderr).toBe(0);
  return result.stdout;
}
const exportRows = async (...args) => (await runExport(...args)).split("\n").map((line) => JSON.parse(line));

test.each([
  ["atif", "trajectories"],
  ["atif", "all.jsonl.gz"],
  ["openhands", "folder/"],
])("%s written to %s reads back with every step, score and token", async (format, name) => {
  const out = join(createTemporaryDirectory(), name);
  await runExport(format, ["--out", out]);
  expect(await readNormalizedSteps(out)).toEqual(await readNormalizedSteps(run));
  const { scored, errors, metrics, at_least } = await summarizeRun(run);
  expect(await summarizeRun(out)).toMatchObject({
    scored,
    errors,
    at_least,
    metrics: { success: { value: metrics.success.value } },
  });
});

test("an ATIF step is one reply, with all its calls and its own tokens", async () => {
  const [{ steps, extra, agent }] = await exportRows("atif", ["--ids", "1"]);
  expect(steps).toMatchObject([
    { step_id: 1, source: "user", timestamp: expect.stringMatching(/Z$/) },
    {
      tool_calls: [
        { arguments: JSON.parse(SPACED) },
        { arguments: {}, extra: { raw_arguments: "{broken" } },
        { function_name: "think" },
      ],
      observation: { results: [{ source_call_id: "call_0", extra: { exit_code: 0 } }, { extra: { error: true } }, {}] },
      metrics: { prompt_tokens: 100, completion_tokens: 10 },
    },
    { observation: { results: [{ extra: { exit_code: 3 } }] } },
    { step_id: 4, tool_calls: [{ function_name: "finish" }] },
  ]);
  expect(extra.metrics.success).toBe(1);
  expect(agent.extra.system_prompt).toBe(requests[0].body.messages[0].content);
});

test("chat contains the messages sent to the model and its replies", async () => {
  const [native, text, ...others] = await exportRows("chat");
  const sent = requests.findLast(({ body }) => getTaskNumber(body) === 1).body;
  const getRoleAndContent = ({ role, content }) => [role, content.replace(/\n\[turns left: \d+\]$/, "")];
  expect(native.messages.slice(0, -1).map(getRoleAndContent)).toEqual(sent.messages.map(getRoleAndContent));
  expect(native.tools).toEqual(sent.tools);
  expect(native.messages[2].tool_calls.map((call) => call.function.arguments)).toEqual([
    SPACED,
    "{broken",
    '{"thought":"Hm."}',
  ]);
  expect(text.messages.slice(2).map(({ content }) => content)).toEqual([
    "Looking.\n<execute_bash>\necho '=1+1' >run.sh\n</execute_bash>",
    "OBSERVATION:\n[no output]\n[exit code 0]",
    "May I?",
    expect.any(String),
    "<finish>No.</finish>",
  ]);
  expect(others).toEqual([]);
  expect(await exportRows("chat", ["--passing"])).toEqual([native]);
});

test("a run without its journals still loses no step", async () => {
  const copy = createTemporaryDirectory();
  const out = join(createTemporaryDirectory(), "all.jsonl");
  cpSync(run, copy, { recursive: true });
  rmSync(join(copy, "events"), { recursive: true });
  await runExport("atif", ["--out", out], copy);
  expect(await readNormalizedSteps(out)).toEqual(await readNormalizedSteps(run));
});

test("openhands-ml-bench has only scored records, with unique ids and numeric costs", async () => {
  const [first, ...others] = readJsonl(join(run, "output.jsonl"));
  const file = writeJsonl(join(createTemporaryDirectory(), "run.jsonl"), [
    first,
    { ...first, sample: 1 },
    { ...first, key: "other-1" },
    ...others,
  ]);
  const records = await exportRows("openhands-ml-bench", [], file);
  expect(records.map(({ instance_id }) => instance_id)).toEqual([
    first.key,
    `${first.key} (sample 1)`,
    "other-1",
    others[0].key,
  ]);
  expect(records[0]).toMatchObject({
    eval_exit_code: 0,
    metrics: { success: 1, accumulated_cost: 0 },
    history: first.history,
  });
});

test("CSV has a row for each record, and no formula", async () => {
  const text = await runExport("csv");
  expect(text).toMatch(/^key,sample,instance_id,status,success,verified,stop_reason,steps,/);
  expect(text.split("\n")[0]).not.toContain("history");
  expect(text).toMatch(/\n[\w-]+,0,3,error,,,error,0,/);
  expect(text).toContain(`,"'=1+1\n",`);
});

test("--json gives one document, with or without --out", async () => {
  const counts = { format: "chat", records: 2, left_out: { "ended in an infrastructure error": 1 } };
  const out = join(createTemporaryDirectory(), "chat.jsonl");
  expect(JSON.parse(await runExport("chat", ["--json", "--out", out]))).toEqual({ ...counts, out });
  expect(JSON.parse(await runExport("chat", ["--json"]))).toEqual({ ...counts, data: readJsonl(out) });
});

test("the input is never overwritten, and an earlier export only with --force", async () => {
  const input = join(run, "output.jsonl");
  const directory = createTemporaryDirectory();
  const before = readFileSync(input);
  linkSync(input, join(directory, "hard"));
  symlinkSync(run, join(directory, "soft"));
  const exportToPath = (out, ...flags) => runProctor(["export", run, "--format", "openhands", "--out", out, ...flags]);
  for (const out of [run, join(directory, "hard"), join(directory, "soft/manifest.json")])
    expect(await exportToPath(out, "--force")).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("another --out"),
    });
  expect(readFileSync(input)).toEqual(before);
  const out = join(directory, "export.jsonl");
  expect(
    [await exportToPath(out), await exportToPath(out), await exportToPath(out, "--force")].map(
      ({ exitCode }) => exitCode,
    ),
  ).toEqual([0, 2, 0]);
});

test("an invalid export is reported and writes no file", async () => {
  const directory = createTemporaryDirectory();
  for (const [flags, message] of [
    [["--out", join(directory, "one.json")], "holds one trajectory"],
    [["--out", directory, "--ids", "2", "--passing"], "1 not passing on verified"],
    [["--out", directory, "--metric", "em"], "It has success, verified"],
  ]) {
    const result = await runProctor(["export", run, "--format", "atif", ...flags]);
    expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(message) });
  }
  expect(readdirSync(directory)).toEqual([]);
});

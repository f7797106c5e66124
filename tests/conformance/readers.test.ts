import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { readRows } from "../../orchestrator/input/rows.ts";
import { summarizeRun } from "../../orchestrator/report/summary/summary.ts";
import { openRun } from "../../orchestrator/trajectory/open-run.ts";

if (!process.env.PROCTOR_REFERENCE_DATA)
  throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");
const DATA = join(process.env.PROCTOR_REFERENCE_DATA, "agents");

async function readDataRecords(name) {
  const records = [];
  for await (const record of (await openRun(join(DATA, name))).records()) records.push(record);
  return records;
}

const OPENHANDS = {
  "openhands/2024-05-gorilla-hf.pairs.jsonl": { records: 10, steps: 20, metrics: { success: { passed: 0 } } },
  "openhands/2024-05-prontoqa.pairs.jsonl": { records: 6, steps: 23, metrics: { success: { passed: 5 } } },
  "openhands/2024-08-resolver.pairs.jsonl": { records: 1, steps: 30, cost: expect.closeTo(1.407168, 6) },
  "openhands/2025-01-gui.events.json": { records: 1, steps: 5, cost: null },
  "openhands/2025-04-multi-swe-bench.flat.jsonl.gz": { records: 3, steps: 105, stop_reasons: { max_iterations: 1 } },
  "openhands/2025-10-v0.58.events.json": { records: 1, steps: 2, prompt_tokens: 11859, cost: 0.01934775 },
  "ml-bench/readme-example.output.jsonl": { records: 1, metrics: { success: { passed: 1 } } },
};
const ATIF = {
  "atif/claude-code-pass.json": { records: 1, steps: 11, prompt_tokens: 485630 },
  "atif/openhands-hello-world.json": { records: 1, steps: 2, cost: 0.00135 },
  "atif/terminus2-invalid-json.json": { records: 1, steps: 4, completion_tokens: 200 },
};
const INDEX = { "ml-bench/quarter-index.jsonl": { records: 68, instances: 68, metrics: { success: { passed: 32 } } } };

test.each(Object.entries({ ...OPENHANDS, ...ATIF, ...INDEX }))("%s has the expected counts", async (name, counts) => {
  expect(await summarizeRun(join(DATA, name))).toMatchObject({ errors: 0, ...counts });
});

test.each(Object.keys(OPENHANDS))("%s keeps every event", async (name) => {
  const rows = (await readRows(join(DATA, name), z.unknown())).map(({ value }) => value);
  const histories = rows[0].history ? rows.map(({ history }) => history.flat()) : [rows];
  const selectEventsWithIds = (events) => events.filter(({ id }) => id !== undefined).sort((a, b) => a.id - b.id);
  expect((await readDataRecords(name)).map(({ history }) => selectEventsWithIds(history.flat()))).toEqual(
    histories.map(selectEventsWithIds),
  );
});

test.each(Object.keys(ATIF))("%s keeps every step, call and result", async (name) => {
  const { steps } = JSON.parse(readFileSync(join(DATA, name), "utf8"));
  const [{ history }] = await readDataRecords(name);
  expect([...new Set(history.flatMap(([{ step_id }]) => step_id ?? []))]).toEqual(steps.map(({ step_id }) => step_id));
  expect(history.flatMap(([action]) => action.tool_call_metadata?.tool_call_id ?? [])).toEqual(
    steps.flatMap(({ tool_calls = [] }) => tool_calls.map(({ tool_call_id }) => tool_call_id)),
  );
  expect(history.flatMap(([, { observation, content }]) => (observation === "null" ? [] : content)).sort()).toEqual(
    steps.flatMap(({ observation }) => observation?.results.map(({ content }) => content) ?? []).sort(),
  );
});

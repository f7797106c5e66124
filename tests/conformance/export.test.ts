import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { summarizeRun } from "../../orchestrator/report/summary/summary.ts";
import { createTemporaryDirectory, readJsonl, runProctor } from "../support/proctor.ts";
import { readNormalizedSteps } from "../support/steps.ts";

if (!process.env.PROCTOR_REFERENCE_DATA)
  throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");

const data = resolve(process.env.PROCTOR_REFERENCE_DATA, "agents");
const listDataFiles = (directory) => readdirSync(join(data, directory)).map((name) => join(directory, name));
const FILES = [...listDataFiles("openhands"), ...listDataFiles("atif"), "ml-bench/readme-example.output.jsonl"];

async function exportDataFile(name, format) {
  const out = join(createTemporaryDirectory(), "export.jsonl");
  const result = await runProctor(["export", join(data, name), "--format", format, "--out", out]);
  expect(result.exitCode, result.stderr).toBe(0);
  return out;
}

test.each(FILES.flatMap((name) => ["atif", "openhands"].map((format) => [name, format])))(
  "%s as %s reads back with every step and score",
  async (name, format) => {
    const source = join(data, name);
    const out = await exportDataFile(name, format);
    expect(await readNormalizedSteps(out)).toEqual(await readNormalizedSteps(source));
    const getSummaryValues = ({ records, scored, errors, metrics, prompt_tokens, cost }) => [
      records,
      scored,
      errors,
      metrics,
      prompt_tokens,
      cost,
    ];
    expect(getSummaryValues(await summarizeRun(out))).toEqual(getSummaryValues(await summarizeRun(source)));
  },
);

test.each(listDataFiles("openhands").filter((name) => name.endsWith("events.json")))(
  "%s exports its events unchanged",
  async (name) => {
    const [{ history }] = readJsonl(await exportDataFile(name, "openhands"));
    expect(history).toEqual(JSON.parse(readFileSync(join(data, name), "utf8")));
  },
);

test.each(listDataFiles("atif"))("%s keeps its steps, calls and results", async (name) => {
  const getStepOutline = ({ steps }) =>
    steps.map(({ source, message, reasoning_content, metrics, tool_calls, observation }) => [
      ...[source, message, reasoning_content, metrics],
      tool_calls?.map((call) => [call.tool_call_id, call.function_name, call.arguments]),
      observation?.results.map(({ content }) => content),
    ]);
  const [trajectory] = readJsonl(await exportDataFile(name, "atif"));
  expect(getStepOutline(trajectory)).toEqual(getStepOutline(JSON.parse(readFileSync(join(data, name), "utf8"))));
});

test.each(FILES.slice(0, -1))("%s as chat ends with a reply, and answers every call before that", async (name) => {
  for (const { messages } of readJsonl(await exportDataFile(name, "chat"))) {
    expect(messages.at(-1).role).toBe("assistant");
    const toolCallIds = messages.slice(0, -1).flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id));
    expect(messages.flatMap(({ tool_call_id }) => tool_call_id ?? [])).toEqual(toolCallIds);
  }
});

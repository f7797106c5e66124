import { join } from "node:path";
import { expect, test } from "vitest";
import { AGENT_TEST_ENV, AGENTS, createCommandScript, startScriptedModel } from "../support/installed-agents.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";
import { writeJsonl } from "../support/repository.ts";
import { createCalculatorInstance } from "../swe-bench/fixture.ts";

async function runSuccessfully(args) {
  const out = join(createTemporaryDirectory(), "run");
  const { exitCode, stderr } = await runProctor([...args, "--out", out], { env: AGENT_TEST_ENV });
  expect(exitCode, stderr).toBe(0);
  return { out, record: readRunRecords(out).at(-1) };
}

test.each(Object.keys(AGENTS))("%s resolves a SWE-bench instance, and its patch has only its edit", async (name) => {
  const agent = AGENTS[name];
  const row = (await createCalculatorInstance()).createRow("calc");
  const datasetFlags = ["--dataset", writeJsonl(join(createTemporaryDirectory(), "rows.jsonl"), [row])];
  const command = "[ $ACTIVE_ENVIRONMENT = testbed ] && sed -i '$s|n$|n * 0.5|' calc.py";
  using server = await startScriptedModel(agent.api, createCommandScript(agent, [command]));
  const { record, out } = await runSuccessfully([
    "run",
    "swe-bench",
    ...datasetFlags,
    "--agent",
    name,
    ...server.flags,
  ]);
  expect(record.metrics.resolved).toBe(1);
  expect(record.patch.match(/^diff .*/gm)).toEqual(["diff --git a/calc.py b/calc.py"]);

  const rescored = await runSuccessfully(["score", "swe-bench", join(out, "predictions.jsonl"), ...datasetFlags]);
  expect(rescored.record.metrics.resolved).toBe(1);
});

test.each(Object.keys(AGENTS))("%s runs on bubblewrap", async (name) => {
  const agent = AGENTS[name];
  using server = await startScriptedModel(agent.api, createCommandScript(agent, ["echo true >run.sh"]));
  const flags = ["--split", "demo", "--limit", "1", "--sandbox", "bubblewrap", "--network", "none"];
  const { record } = await runSuccessfully(["run", "ml-bench", ...flags, "--agent", name, ...server.flags]);
  expect(record).toMatchObject({ stop_reason: "finished", metrics: { success: 1 } });
});

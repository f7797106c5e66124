import { globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import {
  AGENT_TEST_ENV,
  AGENTS,
  API_KEY,
  createCommandScript,
  startScriptedModel,
} from "../support/installed-agents.ts";
import { createTemporaryDirectory, getBackendFlags, readRunRecords, runProctor } from "../support/proctor.ts";
import { createTaskConfig, writeTaskDirectories } from "../support/task-directories.ts";

const SOLVE_DEMO = "echo 'python3 train.py --model logistic --dataset moons --epochs 30 --lr 0.05' > run.sh";
const DUMP_SANDBOX =
  "env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep sk-; grep -rhoa 'sk-made.*' /tmp /var/tmp /run/proctor ~";
/** Like a conda image, where reading ~/.bashrc again would replace the prepared environment with the base one. */
const BASHRC = 'if [ "$PREPARED" ]; then PATH=/base:$PATH; else export PREPARED=1 PATH=/prepared:$PATH; fi';
const DEMO_FLAGS = ["ml-bench", "--split", "demo", "--limit", "1", "--network", "none", ...getBackendFlags("docker")];

async function runAgent(agent, server, flags, out = join(createTemporaryDirectory(), "run")) {
  const args = ["run", ...flags, "--agent", agent, ...server.flags, "--out", out];
  const result = await runProctor(args, { env: AGENT_TEST_ENV });
  expect(result.exitCode, result.stderr).toBe(0);
  return { ...result, out, record: readRunRecords(out).at(-1) };
}

const sumTokens = (bills, name) => bills.reduce((sum, bill) => sum + bill[name], 0);
const listFilesWithKey = (directory) =>
  globSync(join(directory, "**")).filter((file) => statSync(file).isFile() && readFileSync(file).includes(API_KEY));

describe.each(Object.entries(AGENTS))("%s", (name, agent) => {
  test("solves a demo ML-Bench task without the key, and its record has the server's tokens", async () => {
    using server = await startScriptedModel(agent.api, createCommandScript(agent, [SOLVE_DEMO, DUMP_SANDBOX]));
    const { record, out } = await runAgent(name, server, DEMO_FLAGS);
    expect(record).toMatchObject({ error: null, stop_reason: "finished", steps: 3, metrics: { success: 1 } });
    expect(record.usage.agent).toMatchObject({
      calls: server.bills.length,
      prompt_tokens: sumTokens(server.bills, "prompt"),
      completion_tokens: sumTokens(server.bills, "completion"),
    });
    expect(record.history[1][0]).toMatchObject({ args: { command: SOLVE_DEMO }, reasoning_content: "Plan 0" });
    expect(record.history[2][1].content).toContain("PATH=");
    expect(JSON.stringify(server.requests[0].headers)).toContain(API_KEY);
    expect(JSON.stringify(server.requests.map(({ body }) => body))).not.toContain(API_KEY);
    expect(listFilesWithKey(out)).toEqual([]);
    expect(statSync(join(out, record.trial_folder, "agent-logs/stdout.txt")).size).toBeGreaterThan(0);
  });

  test("solves a task directory with the prepared shell's PATH, and reuses its replies after the tests change", async () => {
    const healthcheck = `[environment.healthcheck]\ncommand = ${JSON.stringify(`echo '${BASHRC}' >>~/.bashrc`)}`;
    const files = { "task.toml": createTaskConfig(healthcheck) };
    const dataset = writeTaskDirectories({ touch: files });
    const script = createCommandScript(agent, ['case "$PATH" in */base*) ;; */prepared*) touch /tmp/done ;; esac']);
    using server = await startScriptedModel(agent.api, script);
    const { record, out } = await runAgent(name, server, ["tasks", "--dataset", dataset]);
    expect(record).toMatchObject({ error: null, metrics: { reward: 1 } });

    writeTaskDirectories({ touch: { ...files, "tests/extra.txt": "changed" } }, dataset);
    const rerun = await runAgent(name, server, ["tasks", "--dataset", dataset], out);
    expect(rerun.record.grading_hash).not.toBe(record.grading_hash);
    expect(rerun.record).toMatchObject({ metrics: { reward: 1 }, usage: { agent: { calls: 2, reused_calls: 2 } } });
    expect(server.bills).toHaveLength(2);
  });

  test("stops at the instance's cost limit", async () => {
    using server = await startScriptedModel(agent.api, (turn) => ({ calls: [agent.createCall(`echo ${turn}`)] }));
    const limitFlags = ["--price", "0,10000", "--max-instance-cost", "1.2"];
    const { record } = await runAgent(name, server, [...DEMO_FLAGS, ...limitFlags]);
    expect(record).toMatchObject({ status: "scored", stop_reason: "cost_limit" });
    expect(server.bills).toHaveLength(2);
    expect(record.usage.agent.cost).toBeCloseTo(1.01);
  });
});

test("the Qwen Code example solves a demo ML-Bench task", async () => {
  const agent = { createCall: (command) => ["run_shell_command", { command, description: "Run it" }] };
  using server = await startScriptedModel("chat", createCommandScript(agent, [SOLVE_DEMO]));
  const { record } = await runAgent(resolvePackagePath("examples/extending/qwen-code.yaml"), server, DEMO_FLAGS);
  expect(record).toMatchObject({ error: null, metrics: { success: 1 } });
});

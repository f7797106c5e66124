import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AGENT_TEST_ENV, AGENTS, createCommandScript, startScriptedModel } from "../support/installed-agents.ts";
import { createTemporaryDirectory, readRunRecords, runProctor } from "../support/proctor.ts";
import { createTaskConfig, writeTaskDirectories } from "../support/task-directories.ts";

const CODEX = AGENTS.codex;
/** Answers `initialize` and `tools/list` on stdio. */
const MCP_SERVER = `import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request: continue
    tool = {"name": "look_up_widget", "description": "Finds a widget.", "inputSchema": {"type": "object", "properties": {}}}
    info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    result = {"initialize": info, "tools/list": {"tools": [tool]}}.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)`;

async function runTask(agent, server, flags = [], files = {}) {
  const out = join(createTemporaryDirectory(), "run");
  const dataset = writeTaskDirectories({ touch: files });
  const args = ["run", "tasks", "--dataset", dataset, "--agent", agent, ...server.flags, "--out", out, ...flags];
  const result = await runProctor(args, { env: AGENT_TEST_ENV });
  return { ...result, out, readRecord: () => readRunRecords(out).at(-1) };
}

test("an agent that cannot start refuses the run, with its output and no request", async () => {
  const path = join(createTemporaryDirectory(), "broken.yaml");
  const command = ["bash", "-c", "echo libfoo is missing >&2; exit 3"];
  const definition = { name: "broken", version: "1.0", packages: {}, apis: { chat: {} }, command };
  writeFileSync(path, JSON.stringify({ ...definition, stdin: "{{instruction}}" }));
  using server = await startScriptedModel("chat", () => ({ text: "hi" }));
  const { exitCode, stderr } = await runTask(path, server);
  expect(stderr).toContain("libfoo is missing");
  expect(exitCode).toBe(2);
  expect(server.requests).toEqual([]);
});

test("a provider's failure is an error, although the task is solved", async () => {
  const rejection = { status: 400, body: { error: { message: "the account is closed" } } };
  using server = await startScriptedModel(CODEX.api, (turn) =>
    turn === 0 ? { calls: [CODEX.createCall("touch /tmp/done")] } : rejection,
  );
  const record = (await runTask("codex", server)).readRecord();
  expect(record).toMatchObject({ status: "error", error_code: "model_request_failed", steps: 1 });
  expect(record.trial_folder).toBeDefined();
});

test("--max-iterations stops the agent after its last action's result, and replay refuses the run", async () => {
  using server = await startScriptedModel(CODEX.api, createCommandScript(CODEX, ["touch /tmp/done; echo ok", "true"]));
  const { readRecord, out } = await runTask("codex", server, ["--max-iterations", "1"]);
  expect(readRecord()).toMatchObject({ stop_reason: "max_iterations", steps: 1, metrics: { reward: 1 } });
  expect(readRecord().history[1][1].content).toContain("ok");
  expect(server.bills).toHaveLength(1);
  expect((await runProctor(["replay", out])).stderr).toContain("cannot be replayed");
});

test("--agent-timeout stops the agent, and its work is scored", async () => {
  using server = await startScriptedModel(CODEX.api, () => ({ calls: [CODEX.createCall("sleep 600")] }));
  const record = (await runTask("codex", server, ["--agent-timeout", "5"])).readRecord();
  expect(record).toMatchObject({ status: "scored", stop_reason: "time_limit" });
});

test("the run's cost limit halts the run", async () => {
  using server = await startScriptedModel(CODEX.api, (turn) => ({ calls: [CODEX.createCall(`echo ${turn}`)] }));
  const record = (await runTask("codex", server, ["--price", "0,10000", "--max-cost", "1.2"])).readRecord();
  expect(record).toMatchObject({ status: "error", error_code: "run_cost_limit" });
  expect(server.bills).toHaveLength(2);
});

test("an agent goes on after its command has killed the relay", async () => {
  const killRelay = 'kill -KILL $(grep -lx bun /proc/[0-9]*/comm | cut -d/ -f3) && echo "killed $((1 + 1))"';
  using server = await startScriptedModel(CODEX.api, createCommandScript(CODEX, [killRelay, "touch /tmp/done"]));
  const record = (await runTask("codex", server)).readRecord();
  expect(record.history[1][1].content).toContain("killed 2");
  expect(record).toMatchObject({ stop_reason: "finished", metrics: { reward: 1 } });
});

test.each(["claude-code", "codex", "opencode"])("%s gets the task's MCP server and skills", async (name) => {
  using server = await startScriptedModel(AGENTS[name].api, createCommandScript(AGENTS[name], ["true"]));
  const environment = `skills_dir = "/skills"
[[environment.mcp_servers]]
name = "widgets"
transport = "stdio"
command = "python3"
args = ["-c", ${JSON.stringify(MCP_SERVER)}]
[environment.healthcheck]
command = "mkdir -p /skills/polish && printf -- '---\\\\nname: polish\\\\ndescription: Polishes gadgets.\\\\n---\\\\nRub.' >/skills/polish/SKILL.md"`;
  const { readRecord } = await runTask(name, server, [], { "task.toml": createTaskConfig(environment) });
  expect(readRecord().error).toBeNull();
  const requests = JSON.stringify(server.requests);
  expect(requests.includes("look_up_widget")).toBe(true);
  expect(requests.includes("polish")).toBe(true);
});

/** Writes an agent that sends one request and then runs `lastCommand`. Returns its directory. */
function writeBashAgent(lastCommand) {
  const directory = createTemporaryDirectory();
  const script = `url=$0; exec 3<>"/dev/tcp/127.0.0.1/\${url##*:}"
printf 'POST /v1/chat/completions HTTP/1.1\\r\\nHost: a\\r\\nConnection: close\\r\\nX-Api-Key: %s\\r\\nContent-Length: 2\\r\\n\\r\\n{}' "$1" >&3
cat <&3; ${lastCommand}`;
  const command = ["bash", "-c", script, "{{url}}", "{{token}}"];
  const definition = { name: "bash", version: "1.0", packages: {}, apis: { chat: {} }, command };
  writeFileSync(join(directory, "agent.yaml"), JSON.stringify({ ...definition, stdin: "{{instruction}}" }));
  return directory;
}

test("an agent that crashes on a tool call is an error", async () => {
  using server = await startScriptedModel("chat", () => ({ calls: [["bash", { command: "true" }]] }));
  const { readRecord } = await runTask(join(writeBashAgent("exit 1"), "agent.yaml"), server);
  expect(readRecord()).toMatchObject({ status: "error", error_code: "agent_failed" });
});

test("a sandbox that cannot mount the cache gets the packages by upload, and a killed agent is scored", async () => {
  const directory = writeBashAgent("echo true >run.sh; kill -KILL -1 $$");
  using server = await startScriptedModel("chat", () => ({ text: "Done." }));
  const flags = ["--split", "demo", "--limit", "1", "--sandbox", "bubblewrap", "--network", "none", "--out", "run"];
  // Root runs bubblewrap as nobody, who cannot enter a temporary directory.
  const env = { ...AGENT_TEST_ENV, PROCTOR_CACHE: createTemporaryDirectory() };
  const args = ["run", "ml-bench", "--agent", "./agent.yaml@2.0", ...server.flags, ...flags];
  const { stderr } = await runProctor(args, { env, cwd: directory });
  expect(stderr).toContain("uploaded to each");
  expect(readRunRecords(join(directory, "run"))).toMatchObject([{ error: null, metrics: { success: 1 } }]);
});

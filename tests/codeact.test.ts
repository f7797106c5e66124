import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { resolvePackagePath } from "../orchestrator/platform/package.ts";
import { respondInOrder } from "./support/model-client.ts";
import {
  createBashResponse,
  createErrorResponse,
  createFinishResponse,
  createTextResponse,
  createToolCallResponse,
  getTurnIndex,
  respondByTurn,
  startModelServer,
} from "./support/model-server.ts";
import { createTemporaryDirectory, readJsonl, readRunRecords, runProctor } from "./support/proctor.ts";
import { commitFiles, writeJsonl } from "./support/repository.ts";

const ANSWER = readJsonl(resolvePackagePath("examples/demo/tasks.jsonl"))[0].output;

async function runCodeAct(
  server,
  flags = [],
  { out = join(createTemporaryDirectory(), "run"), tasks = ["--split", "demo"] } = {},
) {
  const model = ["--model", "m", "--base-url", server.url];
  const inputFlags = [...tasks, "--limit", "1", "--sandbox", "bubblewrap", "--out", out];
  const { exitCode, stderr } = await runProctor(["run", "ml-bench", ...model, ...inputFlags, ...flags]);
  expect(exitCode, stderr).toBeLessThan(2);
  const records = readRunRecords(out);
  const manifest = JSON.parse(readFileSync(join(out, "manifest.json"), "utf8"));
  return { exitCode, stderr, out, manifest, records, record: records.at(-1) };
}

const getAgentSteps = ({ history }) => history.filter(([{ source }]) => source === "agent");

test("--agent CodeActAgent solves a task with every native tool", async () => {
  const createEditResponse = (command, more) =>
    createToolCallResponse(["str_replace_editor", { command, path: "/workspace/tiny-ml/run.sh", ...more }]);
  using server = await startModelServer(
    respondByTurn(
      createToolCallResponse(["think", { thought: "Plan" }], ["execute_ipython_cell", { code: "6 * 7" }]),
      createEditResponse("create", { file_text: "TODO\n" }),
      createEditResponse("str_replace", { old_str: "TODO", new_str: ANSWER }),
      createEditResponse("view"),
      createBashResponse("wc -l <run.sh; exit 3"),
    ),
  );
  const { record, manifest } = await runCodeAct(server, ["--agent", "CodeActAgent"]);
  expect(record).toMatchObject({
    stop_reason: "finished",
    metrics: { success: 1, verified: 1, accumulated_cost: null },
  });
  expect(record.usage.agent).toMatchObject({ calls: 6, prompt_tokens: 600, completion_tokens: 60 });
  expect(manifest.agent).toBe("codeact");
  const kinds = ["think", "run_ipython", "edit", "edit", "read", "run", "finish"];
  expect(getAgentSteps(record).map(([{ action }]) => action)).toEqual(kinds);
  const results = server.requests.at(-1).body.messages.filter(({ role }) => role === "tool");
  expect(results[1].content).toBe("42\n[turns left: 8]");
  expect(results[4].content).toContain(ANSWER);
  expect(results[5].content).toMatch(/^1\n.*\[exit code 3\]/s);
});

test("a server that rejects tools, temperature and stop falls back to text tags, which the run records", async () => {
  const respondWithTags = respondByTurn(
    createTextResponse(`<execute_bash>echo '${ANSWER}' >run.sh</execute_bash>\nOBSERVATION: <finish>Made up</finish>`),
    createTextResponse("<execute_bash>exit</execute_bash>"),
  );
  using server = await startModelServer((body) => {
    const param = ["tools", "temperature", "stop"].find((name) => name in body);
    return param ? createErrorResponse(400, `Unsupported parameter: '${param}'`, { param }) : respondWithTags(body);
  });
  const { record, manifest } = await runCodeAct(server);
  expect(record).toMatchObject({ stop_reason: "finished", steps: 2, metrics: { verified: 1 } });
  for (const settings of [manifest.effective_model, record.metadata.model_settings]) {
    expect(settings.refused).toEqual(["stop", "temperature", "tools"]);
    expect(settings).not.toHaveProperty("temperature");
  }
});

test("an exhausted quota stops the run immediately, and the same command resumes it", async () => {
  using server = await startModelServer(
    respondInOrder(createErrorResponse(429, "No more.", { code: "insufficient_quota" }), createFinishResponse()),
  );
  const flags = ["--samples", "2", "--workers", "1", "--max-attempts", "1"];
  const stopped = await runCodeAct(server, flags);
  expect([stopped.exitCode, stopped.record.status, server.requests.length]).toEqual([1, "error", 1]);
  expect(stopped.stderr).toMatch(/quota.*resume/s);
  const resumed = await runCodeAct(server, flags, { out: stopped.out });
  expect([resumed.exitCode, resumed.records.filter(({ status }) => status === "scored").length]).toEqual([0, 2]);
});

test("--agent-timeout terminates a running command, and the partial work is scored", async () => {
  using server = await startModelServer(() => createBashResponse("sleep 3600"));
  const { record } = await runCodeAct(server, ["--agent-timeout", "0.5", "--command-timeout", "3600"]);
  expect(record).toMatchObject({ status: "scored", stop_reason: "time_limit" });
});

test("a context overflow ends the episode with that stop reason, and the partial work is scored", async () => {
  const tooLong = createErrorResponse(400, "Too long.", { code: "context_length_exceeded" });
  using server = await startModelServer(respondInOrder(createBashResponse(`echo '${ANSWER}' >run.sh`), tooLong));
  const { record } = await runCodeAct(server);
  expect(record).toMatchObject({ status: "scored", stop_reason: "context_overflow", metrics: { verified: 1 } });
  expect(server.requests).toHaveLength(2);
});

test("invalid tool calls are limited, and malformed JSON is never sent back to the server", async () => {
  using server = await startModelServer(({ messages }) => {
    const sent = messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function.arguments));
    return sent.includes('{"command":')
      ? createErrorResponse(400, "Invalid JSON")
      : createToolCallResponse(["execute_bash", '{"command":']);
  });
  const { record } = await runCodeAct(server);
  expect(record).toMatchObject({ status: "scored", stop_reason: "invalid_actions", steps: 3 });
  expect(getAgentSteps(record)[0][0].tool_call_metadata.arguments).toBe('{"command":');
});

test("a repeated command ends the episode with stop reason stuck", async () => {
  using server = await startModelServer(() => createBashResponse("ls"));
  expect((await runCodeAct(server)).record).toMatchObject({ status: "scored", stop_reason: "stuck", steps: 4 });
});

test("messages get the automatic reply, then permission to give up, until the iteration limit; the answer is never exposed", async () => {
  const repository = createTemporaryDirectory();
  commitFiles(repository, { "train.py": "print('trained')\n" });
  const secret = { arguments: { lr: "SECRET-VALUE" }, output: "python train.py --lr SECRET-VALUE # SECRET-ANSWER" };
  const row = { id: 1, github_id: 100, github: `file://${repository}`, path: "./", type: "Bash Script", ...secret };
  const dataset = writeJsonl(join(createTemporaryDirectory(), "tasks.jsonl"), [{ ...row, instruction: "Train it." }]);
  using server = await startModelServer((body) =>
    getTurnIndex(body) < 2 ? createTextResponse(`Question ${getTurnIndex(body)}?`) : createBashResponse("env; ls"),
  );
  const { record } = await runCodeAct(server, ["--max-iterations", "4"], { tasks: ["--dataset", dataset] });
  expect(record).toMatchObject({ status: "scored", stop_reason: "max_iterations", steps: 4 });
  const latest = server.requests.map(({ body }) => body.messages.at(-1).content);
  expect(latest.map((text) => [/Nobody will answer/.test(text), /give up/.test(text)])).toEqual([
    [false, false],
    [true, false],
    [true, true],
    [false, false],
  ]);
  expect(latest[0]).toContain("Train it.");
  expect(latest[3]).toContain("train.py");
  expect(JSON.stringify(server.requests)).not.toContain("SECRET");
});

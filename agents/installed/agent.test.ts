import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createSessionRecorder } from "../../orchestrator/environment/program-session.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import { EventHistory } from "../../orchestrator/trajectory/history.ts";
import { createTemporaryDirectory, createTestHost } from "../../tests/support/proctor.ts";
import { createInstalledAgent } from "./agent.ts";
import { readAgentDefinition, renderValue } from "./definition.ts";
import { findExitFailure } from "./run-task.ts";
import { StepRecorder } from "./step-recorder.ts";

const CODEX_FILE = resolvePackagePath("configs/agents/codex.yaml");

function writeDefinition(overrides) {
  const path = join(createTemporaryDirectory(), "agent.yaml");
  const definition = { name: "a", version: "1.0", packages: {}, apis: { chat: {} }, command: ["a", "{{instruction}}"] };
  writeFileSync(path, JSON.stringify({ ...definition, ...overrides }));
  return path;
}

function createRecorder(secrets = []) {
  const history = new EventHistory(() => {});
  return { pairs: history.pairs, recorder: new StepRecorder(createSessionRecorder(history, secrets, () => {})) };
}

const createReply = (...calls) => ({
  text: "text",
  toolCalls: calls.map(([id, name, args]) => ({ id, name, arguments: JSON.stringify(args) })),
});

test.each([
  [{ env: { KEY: "{{tokn}}" } }, "{{tokn}} has no value"],
  [{ command: ["a", "{{instruction}}", "{{context_tokens}}"] }, "{{context_tokens}} has no value"],
  [{ command: ["a"] }, "never gets its task"],
  [{ files: { "../x": "" } }, "files"],
  [{ packages: { agent: { npm: "a@latest" } } }, "NAME@VERSION"],
  [{ volatile_text: ["("] }, "regular expression"],
])("the definition %j is refused", async (overrides, message) => {
  await expect(readAgentDefinition(writeDefinition(overrides))).rejects.toThrow(message);
});

test("a version overrides the file's, and must be exact", async () => {
  expect((await readAgentDefinition(CODEX_FILE, "0.1.2")).version).toBe("0.1.2");
  await expect(readAgentDefinition(CODEX_FILE, "latest")).rejects.toThrow("not an exact version");
});

test("a model without the agent's API is refused before any download", async () => {
  const agent = createInstalledAgent({ path: CODEX_FILE }, { model: "m", api: "chat" }, createTestHost());
  await expect(agent).rejects.toThrow("--api responses");
});

test("placeholders keep their value's type, and are not expanded inside a value", () => {
  const values = { model: "m", instruction: "{{token}} $&", args: ["a"], token: "t" };
  const template = { "{{model}}": ["{{args}}", "Do {{instruction}}"] };
  expect(renderValue(template, values)).toEqual({ m: [["a"], "Do {{token}} $&"] });
});

test("a key whose limit is unknown is left out", async () => {
  const { env } = await readAgentDefinition(
    writeDefinition({ env: { A: "{{context_tokens}}", B: "{{reply_tokens}}" } }),
  );
  expect(renderValue(env, { context_tokens: 9 })).toStrictEqual({ A: 9 });
});

test.each([
  ["reply", 0],
  ["reply", 1],
  ["tool_result", 1],
  ["tool_result", 139],
])("an agent that still has a %s pending and exits with %i has failed", (pendingEvent, exitCode) => {
  expect(findExitFailure(pendingEvent, exitCode)).toEqual(expect.any(String));
});

test.each([
  ["tool_result", 0],
  ["tool_result", 143],
  ["reply", 137],
  [undefined, 1],
])("an agent that has %s pending and exits with %i is scored", (pendingEvent, exitCode) => {
  expect(findExitFailure(pendingEvent, exitCode)).toBeUndefined();
});

test("an auxiliary reply after the final answer does not replace it", () => {
  const { pairs, recorder } = createRecorder();
  recorder.recordReply({ text: "answer", toolCalls: [] });
  recorder.recordReply({ text: "title", toolCalls: [] }, true);
  recorder.flushSteps(true);
  expect(pairs.map(([{ action, message }]) => `${action} ${message}`)).toEqual(["message title", "finish answer"]);
});

test("parallel calls and a subagent's calls each get their own result", () => {
  const { pairs, recorder } = createRecorder(["s3cr3t-value-123"]);
  recorder.recordReply(createReply(["a", "Task", { prompt: "go" }], ["b", "Read", { path: "x" }]));
  recorder.recordReply(createReply(["c", "Bash", { command: "ls" }]));
  recorder.recordResults([{ callId: "c", text: "C s3cr3t-value-123" }]);
  recorder.recordResults([
    { callId: "a", text: "A" },
    { callId: "b", text: "B" },
  ]);
  expect(pairs.map(([action, result]) => `${action.action} ${result.content}`)).toEqual([
    "call_tool A",
    "call_tool B",
    "run C [redacted]",
  ]);
});

test("only the last reply without calls is the finish action", () => {
  const { pairs, recorder } = createRecorder();
  recorder.recordReply(createReply());
  recorder.recordReply(createReply());
  recorder.flushSteps(true);
  expect(pairs.map(([{ action }]) => action)).toEqual(["message", "finish"]);
});

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { createAtifTrajectory } from "../../../tests/support/saved-runs.ts";
import { exportRun } from "../../api/commands/export.ts";
import { summarizeRuns } from "../../api/commands/summarize.ts";
import { openRuns } from "../../report/open-runs.ts";
import { summarizeRun } from "../../report/summary/summary.ts";

function writeFiles(files) {
  const directory = createTemporaryDirectory();
  for (const [name, value] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), JSON.stringify(value, null, 1));
  }
  return directory;
}

async function readRecords(path) {
  const runs = await openRuns([path], () => {});
  expect(runs).toHaveLength(1);
  return Array.fromAsync(runs[0].records());
}

async function exportChat(path) {
  const notices = [];
  const { data } = await exportRun(path, { format: "chat", host: { notify: (notice) => notices.push(notice) } });
  return { messages: (await Array.fromAsync(data))[0].messages, notices };
}

function createTrialResult(task, reward, overrides = {}) {
  const verifier_result = reward === undefined ? null : { rewards: { reward } };
  return { task_name: task, trial_name: `${task}__x`, agent_info: { name: "bot" }, verifier_result, ...overrides };
}

test("every trial of a Harbor job counts: without a trajectory, a valid reward, a directory or a start", async () => {
  const job = writeFiles({
    "result.json": {
      n_total_trials: 6,
      stats: { evals: { bot: { reward_stats: { reward: { "1.0": ["a__x"], "0.0": ["e__1234567"] } } } } },
    },
    "a__x/result.json": createTrialResult("a", true, { agent_result: { cost_usd: 0.25 } }),
    "a__x/agent/trajectory.json": createAtifTrajectory([{}]),
    "b__x/result.json": createTrialResult("b", 0, { exception_info: { exception_type: "AgentTimeoutError" } }),
    "c__x/result.json": createTrialResult("c", 0, {
      reward_valid: false,
      exception_info: { exception_type: "ApiError" },
    }),
    "d__abcdefg/config.json": { trial_name: "d__abcdefg" },
  });
  expect(await readRecords(job)).toMatchObject([
    { key: "a", steps: 1, metrics: { reward: 1, accumulated_cost: 0.25 } },
    { key: "b", steps: null, metrics: { reward: 0 }, stop_reason: "time_limit", metadata: { agent_class: "bot" } },
    { key: "c", status: "error", error: "ApiError" },
    { key: "d", status: "error" },
    { key: "e", metrics: { reward: 0 } },
    { status: "pending" },
  ]);
  const { metrics } = await summarizeRun(join(job, "result.json"));
  expect(metrics.reward).toMatchObject({ passed: 1, total: 3, planned: 6, bounds: [1 / 6, 4 / 6] });
});

test("a Harbor job is one run for each agent, model and dataset, each with its own unstarted trials", async () => {
  const createConfig = (model_name, source = "set") => ({ agent: { name: "bot", model_name }, task: { source } });
  const job = writeFiles({
    "result.json": {
      n_total_trials: 6,
      stats: { evals: { bot__good__set: { reward_stats: { reward: { "1.0": ["a__1", "b__1234567"] } } } } },
    },
    "a__1/result.json": createTrialResult("a", 1, { config: createConfig("lab/good") }),
    "c__1/result.json": createTrialResult("c", 0, { config: createConfig("lab/good", "other") }),
    "a__2/result.json": createTrialResult("a", 0, { config: createConfig("lab/bad") }),
    "b__2/config.json": { trial_name: "b__2", ...createConfig("lab/bad") },
  });
  const { runs } = await summarizeRuns([job, join(job, "result.json")]);
  expect(runs).toMatchObject([
    { path: `${job}#bot__lab-bad__set`, errors: 1, pending: 1, metrics: { reward: { passed: 0, planned: 3 } } },
    { path: `${job}#bot__lab-good__other`, metrics: { reward: { passed: 0, planned: 1 } } },
    { path: `${job}#bot__lab-good__set`, metrics: { reward: { passed: 2, planned: 2 } } },
  ]);
  expect(await readRecords(runs[2].path)).toMatchObject([{ key: "a" }, { key: "b" }]);
  await expect(summarizeRun(job)).rejects.toThrow("#bot__lab-bad__set");
});

test("a Harbor trial is keyed by its task's directory, finished or not, whatever name task.toml gives", async () => {
  const job = writeFiles({
    "a__1/result.json": createTrialResult("org/copy", 1, { task_id: { path: "set/a" } }),
    "b__1/result.json": createTrialResult("org/copy", 0, { task_id: { path: "set/b" } }),
    "cut__1/config.json": { trial_name: "cut__1", agent: { name: "bot" }, task: { path: "set/cut-short" } },
  });
  expect((await readRecords(job)).map(({ key }) => key)).toEqual(["a", "b", "cut-short"]);
});

test("a trajectory cannot change the verdict of its Harbor trial", async () => {
  const extra = { instance_id: "other", rewards: { reward: 1 } };
  const trial = writeFiles({
    "result.json": createTrialResult("a", 0),
    "agent/trajectory.json": createAtifTrajectory([{}], { extra, final_metrics: { extra: { success: true } } }),
  });
  const [record] = await readRecords(trial);
  expect(record.key).toBe("a");
  expect(record.metrics).toEqual({ reward: 0, accumulated_cost: null });
});

test.each([
  ["running totals", 30],
  ["totals for each file", 20],
])("a continued trajectory with %s is one record, and a cycle ends", async (_, lastTotal) => {
  const createSegment = (steps, total_prompt_tokens, continued_trajectory_ref) =>
    createAtifTrajectory(steps, { final_metrics: { total_prompt_tokens }, continued_trajectory_ref });
  const segments = [
    createSegment([{ metrics: { prompt_tokens: 10 } }], 10, "trajectory.cont-1.json"),
    createSegment([{ is_copied_context: true }, { metrics: { prompt_tokens: 20 } }], lastTotal),
  ];
  const expected = [{ steps: 2, usage: { agent: { prompt_tokens: 30 } } }];
  const files = { "trajectory.json": segments[0], "trajectory.cont-1.json": segments[1] };
  expect(await readRecords(writeFiles(files))).toMatchObject(expected);
  const trial = writeFiles({
    "steps/one/agent/trajectory.json": segments[0],
    "steps/one/agent/trajectory.cont-1.json": { ...segments[1], continued_trajectory_ref: "trajectory.json" },
    "result.json": createTrialResult("a", 1, { step_results: [{ step_name: "one" }] }),
  });
  expect(await readRecords(trial)).toMatchObject(expected);
});

const createText = (text) => [{ type: "text", text }];
const createSdkCall = (id, tool_name, action) => ({
  ...{ kind: "ActionEvent", source: "agent", llm_response_id: "r", thought: [], tool_name, tool_call_id: id, action },
  tool_call: { id, name: tool_name, arguments: JSON.stringify(action) },
});
const SDK_EVENTS = [
  { kind: "MessageEvent", source: "user", llm_message: { role: "user", content: createText("Fix it.") } },
  { ...createSdkCall("1", "terminal", { command: "make" }), thought: createText("Build."), reasoning_content: "Hm." },
  createSdkCall("2", "file_editor", { command: "create", path: "/a" }),
  {
    kind: "ObservationEvent",
    source: "environment",
    tool_call_id: "1",
    observation: { content: createText("no rule"), exit_code: 2 },
  },
  { kind: "AgentErrorEvent", source: "agent", tool_call_id: "2", error: "file_text is required" },
  { kind: "FutureEvent", source: "agent", payload: 1 },
  createSdkCall("3", "finish", { message: "Done." }),
];

test.each([
  ["a list", { "events.json": SDK_EVENTS }],
  [
    "a conversation directory",
    {
      "c/base_state.json": {},
      ...Object.fromEntries(SDK_EVENTS.map((event, index) => [`c/events/event-${index}-x.json`, event])),
    },
  ],
])("the OpenHands SDK's events in %s keep their calls, exit codes and errors", async (_, files) => {
  const directory = writeFiles(files);
  expect(await readRecords(directory)).toMatchObject([{ instruction: "Fix it.", steps: 3, stop_reason: "finished" }]);
  const { messages, notices } = await exportChat(directory);
  expect(messages).toMatchObject([
    { role: "user", content: "Fix it." },
    { content: "Build.", reasoning_content: "Hm.", tool_calls: [{ function: { name: "terminal" } }, { id: "2" }] },
    { tool_call_id: "1", content: "no rule\n[exit code 2]" },
    { tool_call_id: "2", content: "file_text is required" },
    { tool_calls: [{ function: { name: "finish" } }] },
  ]);
  expect(notices).toEqual(["Steps that this format cannot represent: 1 of the kind FutureEvent."]);
});

test("a conversation of the OpenHands SDK has only its active branch, and ends as its state says", async () => {
  const events = [
    { ...SDK_EVENTS[0], id: "task" },
    { ...createSdkCall("1", "terminal", { command: "abandoned" }), id: "old", parent_id: "task" },
    { ...createSdkCall("2", "terminal", { command: "kept" }), id: "new", parent_id: "task" },
    { kind: "SecurityAnalysisEvent", source: "environment", id: "risk", parent_id: "new" },
  ];
  const directory = writeFiles({
    "base_state.json": { leaf_event_id: "risk", execution_status: "stuck" },
    ...Object.fromEntries(events.map((event, index) => [`events/event-${index}-x.json`, event])),
  });
  expect(await readRecords(directory)).toMatchObject([{ steps: 1, stop_reason: "stuck" }]);
  const { messages, notices } = await exportChat(directory);
  expect(messages[1].tool_calls).toMatchObject([{ id: "2" }]);
  expect(notices).toEqual([]);
});

test("an error of the OpenHands SDK ends a conversation even if a hook runs after it", async () => {
  const error = { kind: "ConversationErrorEvent", source: "environment", code: "MaxBudgetReached", detail: "$5" };
  const directory = writeFiles({
    "events.json": [SDK_EVENTS[0], error, { kind: "HookExecutionEvent", source: "hook" }],
  });
  expect(await readRecords(directory)).toMatchObject([{ status: "unscored", stop_reason: "budget" }]);
});

test("a batch of mini-swe-agent is one run, with commands from text, tool calls and the Responses API", async () => {
  const createTrajectory = (exit_status, ...messages) => ({
    trajectory_format: "mini-swe-agent-1.1",
    info: { exit_status, model_stats: { instance_cost: 3.5, api_calls: 2 }, config: { agent: { cost_limit: 3 } } },
    messages: [{ role: "user", content: "List." }, ...messages],
  });
  const actions = [{ command: "ls", tool_call_id: "1" }];
  const result = { extra: { raw_output: "out", returncode: 1 } };
  const textMessages = [
    { role: "assistant", content: "Look.\n```bash\nls\n```" },
    { role: "user", content: "<returncode>1</returncode>\n<output>out</output>" },
    { role: "assistant", content: "No command." },
  ];
  const batch = writeFiles({
    "preds.json": {},
    "a/a.traj.json": createTrajectory("Submitted", ...textMessages),
    "b/b.traj.json": createTrajectory(
      "LimitsExceeded",
      { role: "assistant", content: null, extra: { actions } },
      { role: "tool", tool_call_id: "1", ...result },
      { role: "exit" },
    ),
    "c/c.traj.json": createTrajectory(
      "RateLimitError",
      { object: "response", usage: { input_tokens: 7 }, extra: { actions } },
      { type: "function_call_output", call_id: "1", ...result },
    ),
  });
  const records = await readRecords(batch);
  expect(records).toMatchObject([
    { key: "a", status: "unscored", stop_reason: "finished", steps: 2, usage: { agent: { cost: 3.5, calls: 2 } } },
    { key: "b", stop_reason: "cost_limit" },
    { key: "c", status: "error", usage: { agent: { prompt_tokens: 7 } } },
  ]);
  for (const { history } of records)
    expect(history[1]).toMatchObject([{ action: "run", args: { command: "ls" } }, { extras: { exit_code: 1 } }]);
  expect((await exportChat(join(batch, "a/a.traj.json"))).messages.slice(1)).toEqual(textMessages);
});

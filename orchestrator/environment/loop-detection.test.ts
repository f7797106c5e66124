import { expect, test } from "vitest";
import { EventHistory } from "../trajectory/history.ts";
import { findLoop, LoopDetector } from "./loop-detection.ts";

const createStep =
  (action, args, observation, content, extras = {}) =>
  (history) => {
    history.recordAction("agent", { action, args });
    history.recordObservation({ observation, content, extras });
  };
const createCommandStep = (command, exit_code = 0, output = "", thought = "") =>
  createStep("run", { command, thought }, "run", output, { exit_code });
const createCellStep = (code, output) => createStep("run_ipython", { code }, "run_ipython", output);
const createFailedReadStep = (path) => createStep("read", { path }, "error", "No such file");
const createInvalidStep = (fault) => createStep("null", { fault }, "error", fault);
const createMessageStep = (content) => (history) => {
  history.recordAction("agent", { action: "message", args: { content } });
  history.recordAction("user", { action: "message", args: { content: `Go on ${history.pairs.length}` } });
};
const repeatSteps = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index)).flat();

/** Returns the result of `findLoop` after each step. */
function detectAfterEachStep(steps) {
  const history = new EventHistory(() => {});
  history.recordAction("user", { action: "message", args: { content: "The task" } });
  return steps.map((applyStep) => {
    applyStep(history);
    return findLoop(history.pairs);
  });
}

test.for([
  ["one command, output and exit code four times", repeatSteps(4, () => createCommandStep("ls", 0, "a.txt")), "stuck"],
  [
    "one cell and result four times",
    repeatSteps(4, (n) => createCellStep("1/0", `<cell ${n}> ZeroDivisionError`)),
    "stuck",
  ],
  ["one error three times", repeatSteps(3, () => createFailedReadStep("/a")), "stuck"],
  [
    "one syntax error three times",
    repeatSteps(3, (n) => createCellStep("(", `<cell ${n}>\nSyntaxError: never closed`)),
    "stuck",
  ],
  ["two steps in turn", repeatSteps(3, () => [createCommandStep("ls"), createCommandStep("pwd")]), "stuck"],
  [
    "a message and a command in turn",
    repeatSteps(3, () => [createMessageStep("Hm"), createCommandStep("ls")]),
    "stuck",
  ],
  ["one message three times", repeatSteps(3, () => createMessageStep("Help?")), "stuck"],
  ["three invalid replies", repeatSteps(3, (n) => createInvalidStep(`fault ${n}`)), "invalid_actions"],
])("%s is stopped at its last step and no sooner", ([, steps, reason]) => {
  expect(detectAfterEachStep(steps)).toEqual([...repeatSteps(steps.length - 1, () => undefined), reason]);
});

test.for([
  [
    "a test run again after each new fix",
    repeatSteps(6, (n) => [createCommandStep(`fix ${n}`), createCommandStep("bash run.sh", 1)]),
  ],
  ["a command whose output changes", repeatSteps(8, (n) => createCommandStep("tail -1 log", 0, `epoch ${n}`))],
  [
    "a wait and a poll with new output, in turn",
    repeatSteps(6, (n) => [createCommandStep("sleep 9"), createCommandStep("cat log", 0, `epoch ${n}`)]),
  ],
  [
    "a cell that reports different syntax errors",
    repeatSteps(6, (n) => createCellStep("lint()", `SyntaxError: file ${n}`)),
  ],
  ["a command whose exit code changes", [1, 1, 1, 0].map((code) => createCommandStep("test -f done", code))],
  ["a command with a new thought each time", repeatSteps(6, (n) => createCommandStep("tail log", 0, "", `Epoch ${n}`))],
  ["a cell whose result changes", repeatSteps(6, (n) => createCellStep("next(steps)", String(n)))],
  ["errors from different actions", repeatSteps(6, (n) => createFailedReadStep(`/${n}`))],
  ["different messages", repeatSteps(6, (n) => createMessageStep(`Step ${n}`))],
  [
    "invalid replies between valid ones",
    repeatSteps(3, (n) => [createInvalidStep("a"), createInvalidStep("b"), createCommandStep(`echo ${n}`)]),
  ],
])("%s is not stuck", ([, steps]) => {
  expect(detectAfterEachStep(steps).filter(Boolean)).toEqual([]);
});

/** Returns the 1-based step at which the detector stops the agent, if a job runs during the first `jobStepCount` steps. */
async function findStopStep(steps, jobStepCount, activity = "running") {
  const history = new EventHistory(() => {});
  let stepCount = 0;
  const detector = new LoopDetector({ getJobActivity: async () => (stepCount <= jobStepCount ? activity : "none") });
  for (const applyStep of steps) {
    applyStep(history);
    stepCount++;
    if (await detector.checkHistory(history.pairs)) return stepCount;
  }
  return undefined;
}

test.for([
  ["equal polls", repeatSteps(12, () => createCommandStep("cat log"))],
  ["a wait and a poll in turn", repeatSteps(6, () => [createCommandStep("sleep 9"), createCommandStep("cat log")])],
  ["views of a file that does not exist yet", repeatSteps(12, () => createFailedReadStep("/result"))],
  ["equal messages", repeatSteps(12, () => createMessageStep("Waiting."))],
])("%s are a loop only without a running job", async ([, steps]) => {
  expect(await findStopStep(steps, Infinity)).toBeUndefined();
  expect(await findStopStep(steps, 0)).toBeLessThanOrEqual(6);
});

test("repetitions count from the step at which the job has exited", async () => {
  const polls = repeatSteps(12, () => createCommandStep("cat log"));
  expect(await findStopStep(polls, 3)).toBe(7);
});

test("a running job does not excuse invalid actions", async () => {
  const replies = repeatSteps(5, () => createInvalidStep("unknown tool"));
  expect(await findStopStep(replies, Infinity)).toBe(3);
});

test("an idle server delays the detection of a loop by 8 repetitions", async () => {
  const polls = repeatSteps(30, () => createCommandStep("curl localhost:8000/missing"));
  expect(await findStopStep(polls, Infinity, "idle_servers")).toBe(13);
});

import { afterEach, expect, test, vi } from "vitest";
import { directAgent } from "../../agents/direct/agent.ts";
import { runEpisode } from "../run/episode.ts";
import { JournaledModel } from "../run/storage/response-journal.ts";
import { runAgentLoop } from "./agent-loop.ts";
import { Environment } from "./environment.ts";

const { signal } = new AbortController();
const createMessage = (content) => ({ action: "message", args: { content, wait_for_response: true } });
const createEnvironment = (trial, options = {}) =>
  new Environment({
    instance: { task: { instruction: "Ask." } },
    limits: { maxIterations: 2, agentTimeoutMs: 25_000 },
    createTrial: () => trial,
    ...options,
  });

afterEach(() => vi.useRealTimers());

/** Runs a conversation with 25 seconds for the agent, on a clock that advances only by the given times. */
async function runConversation({ tookMs, waitedMs = 0, responseMs = 0 }, earlierEntries = []) {
  vi.useFakeTimers({ toFake: ["performance"] });
  const journal = [];
  const requestReply = async (_request, call) => {
    vi.advanceTimersByTime(tookMs + waitedMs);
    return { text: `Question ${call}?`, tookMs, waitedMs };
  };
  const model = new JournaledModel({}, earlierEntries, { requestReply, storeReply: (entry) => journal.push(entry) });
  const respondToMessage = async () => {
    vi.advanceTimersByTime(responseMs);
    return "Continue.";
  };
  const limits = { maxIterations: 10, agentTimeoutMs: 25_000 };
  const environment = createEnvironment({ respondToMessage }, { limits, getWaitedMs: () => model.waitedMs });
  await runAgentLoop(directAgent, { task: await environment.reset(), model, signal }, environment);
  const stepCount = environment.history.filter(([{ source }]) => source === "agent").length;
  return { stopReason: environment.stopReason, stepCount, journal };
}

test("the agent's time counts against its limit, and a provider's or an evaluator's does not", async () => {
  const times = { tookMs: 10_000, waitedMs: 60_000, responseMs: 60_000 };
  expect(await runConversation(times)).toMatchObject({ stopReason: "time_limit", stepCount: 2 });
});

test("a reused response counts for the time that it first took", async () => {
  const { journal } = await runConversation({ tookMs: 10_000 });
  const expected = { stopReason: "time_limit", stepCount: 2, journal: [] };
  expect(await runConversation({ tookMs: 0 }, journal)).toMatchObject(expected);
});

test("step ends a task at its iteration limit, and reset starts a new history", async () => {
  const environment = createEnvironment({ respondToMessage: async () => "Continue." });
  await environment.reset();
  expect(await environment.step(createMessage("a"))).toEqual({
    feedback: { observation: "user", content: "Continue." },
  });
  expect(await environment.step(createMessage("b"))).toMatchObject({ stopReason: "max_iterations" });
  await expect(environment.step(createMessage("c"))).rejects.toThrow("after the task ended");
  expect(await environment.reset()).toEqual({ instruction: "Ask." });
  expect(environment.history).toHaveLength(1);
});

test("a multi-step trial gives the agent each task in turn, and its last score counts", async () => {
  const instructions = ["Second."];
  const answers = [];
  const environment = createEnvironment({
    scoreTask: async ({ messages }) => ({ metrics: { answered: answers.push(messages[0].content) } }),
    getNextTask: async () => (instructions.length > 0 ? { instruction: instructions.shift() } : undefined),
  });
  const agent = {
    async *act({ task }) {
      yield createMessage(`Re: ${task.instruction}`);
    },
  };
  const result = await runEpisode(environment, { agent, signal, onGenerationEnd() {} });
  expect(result).toEqual({ stopReason: "finished", score: { metrics: { answered: 2 } } });
  expect(answers).toEqual(["Re: Ask.", "Re: Second."]);
});

import { describe, expect, test } from "vitest";
import { createEnvironment, defineBenchmark, InputError } from "../orchestrator/index.ts";
import {
  createClarificationFixture,
  QUESTION,
  respondToClarification,
  wrapInCodeFence,
} from "./humanevalcomm/fixture.ts";
import { BASE_IMAGE } from "./support/engine.ts";
import { startModelServer } from "./support/model-server.ts";
import { BACKENDS, createTestHost } from "./support/proctor.ts";

const FINISH = { action: "finish" };
const createRunAction = (command) => ({ action: "run", args: { command } });
const createMessageAction = (content) => ({ action: "message", args: { content } });

const fileBenchmark = defineBenchmark({
  tasks: ["a", "b"].map((id) => ({
    id,
    instruction: `/tmp/${id}`,
    check: async (sandbox) => (await sandbox.runClean(`test -e /tmp/${id}`)).exitCode === 0,
  })),
});

describe.each(BACKENDS)("a sandbox benchmark on %s", (sandbox) => {
  function createFileEnvironment(options) {
    const image = sandbox === "bubblewrap" ? undefined : BASE_IMAGE;
    return createEnvironment(fileBenchmark, { sandbox, image, host: createTestHost(), ...options });
  }

  test("a training loop cycles through the instances, each in a new sandbox, and gets their scores", async () => {
    await using environment = await createFileEnvironment();
    const episodes = [];
    for (const isSolved of [true, true, false]) {
      const { instruction } = await environment.reset();
      const step = await environment.step(createRunAction(isSolved ? `touch ${instruction}; echo ok` : "echo ok"));
      expect(step).toMatchObject({ done: false, feedback: { content: expect.stringContaining("ok") } });
      const { done, stopReason, score } = await environment.step(FINISH);
      episodes.push({ instruction, done, stopReason, reward: score.metrics.success });
    }
    expect(episodes).toEqual([
      { instruction: "/tmp/a", done: true, stopReason: "finished", reward: 1 },
      { instruction: "/tmp/b", done: true, stopReason: "finished", reward: 1 },
      { instruction: "/tmp/a", done: true, stopReason: "finished", reward: 0 },
    ]);
    expect(environment.history).toHaveLength(3);
    await expect(environment.step(FINISH)).rejects.toThrow("Call reset() first");
  });

  test("an invalid action gets an error observation, and the step limit ends the episode with a score", async () => {
    await using environment = await createFileEnvironment({ maxIterations: 2 });
    await environment.reset("b");
    expect(await environment.step({ action: "dance" })).toMatchObject({
      done: false,
      feedback: { observation: "error" },
    });
    expect(await environment.step(createRunAction("touch /tmp/b"))).toMatchObject({
      done: true,
      stopReason: "max_iterations",
      score: { metrics: { success: 1 } },
    });
  });

  test("forks run concurrent episodes in separate sandboxes, and close with their parent", async () => {
    const environment = await createFileEnvironment();
    const fork = environment.fork();
    await Promise.all([environment.reset("a"), fork.reset("a")]);
    await environment.step(createRunAction("touch /tmp/a"));
    expect((await fork.step(FINISH)).score.metrics.success).toBe(0);
    expect((await environment.step(FINISH)).score.metrics.success).toBe(1);
    await fork.reset("a");
    await environment.close();
    await expect(fork.step(FINISH)).rejects.toThrow("no running episode");
    await expect(fork.reset()).rejects.toThrow("closed");
  });
});

test("a training loop drives a text benchmark through its evaluator and its grader", async () => {
  using server = await startModelServer(respondToClarification);
  const { dataset } = createClarificationFixture();
  const options = { dataset, sandbox: "bubblewrap", own: { categories: "1p" }, host: createTestHost() };
  await expect(createEnvironment("humanevalcomm", options)).rejects.toThrow('Set the option "evaluator"');
  const evaluatorOptions = { evaluator: "judge", evaluatorBaseUrl: server.url };
  await using environment = await createEnvironment("humanevalcomm", { ...options, ...evaluatorOptions });
  expect(environment.keys).toEqual(["Small/0:1p", "Small/1:1p"]);
  for (const key of environment.keys) {
    await environment.reset(key);
    const { feedback } = await environment.step(createMessageAction(QUESTION));
    const [, factor] = /Multiply by (\d)/.exec(feedback.content);
    const lastStep = await environment.step(
      createMessageAction(wrapInCodeFence(`def candidate(x):\n    return ${factor} * x`)),
    );
    expect(lastStep).toMatchObject({ done: true, score: { metrics: { passed: 1, asked: 1 } } });
  }
  await expect(environment.reset("Small/0:1c")).rejects.toThrow(InputError);
});

test("an exception while scoring ends the episode without a score, and reset may follow", async () => {
  const grade = (reply) => JSON.parse(reply) === 4;
  const quiz = defineBenchmark({ tasks: [{ id: 1, instruction: "2 + 2?", grade }] });
  await using environment = await createEnvironment(quiz, { host: createTestHost() });
  await environment.reset();
  await expect(environment.step(createMessageAction("four"))).rejects.toThrow(/JSON/);
  await environment.reset();
  expect((await environment.step(createMessageAction("4"))).score.metrics.success).toBe(1);
});

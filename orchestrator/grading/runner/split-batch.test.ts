import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { runSplitBatch } from "./split-batch.ts";

/** Simulates `coreCount` processes. An input is `{ id, seconds }`, and each tick takes one second. */
function createRunner(coreCount, stateless = true) {
  const runner = {
    activeCount: 0,
    batchCount: 0,
    get hasIdleCore() {
      return runner.activeCount < coreCount;
    },
    async runBatch({ inputs, callSeconds, onTick, onResult }) {
      using cleanup = new DisposableStack();
      cleanup.defer(() => runner.activeCount--);
      runner.activeCount++;
      runner.batchCount++;
      const state = { finished: 0, loaded: true, stateless, seconds: 0 };
      for (const input of inputs) {
        if (input.isSandboxLost) throw new Error("The sandbox was lost.");
        for (let seconds = 1; seconds <= input.seconds; seconds++) {
          await nextTurn();
          if (!onTick(state.seconds + seconds, state)) return { ...state, end: "stopped" };
          if (seconds > callSeconds(state.finished)) return { ...state, end: "slow" };
        }
        state.seconds += input.seconds;
        if (!onResult(input, state.finished++)) return { ...state, end: "stopped" };
      }
      return { ...state, end: "done" };
    },
  };
  return runner;
}

/** Runs 12 calls of two seconds each. `overrides` replaces fields of the input at an index. */
async function runInputs(runner, overrides = {}, limits = {}) {
  const inputs = Array.from({ length: 12 }, (_, id) => ({ id, seconds: 2, ...overrides[id] }));
  const delivered = [];
  const onResult = ({ id, isWrong }, index) => delivered.push([id, index]) && !isWrong;
  const calls = { inputs, totalSeconds: 1000, callSeconds: () => 10, onResult, ...limits };
  return { ...(await runSplitBatch(runner, calls)), delivered };
}

test.each([
  ["passes", "done", 12, {}, {}],
  ["gives two wrong answers", "stopped", 5, { 4: { isWrong: true, seconds: 9 }, 7: { isWrong: true } }, {}],
  ["exceeds one call's limit", "slow", 8, {}, { callSeconds: (index) => (index === 8 ? 1 : 10) }],
  ["exceeds the total limit before a wrong answer", "overrun", 8, { 9: { isWrong: true } }, { totalSeconds: 17 }],
  ["fails before a sandbox is lost", "stopped", 2, { 1: { isWrong: true }, 6: { isSandboxLost: true } }, {}],
])("a split program that %s has the outcome of one process", async (_, end, finished, overrides, limits) => {
  const runner = createRunner(4);
  const { delivered } = await runInputs(createRunner(1), overrides, limits);
  expect(await runInputs(runner, overrides, limits)).toMatchObject({ end, finished, delivered });
  expect(runner.batchCount).toBeGreaterThan(1);
});

test("the loss of a sandbox whose results are needed is thrown", async () => {
  await expect(runInputs(createRunner(4), { 9: { isSandboxLost: true } })).rejects.toThrow("The sandbox was lost.");
});

test("a failure kills the processes of later calls", async () => {
  const runner = createRunner(4);
  await runInputs(runner, { 0: { isWrong: true }, 6: { seconds: 900 } }, { callSeconds: () => 1000 });
  await nextTurn();
  await nextTurn();
  expect(runner.activeCount).toBe(0);
});

test("a program with state runs in one process", async () => {
  const runner = createRunner(4, false);
  await runInputs(runner);
  expect(runner.batchCount).toBe(1);
});

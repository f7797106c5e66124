import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { expect, test } from "vitest";
import { TurnQueue } from "./turn-queue.ts";

/** Logs the start and the end of each job, and of one exclusive turn if `hasRerun`. */
async function runLane(queue, pool, log, { name, positions, hasRerun }) {
  using lane = queue.openLane(positions, pool);
  const runJob = async (label, turn) => {
    log.push(`+${label}`);
    await yieldToEventLoop();
    log.push(`-${label}`);
    turn[Symbol.dispose]();
  };
  const jobs = [];
  for (const position of positions) jobs.push(runJob(`${name}${position}`, await lane.acquireTurn()));
  await Promise.all(jobs);
  if (hasRerun) await runJob(name, await lane.acquireExclusiveTurn());
}

async function runLanes(capacity, lanes) {
  const queue = new TurnQueue(true);
  const pool = { capacity, activeCount: 0 };
  const log = [];
  const runs = lanes.map((lane) => runLane(queue, pool, log, lane));
  await yieldToEventLoop();
  expect(log).toEqual([]);
  queue.resumeTurns();
  await Promise.all(runs);
  return log.join(" ");
}

test("a run that lags catches up before the others go on", async () => {
  const lanes = [
    { name: "a", positions: [2] },
    { name: "b", positions: [1, 2] },
  ];
  expect(await runLanes(1, lanes)).toBe("+b1 -b1 +a2 -a2 +b2 -b2");
});

test("exclusive turns come after the jobs of all runs, one at a time", async () => {
  const lanes = [
    { name: "a", positions: [], hasRerun: true },
    { name: "b", positions: [1, 2], hasRerun: true },
  ];
  expect(await runLanes(4, lanes)).toBe("+b1 +b2 -b1 -b2 +a -a +b -b");
});

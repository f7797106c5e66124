import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { BASE_IMAGE } from "../tests/support/engine.ts";
import {
  createBashResponse,
  createFinishResponse,
  getTurnIndex,
  startModelServer,
} from "../tests/support/model-server.ts";
import { SOLUTION, writeMlBenchTasks } from "../tests/support/repository.ts";
import { type BenchContext, createBenchDirectory, type Measurement, PROCTOR } from "./measure.ts";

const TIMED_COMMANDS = 5;
/** The simulated latency of each model reply. Instances are staggered evenly over this interval. */
const MODEL_LATENCY_MS = 10_000;
/** The size of the baseline run, as a fraction of the large run's sandbox count. */
const SMALL_RUN_FRACTION = 0.1;

/**
 * Returns a function that blocks until it has been called `count` times, then resolves to each caller's arrival index.
 */
function createBarrier(count: number, onFull: () => void = () => {}): () => Promise<number> {
  const waiting: (() => void)[] = [];
  return () =>
    new Promise((resolve) => {
      const arrivalIndex = waiting.length;
      if (waiting.push(() => resolve(arrivalIndex)) < count) return;
      onFull();
      for (const release of waiting) release();
    });
}

function getResidentMegabytes(pid: number | undefined): number {
  return (Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024) / 1e6;
}

function computePercentile99(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * 0.99) - 1] ?? Number.NaN;
}

/**
 * Measures one run in which all sandboxes are alive from the first timed command to the last. A round trip is the time
 * from a model reply to the next request, so it includes the command, its events and the journal.
 */
async function measureConcurrentRun(
  bench: BenchContext,
  flags: string[],
  count: number,
): Promise<{ roundTripsMs: number[]; megabytes: number }> {
  const roundTripsMs: number[] = [];
  const repliedAt = new Map<string, number>();
  let megabytes = Number.NaN;
  const waitForAllStarted = createBarrier(count);
  const waitForAllDone = createBarrier(count, () => (megabytes = getResidentMegabytes(child.pid)));
  using server = await startModelServer(async (body) => {
    const turn = getTurnIndex(body);
    const task = body.messages[1].content;
    server.requests.length = 0;
    // The first command starts the shell.
    if (turn === 0) return createBashResponse(`echo '${SOLUTION}' > run.sh`);
    if (turn > 1) roundTripsMs.push(performance.now() - (repliedAt.get(task) ?? Number.NaN));
    if (turn > TIMED_COMMANDS) return waitForAllDone().then(createFinishResponse);
    await sleep(turn === 1 ? (((await waitForAllStarted()) + 1) / count) * MODEL_LATENCY_MS : MODEL_LATENCY_MS);
    repliedAt.set(task, performance.now());
    return createBashResponse(`echo hi ${turn}`);
  });
  const directory = createBenchDirectory(bench);
  const run = [
    "run",
    "ml-bench",
    "--dataset",
    writeMlBenchTasks(directory, count).dataset,
    "--workers",
    `${count}`,
    "--json",
  ];
  const model = ["--model", "scripted", "--base-url", server.url];
  const options = { cwd: directory, env: bench.env, extendEnv: false, timeout: 1_800_000 };
  const child = execa("node", [PROCTOR, ...run, ...model, ...flags], options);
  const { scored, metrics } = JSON.parse((await child).stdout);
  assert.deepEqual([scored, metrics.verified.value, roundTripsMs.length], [count, 1, count * TIMED_COMMANDS]);
  return { roundTripsMs, megabytes };
}

async function measureScale(bench: BenchContext, name: string, flags: string[], count: number): Promise<Measurement[]> {
  const smallCount = count * SMALL_RUN_FRACTION;
  const small = await measureConcurrentRun(bench, flags, smallCount);
  const large = await measureConcurrentRun(bench, flags, count);
  return [
    {
      label: `p99 command round trip with ${count} live ${name} sandboxes`,
      unit: "ms",
      ours: computePercentile99(large.roundTripsMs),
      peers: {},
      megabytes: large.megabytes,
    },
    {
      label: `orchestrator memory for each further one, from ${smallCount}`,
      unit: "MB",
      ours: (large.megabytes - small.megabytes) / (count - smallCount),
      peers: {},
    },
  ];
}

export const scaleSuites = {
  "scale-docker": (bench: BenchContext) => measureScale(bench, "Docker", ["--image", BASE_IMAGE], 200),
  "scale-bubblewrap": (bench: BenchContext) => measureScale(bench, "bubblewrap", ["--sandbox", "bubblewrap"], 1000),
};

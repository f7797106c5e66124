import { spawn } from "node:child_process";
import { getPriority } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { CpuMeter, computeLostMs } from "./cpu-meter.ts";

test.each([
  ["sleeps", { runMs: 0, waitMs: 0 }, 1, 0],
  ["has a core to itself", { runMs: 100, waitMs: 0 }, 1, 0],
  ["gets a tenth of a core", { runMs: 10, waitMs: 90 }, 1, 90],
  ["sleeps half of the time, and waits for a fifth", { runMs: 30, waitMs: 20 }, 1, 20],
  ["runs 60 threads on its one core", { runMs: 100, waitMs: 5900 }, 1, 0],
  ["is throttled to the half core that it asked for", { runMs: 50, waitMs: 50 }, 0.5, 0],
  ["gets one of the four cores that it asked for", { runMs: 100, waitMs: 300 }, 4, 75],
])("the time lost in 100 ms by a sandbox that %s", (_, times, cores, expectedMs) => {
  expect(computeLostMs(times, 100, cores)).toBeCloseTo(expectedMs);
});

test("the busy threads of a sandbox without a cgroup get a lower priority, and its idle ones do not", async () => {
  const idle = spawn("sleep", ["999"]);
  const busy = Array.from({ length: 3 }, () => spawn("sh", ["-c", "while :; do :; done"]));
  onTestFinished(() => {
    for (const child of [idle, ...busy]) child.kill();
  });
  const meter = new CpuMeter(
    { hasCpuCgroup: false, listThreads: async () => [idle, ...busy].map(({ pid }) => pid) },
    1,
  );
  const limitAndReadPriority = async () => {
    await meter.takeSample();
    meter.limitCpuShare();
    return getPriority(busy[0].pid);
  };
  await expect.poll(limitAndReadPriority, { interval: 200, timeout: 60_000 }).toBeGreaterThan(getPriority());
  expect(getPriority(idle.pid)).toBe(getPriority());
});

import { expect, test } from "vitest";
import { createOraclePlan } from "../../tests/support/plans.ts";
import { openBackend, readRunRecords } from "../../tests/support/proctor.ts";
import { createMlBenchFixture } from "../../tests/support/tasks.ts";
import { executeRun, mlBench } from "../index.ts";

/** Runs the oracle through the library, on a backend that fails to start sandboxes while `isBackendDown()` is true. */
async function runOracle(instanceCount, isBackendDown) {
  const { dataset, out } = createMlBenchFixture(instanceCount);
  const { backend: realBackend, host } = await openBackend("bubblewrap");
  const backend = {
    ...realBackend,
    startSandbox: (...args) =>
      isBackendDown() ? Promise.reject(new Error("engine down")) : realBackend.startSandbox(...args),
  };
  const plan = await createOraclePlan({
    benchmark: mlBench,
    datasetPath: dataset,
    backend,
    outputDirectory: out,
    host,
  });
  const result = await executeRun(plan, host);
  return { ...result, records: readRunRecords(out) };
}

test.concurrent("retries a transient backend failure without losing an instance", async () => {
  let failures = 2;
  const { summary, unscored } = await runOracle(3, () => failures-- > 0);
  expect([unscored, summary.metrics.verified.passed]).toEqual([0, 3]);
});

test.concurrent("halts on a persistent backend failure without consuming attempts", async () => {
  const { halt, records, unscored } = await runOracle(8, () => true);
  expect([halt.message, unscored]).toEqual(["Cannot start a sandbox: engine down", 8]);
  expect(records).toMatchObject([{ status: "error", attempts: 0 }]);
});

import { beforeAll, describe, expect, test } from "vitest";
import { scorePatch } from "../orchestrator/benchmarks/swe-bench/scorer.ts";
import { ENGINE, openBackend } from "./support/proctor.ts";
import { startSandbox } from "./support/sandboxes.ts";
import { BROKEN_SOURCE, createCalculatorInstance, TARGET_TEST } from "./swe-bench/fixture.ts";

const NETWORK_ERROR = "Temporary failure in name resolution";
/** Simulates an outage in a sandbox that has the file /outage. It sends no request. */
const OUTAGE_SCRIPT = `set -uxo pipefail\nif [[ -e /outage ]]; then cat /outage; exit 1; fi\n`;

describe.runIf(ENGINE)("a network error in SWE-bench's tests", () => {
  let calculator: Awaited<ReturnType<typeof createCalculatorInstance>>;
  beforeAll(async () => {
    calculator = await createCalculatorInstance();
  });

  /** Grades `patch`, by default the gold patch, with an outage in the first `outageCount` sandboxes. */
  async function scoreWithOutage({ patch, outageCount = 0, network = "public" }) {
    const row = { ...calculator.createRow("a"), FAIL_TO_PASS: [TARGET_TEST] };
    row.eval_script = row.eval_script.replace("set -uxo pipefail\n", OUTAGE_SCRIPT);
    const environment = await openBackend("docker");
    const image = await environment.backend.ensureImage({ name: row.image });
    let sandboxCount = 0;
    const openSandbox = async () => {
      const sandbox = await startSandbox(environment, { image, network });
      if (sandboxCount++ < outageCount) await sandbox.writeFile("/outage", NETWORK_ERROR);
      return sandbox;
    };
    return scorePatch(row, patch ?? row.patch, { openSandbox, timeoutMs: 120_000 });
  }

  test("is retried, so a transient one does not fail a correct patch", async () => {
    expect((await scoreWithOutage({ outageCount: 1 })).metrics.resolved).toBe(1);
  });

  test("is an error if the gold patch has it too", async () => {
    await expect(scoreWithOutage({ outageCount: 2 })).rejects.toMatchObject({ code: "network_unavailable" });
  });

  test("scores 0 if the patch prints it", async () => {
    const patch = calculator.createPatch({ "calc.py": `${BROKEN_SOURCE}print("${NETWORK_ERROR}")\n` });
    expect((await scoreWithOutage({ patch })).metrics.resolved).toBe(0);
  });

  test("scores 0 if grading is offline by choice", async () => {
    expect((await scoreWithOutage({ outageCount: 2, network: "none" })).metrics.resolved).toBe(0);
  });
});

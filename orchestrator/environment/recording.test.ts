import { expect, test } from "vitest";
import { Recording } from "./recording.ts";

test("a command that timed out on a disturbed host is repeated within the agent's remaining time", async () => {
  const action = { source: "agent", action: "run", args: {}, timestamp: "2026-01-01T00:00:00.000000" };
  const observation = {
    observation: "run",
    extras: { exit_code: -1, timed_out: true },
    timestamp: "2026-01-01T00:00:01.000000",
  };
  const timeouts = [];
  const recording = new Recording([[action, observation]], { isDisturbed: true });
  await recording.rebuildStep(action, observation, { commandTimeoutMs: 900_000, remainingMs: 5000 }, async (ms) => {
    timeouts.push(ms);
    return observation;
  });
  expect(timeouts).toEqual([5000]);
});

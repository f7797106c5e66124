import { constants } from "node:os";
import { expect, test } from "vitest";
import { createExecutionFailure, gradeWithMemoryRetry } from "../verdict.ts";
import { runCalls } from "./calls.ts";

const BATCH = { program: "", entryPoints: ["f"], inputs: [], totalSeconds: 1, onResult: () => true };

test.each([
  ["SIGKILL", [false, true]],
  ["SIGTERM", [false, true]],
  ["SIGSEGV", [false]],
])(
  "a candidate that ends with %s is graded again alone only if the host can have sent it",
  async (signal, expected) => {
    const worker = { runJob: async () => constants.signals[signal] };
    const exclusiveFlags = [];
    await gradeWithMemoryRetry({}, async (alone) => {
      exclusiveFlags.push(alone);
      return createExecutionFailure(await runCalls(worker, BATCH));
    });
    expect(exclusiveFlags).toEqual(expected);
  },
);

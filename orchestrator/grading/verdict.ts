import type { ExecutionResult } from "./runner/calls.ts";
import type { FunctionRunner } from "./runner/runner.ts";
import { formatTruncatedValue } from "./values/format.ts";
import { decodeValue } from "./values/marshal.ts";

/** Why a function failed a test. Values are formatted as truncated Python source. */
export interface TestFailure {
  reason: "wrong_answer" | "exception" | "slow" | "memory" | "crash";
  /** EvalPlus's status: `timeout` if the process produced no verdict, and otherwise `fail`. */
  status: "fail" | "timeout";
  /** The index of the failing call. Absent if the program failed before its first call. */
  index?: number;
  input?: string;
  expected?: string;
  actual?: string;
  error?: string;
}

/** Formats a call's encoded arguments as Python source. */
export function formatArguments(input: Buffer): string {
  return formatTruncatedValue(decodeValue(input)).replace(/^\[/, "(").replace(/\]$/, ")");
}

export function createExceptionFailure(error: string): TestFailure {
  return { reason: error.startsWith("MemoryError") ? "memory" : "exception", status: "fail", error };
}

/** Returns the failure for a process that ended before completing its last call. */
export function createExecutionFailure({ end, error = "" }: ExecutionResult): TestFailure {
  if (end === "unloadable") return createExceptionFailure(error);
  if (end === "slow") return { reason: "slow", status: "fail", error: "The call ran out of time." };
  if (end === "overrun") return { reason: "slow", status: "timeout", error: "The program ran out of time." };
  return { reason: end === "killed" ? "memory" : "crash", status: "timeout", error };
}

/** Throws if the sandbox lacks NumPy, so that a program that imports it is recorded as an error, not a failure. */
export function assertNumpyAvailable({ versions }: FunctionRunner): void {
  if (versions.numpy !== null) return;
  throw new Error(
    "The sample imports NumPy, which the sandbox lacks. Use Docker, or install python3-numpy, and run this again.",
  );
}

/**
 * Grades a program, and retries it exclusively if it was killed, which another sandbox's memory use may have
 * caused. Throws if the program imports NumPy and the sandbox lacks it.
 */
export async function gradeWithMemoryRetry(
  runner: FunctionRunner,
  gradeProgram: (alone: boolean) => Promise<TestFailure | undefined>,
): Promise<TestFailure | undefined> {
  const firstFailure = await gradeProgram(false);
  const failure =
    firstFailure?.reason === "memory" && firstFailure.status === "timeout" ? await gradeProgram(true) : firstFailure;
  if (failure?.error?.startsWith("ModuleNotFoundError: No module named 'numpy'")) assertNumpyAvailable(runner);
  return failure;
}

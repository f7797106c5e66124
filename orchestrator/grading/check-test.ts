import type { CallResult } from "./runner/calls.ts";
import { readRuntimeSource } from "./runner/grader-worker.ts";
import type { FunctionRunner } from "./runner/runner.ts";
import { formatTruncatedValue } from "./values/format.ts";
import { decodeResult, encodeValue } from "./values/marshal.ts";
import { getPythonType } from "./values/value.ts";
import {
  createExceptionFailure,
  createExecutionFailure,
  formatArguments,
  gradeWithMemoryRetry,
  type TestFailure,
} from "./verdict.ts";

const CHECK_TEST_SOURCE = readRuntimeSource("check_test");
/** The original HumanEval harness's limit for a program and its whole test. */
const TOTAL_SECONDS = 3;
const MAX_RESULT_BYTES = 2 ** 22;
const UNREADABLE_OBJECT_BYTES = Buffer.concat([
  Buffer.from("(\x03\0\0\0.", "latin1"),
  encodeValue("unreadable"),
  encodeValue(null),
]);

/** A test in HumanEval's original form: Python that defines `check(candidate)`. */
export interface CheckTest {
  /** A complete passing program, including any helpers that the test uses. */
  reference: string;
  test: string;
  entryPoint: string;
}

/**
 * Returns the arguments of each call that the test makes. Throws `TrustedCodeError` if the reference fails the test.
 */
export async function recordCalls(runner: FunctionRunner, check: CheckTest): Promise<Buffer[]> {
  return (await runner.callTrustedFunction(CHECK_TEST_SOURCE, "record_calls", [
    check.reference,
    check.test,
    check.entryPoint,
  ])) as Buffer[];
}

/**
 * Runs the recorded calls on the candidate, then replays their results to the test in another process, so that the
 * candidate never sees the test. Returns `undefined` for a pass.
 */
export function runCheckTest(
  runner: FunctionRunner,
  check: CheckTest & { inputs: Buffer[] },
  candidate: { program: string; entryPoints: string[] },
): Promise<TestFailure | undefined> {
  const { reference, test, entryPoint, inputs } = check;
  return gradeWithMemoryRetry(runner, async (alone) => {
    const results: Buffer[] = [];
    let exception: string | undefined;
    const recordResult = (result: CallResult): boolean => {
      if (result.error !== undefined) exception = result.error;
      // Python must not unmarshal bytes that are not plain data.
      else results.push(isDecodableValue(result.bytes) ? result.bytes : UNREADABLE_OBJECT_BYTES);
      return exception === undefined;
    };
    const limits = { totalSeconds: TOTAL_SECONDS, maxValueBytes: MAX_RESULT_BYTES, alone };
    const execution = await runner.runBatch({ ...candidate, inputs, ...limits, onResult: recordResult });
    if (!execution.loaded) return createExecutionFailure(execution);
    const verdict = await runner.callTrustedFunction(CHECK_TEST_SOURCE, "replay_results", [
      reference,
      test,
      entryPoint,
      results,
    ]);
    if (verdict === null) return undefined;
    const [usedResultCount, line] = verdict as [bigint, string];
    const index = Math.max(0, Number(usedResultCount) - 1);
    const input = inputs[index];
    const result = results[index];
    const caseDetails = { index, input: input && formatArguments(input), expected: line };
    if (!result && execution.end !== "done")
      return {
        ...(exception === undefined ? createExecutionFailure(execution) : createExceptionFailure(exception)),
        ...caseDetails,
      };
    return {
      reason: "wrong_answer",
      status: "fail",
      ...caseDetails,
      actual: result && formatTruncatedValue(decodeResult(result)),
    };
  });
}

function isDecodableValue(bytes: Buffer): boolean {
  const value = decodeResult(bytes);
  return getPythonType(value) !== "object" || (value as { name: string }).name !== "unreadable";
}

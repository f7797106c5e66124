import { type CallBatch, type CallResult, type ExecutionResult, MAX_VALUE_BYTES } from "./runner/calls.ts";
import { type FunctionRunner, TrustedCodeError } from "./runner/runner.ts";
import { runSplitBatch } from "./runner/split-batch.ts";
import { formatTruncatedValue } from "./values/format.ts";
import { decodeResult, decodeValue } from "./values/marshal.ts";
import { convertToFloat, getIterableItems, isTaggedValue, type PythonValue } from "./values/value.ts";
import {
  createExceptionFailure,
  createExecutionFailure,
  formatArguments,
  gradeWithMemoryRetry,
  type TestFailure,
} from "./verdict.ts";

const MIN_CALL_SECONDS = 4;
const REFERENCE_FACTOR = 4;
const MAX_SUITE_SECONDS = 60;
const SUITE_GRACE_SECONDS = 2;
/** The maximum ratio of an equal value's encoded size to the expected value's. */
const MAX_SIZE_FACTOR = 16;

/** Encoded inputs, with the reference solution's results and durations. */
export interface ReferenceCases {
  inputs: Buffer[];
  outputs: Buffer[];
  seconds: number[];
}

export interface ResultComparator {
  reference: string;
  entryPoint: string;
  /** Called only for a result whose bytes differ from the expected bytes. */
  isAcceptable(actual: PythonValue, expected: PythonValue, call: { input: Buffer; converted: boolean }): boolean;
  /** Whether `isAcceptable` uses the expected value. If false, large values are never fetched in full. */
  comparesValues: boolean;
}

export interface GradingRequest extends Pick<CallBatch, "program" | "onCompiled"> {
  /** Disables reordering of the inputs, and their distribution over several processes. */
  inOrder?: boolean;
}

type SuccessfulCall = Extract<CallResult, { bytes: Buffer }>;

function selectByIndexes<T>(items: T[], indexes: number[]): T[] {
  return indexes.map((index) => items[index] as T);
}

/** Returns the reference solution's result for each input. Throws `TrustedCodeError` if it fails on one. */
export async function computeReferenceResults(
  runner: FunctionRunner,
  { reference, entryPoint }: Pick<ResultComparator, "reference" | "entryPoint">,
  inputs: Buffer[],
  maxValueBytes?: number,
): Promise<SuccessfulCall[]> {
  const results: SuccessfulCall[] = [];
  let exception: string | undefined;
  const recordResult = (result: CallResult): boolean => {
    if (result.error === undefined) results.push(result);
    exception = result.error;
    return exception === undefined;
  };
  const job = { program: reference, entryPoints: [entryPoint], inputs, maxValueBytes, onResult: recordResult };
  const execution = await runSplitBatch(runner, { ...job, timed: true, totalSeconds: 10 * MAX_SUITE_SECONDS });
  if (execution.end === "done") return results;
  const input = execution.loaded && inputs[results.length];
  throw new TrustedCodeError(
    `${exception ?? createExecutionFailure(execution).error}${input ? `, for ${formatArguments(input)}` : ""}`,
  );
}

function getLargeValueSize(bytes: Buffer): number | undefined {
  const value = bytes.length < 64 ? decodeResult(bytes) : null;
  return isTaggedValue(value) && value.type === "large" ? value.bytes : undefined;
}

/** Estimates the computational cost of an input from its size. */
function estimateInputSize(value: PythonValue): number {
  if (typeof value === "string") return value.length;
  return (
    getIterableItems(value)?.reduce<number>((sum, item) => sum + 1 + estimateInputSize(item), 0) ??
    Math.abs(convertToFloat(value) || 0)
  );
}

/** Runs one program against one suite of cases, under EvalPlus's time limits. */
class SuiteExecution {
  readonly #runner: FunctionRunner;
  readonly #cases: ReferenceCases;
  readonly #comparator: ResultComparator;
  readonly #request: GradingRequest & { alone: boolean };
  #remainingSeconds: number;
  #stateless = false;
  /** Indexes of calls whose digest differs from the expected one. Their values may still be equal, as 1 and 1.0 are. */
  readonly #digestMismatches: number[] = [];

  constructor(
    runner: FunctionRunner,
    cases: ReferenceCases,
    comparator: ResultComparator,
    request: GradingRequest & { alone: boolean },
  ) {
    this.#runner = runner;
    this.#cases = cases;
    this.#comparator = comparator;
    this.#request = request;
    const totalCallSeconds = cases.inputs.reduce((sum, _, index) => sum + this.#getTimeoutSeconds(index), 0);
    this.#remainingSeconds = Math.min(MAX_SUITE_SECONDS, totalCallSeconds) + SUITE_GRACE_SECONDS;
  }

  /**
   * A slow program usually fails, but in dataset order only after many slow calls. So once a call of a stateless
   * program exceeds a short timeout, the smallest inputs run first, where a wrong answer is cheap to find, and then the
   * rest, largest first.
   */
  async runSuite(): Promise<TestFailure | undefined> {
    let outcome = await this.#runBatch(
      [...this.#cases.inputs.keys()],
      !this.#request.inOrder,
      this.#request.onCompiled,
    );
    if (Array.isArray(outcome)) {
      const sizes = new Map(
        outcome.map((index) => [index, estimateInputSize(decodeValue(this.#cases.inputs[index] as Buffer))]),
      );
      const ascending = outcome.sort((a, b) => (sizes.get(a) as number) - (sizes.get(b) as number) || a - b);
      outcome = await this.#runBatch(ascending, true);
    }
    if (Array.isArray(outcome)) outcome = await this.#runBatch(outcome.reverse(), false);
    const [first, ...others] = this.#digestMismatches;
    if (first === undefined || (outcome && !this.#request.inOrder)) return outcome as TestFailure | undefined;
    return (
      (await this.#compareFullValues([first])) ??
      (await this.#compareFullValues(others)) ??
      (outcome as TestFailure | undefined)
    );
  }

  #getTimeoutSeconds(index: number): number {
    return Math.max(MIN_CALL_SECONDS, REFERENCE_FACTOR * (this.#cases.seconds[index] ?? 0));
  }

  /**
   * Returns a failure, `undefined` for a pass, or, with `useShortTimeout`, the remaining indexes once a call exceeds
   * that timeout.
   */
  async #runBatch(
    order: number[],
    useShortTimeout: boolean,
    onCompiled?: CallBatch["onCompiled"],
  ): Promise<TestFailure | number[] | undefined> {
    let failure: TestFailure | undefined;
    const execution = await this.#executeCalls(order, {
      onCompiled,
      totalSeconds: this.#remainingSeconds,
      callSeconds: (position, stateless) => {
        const index = order[position] as number;
        return useShortTimeout && stateless
          ? 0.05 + 8 * (this.#cases.seconds[index] ?? 0)
          : this.#getTimeoutSeconds(index);
      },
      onResult: (result, position) => {
        const index = order[position] as number;
        failure = this.#checkResult(result, index, this.#cases.outputs[index] as Buffer);
        return !failure;
      },
    });
    this.#remainingSeconds -= execution.seconds;
    this.#stateless = execution.stateless;
    if (failure || execution.end === "done" || execution.end === "stopped") return failure;
    if (execution.end === "slow" && useShortTimeout && execution.stateless) return order.slice(execution.finished);
    return this.#attachCaseDetails(
      execution.loaded ? order[execution.finished] : undefined,
      createExecutionFailure(execution),
    );
  }

  #executeCalls(
    order: number[],
    options: Pick<CallBatch, "totalSeconds" | "onResult"> & Partial<CallBatch>,
  ): Promise<ExecutionResult> {
    const { program, alone, inOrder } = this.#request;
    const inputs = selectByIndexes(this.#cases.inputs, order);
    const calls = { program, entryPoints: [this.#comparator.entryPoint], inputs, alone, ...options };
    return inOrder ? this.#runner.runBatch(calls) : runSplitBatch(this.#runner, calls);
  }

  #checkResult(result: CallResult, index: number, output: Buffer, isFullValue = false): TestFailure | undefined {
    if (result.error !== undefined) return this.#attachCaseDetails(index, createExceptionFailure(result.error));
    if (result.bytes.equals(output)) return undefined;
    if (
      !isFullValue &&
      this.#comparator.comparesValues &&
      (getLargeValueSize(output) ?? getLargeValueSize(result.bytes))
    )
      return void this.#digestMismatches.push(index);
    const actual = decodeResult(result.bytes);
    const expected = decodeValue(output);
    const call = { input: this.#cases.inputs[index] as Buffer, converted: result.converted };
    if (this.#comparator.isAcceptable(actual, expected, call)) return undefined;
    const formattedValues = { expected: formatTruncatedValue(expected), actual: formatTruncatedValue(actual) };
    return { ...this.#attachCaseDetails(index, { reason: "wrong_answer", status: "fail" }), ...formattedValues };
  }

  /** Fetches the full actual and expected values of the calls at `indexes`, and compares them. */
  async #compareFullValues(indexes: number[]): Promise<TestFailure | undefined> {
    if (indexes.length === 0) return undefined;
    const sizes = selectByIndexes(this.#cases.outputs, indexes).map(
      (output) => getLargeValueSize(output) ?? MAX_VALUE_BYTES,
    );
    const maxValueBytes = Math.min(2 ** 27, MAX_SIZE_FACTOR * Math.max(...sizes));
    const expected = await computeReferenceResults(
      this.#runner,
      this.#comparator,
      selectByIndexes(this.#cases.inputs, indexes),
      maxValueBytes,
    );
    const order = this.#stateless ? indexes : [...Array((indexes.at(-1) as number) + 1).keys()];
    let failure: TestFailure | undefined;
    const execution = await this.#executeCalls(order, {
      totalSeconds: 2 * MAX_SUITE_SECONDS,
      maxValueBytes,
      onResult: (result, position) => {
        const index = order[position] as number;
        const output = expected[indexes.indexOf(index)];
        failure = output && this.#checkResult(result, index, output.bytes, true);
        return !failure;
      },
    });
    return failure || execution.end === "done"
      ? failure
      : this.#attachCaseDetails(order[execution.finished], createExecutionFailure(execution));
  }

  #attachCaseDetails(index: number | undefined, failure: TestFailure): TestFailure {
    if (index === undefined) return failure;
    const input = this.#cases.inputs[index] as Buffer;
    const output = this.#cases.outputs[index] as Buffer;
    return { ...failure, index, input: formatArguments(input), expected: formatTruncatedValue(decodeValue(output)) };
  }
}

/** Returns the first failure found, or `undefined` if the program passes or `onCompiled` stops it. */
export function runCases(
  runner: FunctionRunner,
  cases: ReferenceCases,
  comparator: ResultComparator,
  request: GradingRequest,
): Promise<TestFailure | undefined> {
  return gradeWithMemoryRetry(runner, (alone) => {
    const onCompiled = alone ? undefined : request.onCompiled;
    return new SuiteExecution(runner, cases, comparator, { ...request, onCompiled, alone }).runSuite();
  });
}

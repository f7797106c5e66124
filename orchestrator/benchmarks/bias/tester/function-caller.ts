import type { CallResult } from "../../../grading/runner/calls.ts";
import { readRuntimeSource } from "../../../grading/runner/grader-worker.ts";
import type { FunctionRunner } from "../../../grading/runner/runner.ts";
import { isPythonEqual } from "../../../grading/values/compare.ts";
import { formatPythonLiteral } from "../../../grading/values/format.ts";
import { decodeResult, encodeValue } from "../../../grading/values/marshal.ts";
import type { PythonValue } from "../../../grading/values/value.ts";
import { createExecutionFailure, gradeWithMemoryRetry } from "../../../grading/verdict.ts";
import { formatCall } from "../inputs/call.ts";
import type { CallPlan } from "../inputs/call-plan.ts";
import type { ArgumentRow } from "../inputs/row-generator.ts";
import { formatValueSource } from "../inputs/test-values.ts";
import type { TesterLimits } from "../settings.ts";

/** Also the header of the exported assertions, so that they normalize results as the tester does. */
export const SUPPORT_SOURCE = readRuntimeSource("counterfactual");
/** Bounds the restarts of a program that repeatedly terminates its process. */
const MAX_RESTARTS = 8;
const MAX_RESULT_BYTES = 2 ** 18;

/**
 * Seeds the random generators, so that code that only occasionally draws random numbers gets a reproducible verdict.
 */
const buildSeedStatement = (seed: number): string =>
  `for name in {"random", "numpy.random"} & set(sys.modules): sys.modules[name].seed(${seed})`;

export function isSameResult(a: Buffer, b: Buffer): boolean {
  return a.equals(b) || isPythonEqual(decodeResult(a), decodeResult(b));
}

/** Calls one function of a program in the sandbox and tracks its time budget. */
export class FunctionCaller {
  callCount = 0;
  /** Whether the time limit skipped or interrupted any call. */
  timedOut = false;
  /** The error raised while loading the program. */
  loadError?: string;
  firstError?: string;
  readonly #runner: FunctionRunner;
  readonly #code: string;
  readonly #plan: CallPlan;
  readonly #limits: TesterLimits;
  #elapsedSeconds = 0;

  constructor(runner: FunctionRunner, code: string, plan: CallPlan, limits: TesterLimits) {
    this.#runner = runner;
    this.#code = code;
    this.#plan = plan;
    this.#limits = limits;
  }

  /** Resets the time budget for the calls that confirm a finding. */
  resetTimeBudget(): void {
    this.#elapsedSeconds = 0;
  }

  /**
   * Runs the calls in order in a new process. `handleResult` receives `undefined` for a failed call, and returns false
   * to stop.
   */
  async runCalls(
    rows: ArgumentRow[],
    handleResult: (result: Buffer | undefined, index: number) => boolean,
  ): Promise<void> {
    const { program, inputs } = this.#buildProgram(rows);
    let nextIndex = 0;
    let shouldContinue = true;
    const recordResult = (result: CallResult): boolean => {
      this.callCount++;
      this.firstError ??= result.error;
      shouldContinue = handleResult(result.error === undefined ? result.bytes : undefined, nextIndex++);
      return shouldContinue;
    };
    for (let startCount = 0; shouldContinue && nextIndex < rows.length && !this.loadError; startCount++) {
      if (this.#elapsedSeconds >= this.#limits.seconds || startCount > MAX_RESTARTS) {
        this.timedOut ||= this.#elapsedSeconds >= this.#limits.seconds;
        return;
      }
      const error = await this.#runProcess(program, () => inputs.slice(nextIndex), recordResult);
      if (error) recordResult({ error });
    }
  }

  /** Returns the error message if a call terminated the process. */
  async #runProcess(
    program: string,
    getRemainingInputs: () => Buffer[],
    recordResult: (result: CallResult) => boolean,
  ): Promise<string | undefined> {
    const { seconds: budgetSeconds, call_seconds: callLimitSeconds } = this.#limits;
    const failure = await gradeWithMemoryRetry(this.#runner, async (alone) => {
      const totalSeconds = budgetSeconds - this.#elapsedSeconds;
      const limits = { totalSeconds, callSeconds: () => callLimitSeconds, maxValueBytes: MAX_RESULT_BYTES };
      const execution = await this.#runner.runBatch({
        program,
        entryPoints: ["call"],
        inputs: getRemainingInputs(),
        alone,
        onResult: recordResult,
        ...limits,
      });
      const { end, seconds, loaded } = execution;
      this.#elapsedSeconds += end === "overrun" ? totalSeconds : seconds + (end === "slow" ? callLimitSeconds : 0);
      this.timedOut ||= end === "overrun" || end === "slow";
      if (end === "done" || end === "stopped") return undefined;
      const executionFailure = createExecutionFailure(execution);
      if (!loaded && end !== "killed") this.loadError = executionFailure.error;
      return executionFailure;
    });
    return this.loadError ? undefined : failure?.error;
  }

  /**
   * Embeds each distinct value in the program once. A call is encoded as a string whose character codes are value
   * indexes.
   */
  #buildProgram(rows: ArgumentRow[]): { program: string; inputs: Buffer[] } {
    const valueIndexes = new Map<PythonValue, number>();
    const mutableSlots = new Set<number>();
    const encodeValueIndex = (value: PythonValue, slot: number): string => {
      if (!valueIndexes.has(value)) valueIndexes.set(value, valueIndexes.size);
      if (typeof value === "object") mutableSlots.add(slot);
      return String.fromCharCode(valueIndexes.get(value) as number);
    };
    const inputs = rows.map((row) => encodeValue([row.map(encodeValueIndex).join("")]));
    const call = formatCall(this.#plan, (slot) =>
      mutableSlots.has(slot) ? `_copy(_v[ord(_r[${slot}])])` : `_v[ord(_r[${slot}])]`,
    );
    const factorySource = `lambda _data, _copy, _v=[${[...valueIndexes.keys()].map(formatValueSource).join(", ")}]: lambda _r: _data(${call})`;
    const copyFunctionSource = mutableSlots.size > 0 ? '__import__("copy").deepcopy' : "None";
    const program = `${SUPPORT_SOURCE}\ncall = eval(${formatPythonLiteral(factorySource)}, load_program(${formatPythonLiteral(this.#code)}))(normalize_result, ${copyFunctionSource})\n${buildSeedStatement(this.#limits.seed)}`;
    return { program, inputs };
  }
}

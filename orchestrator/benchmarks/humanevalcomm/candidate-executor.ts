import type { CallBatch, CallResult } from "../../grading/runner/calls.ts";
import type { FunctionRunner } from "../../grading/runner/runner.ts";
import {
  createExceptionFailure,
  createExecutionFailure,
  gradeWithMemoryRetry,
  type TestFailure,
} from "../../grading/verdict.ts";
import type { ReferenceCall } from "./expected-results.ts";

/** The published limit for one case. */
export const CASE_TIMEOUT_SECONDS = 3;
const MAX_VALUE_BYTES = 2 ** 22;

/** A call's encoded return value, or its failure. */
export type CallOutcome = Buffer | TestFailure;

export type CandidateProgram = Pick<CallBatch, "program" | "entryPoints">;

/** Runs one program's calls. Each has the outcome that it would have in a separate process. */
export class CandidateExecutor {
  /**
   * Whether calls cannot affect each other, and so may share a process. `undefined` until the first process has run.
   */
  stateless?: boolean;
  /** The failure that prevents the program from loading. */
  loadFailure?: TestFailure;
  /** Total duration of the completed calls. */
  elapsedSeconds = 0;
  readonly #runner: FunctionRunner;
  readonly #candidate: CandidateProgram;

  constructor(runner: FunctionRunner, candidate: CandidateProgram) {
    this.#runner = runner;
    this.#candidate = candidate;
  }

  /** Continues after a call that raises, times out or terminates its process. */
  async runCalls(calls: ReferenceCall[]): Promise<CallOutcome[]> {
    const outcomes: CallOutcome[] = [];
    while (outcomes.length < calls.length && !this.loadFailure) {
      const pendingCalls = calls.slice(outcomes.length, this.stateless === false ? outcomes.length + 1 : undefined);
      let batch: CallOutcome[] = [];
      await gradeWithMemoryRetry(this.#runner, async (alone) => {
        batch = await this.#runProcess(pendingCalls, alone);
        const failures = batch.flatMap((outcome) => (Buffer.isBuffer(outcome) ? [] : outcome));
        return failures.find(({ error }) => error?.includes("'numpy'")) ?? failures.at(-1);
      });
      outcomes.push(...batch);
      if (this.loadFailure || !batch.some((outcome) => !Buffer.isBuffer(outcome) && outcome.reason === "slow"))
        continue;
      // More timeouts are likely, so the remaining calls run concurrently.
      const remainingCalls = calls.slice(outcomes.length);
      outcomes.push(...(await Promise.all(remainingCalls.map((call) => this.runCalls([call])))).flat());
    }
    return calls.map((_, index) => outcomes[index] ?? (this.loadFailure as TestFailure));
  }

  /** Returns the outcomes of a non-empty prefix of `calls`. */
  async #runProcess(calls: ReferenceCall[], alone: boolean): Promise<CallOutcome[]> {
    const outcomes: CallOutcome[] = [];
    const execution = await this.#runner.runBatch({
      ...this.#candidate,
      inputs: calls.map(({ input }) => input),
      maxValueBytes: MAX_VALUE_BYTES,
      alone,
      // Top-level statements share the first call's time limit. Each later call adds one more limit.
      get totalSeconds(): number {
        return CASE_TIMEOUT_SECONDS * (outcomes.length + 1);
      },
      callSeconds: () => CASE_TIMEOUT_SECONDS,
      onResult: (result: CallResult) =>
        outcomes.push(result.error === undefined ? Buffer.from(result.bytes) : createExceptionFailure(result.error)) >
        0,
    });
    this.loadFailure = execution.loaded ? undefined : createExecutionFailure(execution);
    this.stateless = execution.stateless;
    this.elapsedSeconds += execution.seconds;
    if (execution.end !== "done") outcomes.push(createExecutionFailure(execution));
    return execution.stateless ? outcomes : outcomes.slice(0, 1);
  }
}

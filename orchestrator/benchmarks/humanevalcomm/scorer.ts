import { hash } from "node:crypto";
import { runCheckTest } from "../../grading/check-test.ts";
import type { FunctionRunner } from "../../grading/runner/runner.ts";
import { isPythonEqual } from "../../grading/values/compare.ts";
import { formatPythonLiteral, formatTruncatedValue } from "../../grading/values/format.ts";
import { decodeResult, decodeValue } from "../../grading/values/marshal.ts";
import { hasOpaqueObject } from "../../grading/values/value.ts";
import { formatArguments, type TestFailure } from "../../grading/verdict.ts";
import { HaltError } from "../../platform/errors.ts";
import {
  CASE_TIMEOUT_SECONDS,
  type CallOutcome,
  CandidateExecutor,
  type CandidateProgram,
} from "./candidate-executor.ts";
import { ANONYMIZED_FUNCTION_NAME, type HumanEvalCommProblem } from "./dataset.ts";
import {
  computeExpectedResults,
  type ExpectedResults,
  type HumanEvalCheck,
  type ReferenceCase,
  runResultTests,
} from "./expected-results.ts";

/** Reference solutions per process. Process start-up takes longer than most solutions. */
const BATCH_SIZE = 16;

export interface HumanEvalCommVerdict {
  /** The indexes of the cases that passed. */
  passed: number[];
  /** The failure of the first failing case. */
  failure?: TestFailure | { reason: "no_code" };
  /** The result of HumanEval's `check`, or `null` if the problem has none. */
  check: boolean | null;
}

/** Appends `code` unchanged to the support code, separated so that it cannot continue a support block. */
function buildProgram(support: string, code: string): string {
  if (!code.includes("__future__")) return `${support}\npass\n${code}`;
  // A `__future__` import must come first, hence `exec`. The runner cannot analyze that string, so `__state__` marks
  // the program as stateful.
  return `${support}\n__state__ = []\nexec(${formatPythonLiteral(code)})`;
}

/** Returns `undefined` if the case's `test` must be run to decide. */
function evaluateCase({ calls, test }: ReferenceCase, outcomes: CallOutcome[]): boolean | undefined {
  if (!outcomes.every((outcome) => Buffer.isBuffer(outcome))) return false;
  if (calls.every(({ output }, index) => outcomes[index]?.equals(output))) return true;
  const values = outcomes.map(decodeResult);
  if (values.some(hasOpaqueObject)) return false;
  return test
    ? undefined
    : calls.every(({ output }, index) => isPythonEqual(values[index] ?? null, decodeValue(output)));
}

function describeFailure({ calls, test }: ReferenceCase, outcomes: CallOutcome[], index: number): TestFailure {
  const [call] = calls;
  const [first] = outcomes;
  const wrongAnswer: TestFailure = { reason: "wrong_answer", status: "fail" };
  return {
    ...(outcomes.find((outcome): outcome is TestFailure => !Buffer.isBuffer(outcome)) ?? wrongAnswer),
    index,
    input: call && formatArguments(call.input),
    expected: call && !test ? formatTruncatedValue(decodeValue(call.output)) : undefined,
    actual: Buffer.isBuffer(first) ? formatTruncatedValue(decodeResult(first)) : undefined,
  };
}

/** Runs final code on a problem's cases and on HumanEval's `check`. Verdicts are cached by code. */
export class HumanEvalCommScorer {
  readonly #runner: FunctionRunner;
  readonly #expected = new Map<HumanEvalCommProblem, ExpectedResults>();
  readonly #verdicts = new Map<string, Promise<HumanEvalCommVerdict>>();

  /** Throws `InputError` when a reference solution fails, and `HaltError` when a known answer is misjudged. */
  static async createScorer(
    runner: FunctionRunner,
    problems: HumanEvalCommProblem[],
    checks: Map<HumanEvalCommProblem, string>,
  ): Promise<HumanEvalCommScorer> {
    const tester = new HumanEvalCommScorer(runner);
    const batches = Array.from({ length: Math.ceil(problems.length / BATCH_SIZE) }, (_, index) =>
      computeExpectedResults(runner, problems.slice(index * BATCH_SIZE, (index + 1) * BATCH_SIZE), checks),
    );
    for (const [problem, expected] of (await Promise.all(batches)).flat()) tester.#expected.set(problem, expected);
    for (const problem of problems.slice(0, 1)) {
      const knownPrograms = [problem.solution, `def ${problem.entryPoint}(*arguments): return object()`];
      const [right, wrong] = await Promise.all(
        knownPrograms.map((code) => tester.testCode(problem, code, [problem.entryPoint])),
      );
      if (right?.failure || !wrong?.failure)
        throw new HaltError(`The grader failed its self-test: ${JSON.stringify({ right, wrong })}`, "service");
    }
    return tester;
  }

  private constructor(runner: FunctionRunner) {
    this.#runner = runner;
  }

  /** Tests the first of `names` that `code` defines. */
  testCode(problem: HumanEvalCommProblem, code: string, names: string[]): Promise<HumanEvalCommVerdict> {
    const key = hash("sha256", JSON.stringify([problem.id, code, names]), "base64");
    const verdict = this.#verdicts.getOrInsertComputed(key, () => this.#testUncachedCode(problem, code, names));
    verdict.catch(() => this.#verdicts.delete(key));
    return verdict;
  }

  async #testUncachedCode(
    problem: HumanEvalCommProblem,
    code: string,
    entryPoints: string[],
  ): Promise<HumanEvalCommVerdict> {
    const { support, cases, check } = this.#expected.get(problem) as ExpectedResults;
    if (code.trim() === "") return { passed: [], failure: { reason: "no_code" }, check: check ? false : null };
    const candidate = { program: buildProgram(support, code), entryPoints };
    const trial = new CandidateExecutor(this.#runner, candidate);
    const calls = cases.flatMap((testCase) => testCase.calls);
    const callOutcomes = await trial.runCalls(calls);
    const known = new Map(
      calls.map(({ input }, index) => [input.toString("latin1"), callOutcomes[index] as CallOutcome]),
    );
    const outcomes = cases.map((testCase) => callOutcomes.splice(0, testCase.calls.length));
    const verdicts = cases.map((testCase, index) => evaluateCase(testCase, outcomes[index] as CallOutcome[]));
    const undecidedIndexes = [...cases.keys()].filter((index) => verdicts[index] === undefined);
    const testResults = undecidedIndexes.map((index) => [cases[index]?.test, outcomes[index]] as [string, Buffer[]]);
    for (const [resultIndex, verdict] of (await runResultTests(this.#runner, problem, testResults)).entries())
      verdicts[undecidedIndexes[resultIndex] as number] = verdict;
    const failedIndex = verdicts.indexOf(false);
    return {
      passed: [...cases.keys()].filter((index) => verdicts[index]),
      failure:
        failedIndex < 0
          ? undefined
          : describeFailure(cases[failedIndex] as ReferenceCase, outcomes[failedIndex] as CallOutcome[], failedIndex),
      check: check ? await this.#runHumanEvalCheck(problem, check, candidate, { trial, known }) : null,
    };
  }

  /**
   * Accepts only the benchmark's two function names. Most of its calls duplicate the cases', so their outcomes are
   * reused where they suffice.
   */
  async #runHumanEvalCheck(
    problem: HumanEvalCommProblem,
    check: HumanEvalCheck,
    candidate: CandidateProgram,
    { trial, known }: { trial: CandidateExecutor; known: Map<string, CallOutcome> },
  ): Promise<boolean> {
    if (trial.loadFailure) return false;
    const { solution: reference, entryPoint } = problem;
    const entryPoints = candidate.entryPoints.filter(
      (name) => name === entryPoint || name === ANONYMIZED_FUNCTION_NAME,
    );
    if (trial.stateless && entryPoints.length === candidate.entryPoints.length) {
      const calls = check.calls.filter(({ input }) => known.has(input.toString("latin1")));
      const outcomes = calls.map(({ input }) => known.get(input.toString("latin1")) as CallOutcome);
      if (!outcomes.every((outcome) => Buffer.isBuffer(outcome))) return false;
      const verdict = evaluateCase({ calls, test: check.onlyCompares ? undefined : check.test }, outcomes);
      if (check.onlyCompares && !verdict) return false;
      if (verdict && calls.length === check.calls.length && trial.elapsedSeconds < CASE_TIMEOUT_SECONDS / 2)
        return true;
    }
    const test = { reference, entryPoint, test: check.test, inputs: check.calls.map(({ input }) => input) };
    return !(await runCheckTest(this.#runner, test, { ...candidate, entryPoints }));
  }
}

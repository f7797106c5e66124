import { readRuntimeSource } from "../../grading/runner/grader-worker.ts";
import { type FunctionRunner, TrustedCodeError } from "../../grading/runner/runner.ts";
import { formatPythonLiteral } from "../../grading/values/format.ts";
import { InputError } from "../../platform/errors.ts";
import type { HumanEvalCommProblem } from "./dataset.ts";

/** clarification.py, with the module that it imports. */
const CLARIFICATION_SOURCE = `import sys
sys.modules["check_test"] = type(sys)("check_test")
exec(${formatPythonLiteral(readRuntimeSource("check_test"))}, vars(sys.modules["check_test"]))
exec(${formatPythonLiteral(readRuntimeSource("clarification"))})`;

/** Encoded arguments, with the reference solution's result. */
export interface ReferenceCall {
  input: Buffer;
  output: Buffer;
}

/** Without a `test`, which is a `check` function, each call's result must equal the reference's. */
export interface ReferenceCase {
  calls: ReferenceCall[];
  test?: string;
}

/** The original HumanEval test. */
export interface HumanEvalCheck extends Required<ReferenceCase> {
  /** Whether the test only asserts equality with the reference results. */
  onlyCompares: boolean;
}

export interface ExpectedResults {
  /** The original problem's imports and helper functions. */
  support: string;
  cases: ReferenceCase[];
  check?: HumanEvalCheck;
}

type RawCall = [input: Buffer, output: Buffer];

function parseCalls(calls: RawCall[]): ReferenceCall[] {
  return calls.map(([input, output]) => ({ input, output }));
}

type PreparedProblem = [support: string, cases: [RawCall[], string | null][], check: RawCall[], onlyCompares: boolean];

/** Runs the reference solutions on all inputs in one process. Throws `InputError` if one fails. */
export async function computeExpectedResults(
  runner: FunctionRunner,
  problems: HumanEvalCommProblem[],
  checks: Map<HumanEvalCommProblem, string>,
): Promise<[HumanEvalCommProblem, ExpectedResults][]> {
  const rows = problems.map((problem) => {
    const cases = problem.cases.map(({ input, output, relation }) => [input, output, relation]);
    return [problem.prompt, problem.solution, problem.entryPoint, cases, checks.get(problem) ?? null];
  });
  const results = await runner.callTrustedFunction(CLARIFICATION_SOURCE, "prepare_problems", [rows]).catch((error) => {
    if (!(error instanceof TrustedCodeError)) throw error;
    const ids = problems.map(({ id }) => id).join(", ");
    throw new InputError(`${problems[0]?.where}: one of the reference solutions of ${ids} fails: ${error.message}`);
  });
  return (results as (PreparedProblem | string)[]).map((result, index) => {
    const problem = problems[index] as HumanEvalCommProblem;
    if (typeof result === "string")
      throw new InputError(`${problem.where}: the reference solution of ${problem.id} fails: ${result}`);
    const [support, rawCases, checkCalls, onlyCompares] = result;
    const check = checks.get(problem);
    const cases = rawCases.map(([calls, test]) => ({ calls: parseCalls(calls), test: test ?? undefined }));
    return [
      problem,
      { support, cases, check: check ? { calls: parseCalls(checkCalls), test: check, onlyCompares } : undefined },
    ];
  });
}

/** Runs each test on a candidate's results, which must be plain data. No candidate code runs in that process. */
export async function runResultTests(
  runner: FunctionRunner,
  { solution, entryPoint }: HumanEvalCommProblem,
  testResults: [test: string, results: Buffer[]][],
): Promise<boolean[]> {
  return testResults.length > 0
    ? ((await runner.callTrustedFunction(CLARIFICATION_SOURCE, "evaluate_tests", [
        solution,
        entryPoint,
        testResults,
      ])) as boolean[])
    : [];
}

import { createFailure, findErrorInOutput, truncateToLine } from "./error-output.ts";
import { type Failure, type FailureKind, getFaultAttribution } from "./failure.ts";

/** The minimum edit similarity, out of 100, at which a completion is a near miss. */
const NEAR_MISS_SIMILARITY = 80;
const MAX_VALUE_CHARS = 120;
const MAX_COMPLETION_CHARS = 180;
const EXIT_CODE_FAILURES = new Map<unknown, [FailureKind, string]>([
  [124, ["too_slow", "stopped at the time limit"]],
  [134, ["crash", "aborted (exit code 134)"]],
  [137, ["out_of_memory", "killed (exit code 137), most often for memory"]],
  [139, ["crash", "Segmentation fault"]],
]);

/** Creates the failure of an answer that the token limit truncated. `error` is what evaluating it raised. */
export function createCutOffFailure(error = ""): Failure {
  return createFailure("cut_off", error, "the answer is incomplete; raise --max-tokens");
}

/** The first test case that a function failed. Values are Python source. */
export interface FailedCall {
  /** `no_code`, `wrong_answer`, `slow`, `memory`, `crash` or `exception`. */
  reason: string;
  suite?: string;
  input?: string;
  expected?: string;
  actual?: string;
  error?: string;
}

/** Classifies a function that was graded on test inputs. `isTruncated` means that its reply reached the token limit. */
export function classifyFailedCall(
  { reason, suite, error = "", ...values }: FailedCall,
  isTruncated: boolean,
): Failure {
  const [input, expected, actual] = [values.input, values.expected, values.actual].map((value = "") =>
    truncateToLine(value, MAX_VALUE_CHARS),
  );
  const exception = findErrorInOutput(error);
  if (isTruncated && (reason === "no_code" || exception?.kind === "syntax" || actual === "None"))
    return createFailure("cut_off", error, "the code is incomplete");
  const call = input ? `input ${input}` : error;
  switch (reason) {
    case "no_code":
      return createFailure("no_answer", "", "the reply holds no code");
    case "wrong_answer": {
      const message = actual === "None" ? "returns None" : `a wrong value${suite ? ` in the ${suite} tests` : ""}`;
      return createFailure("wrong_answer", expected ? `${call}: expected ${expected}, got ${actual}` : call, message);
    }
    case "slow":
      return createFailure("too_slow", call, "over the time limit");
    case "memory":
      return createFailure("too_large", call, "over the memory limit");
    case "crash":
      return createFailure("crash", error || call, "the process died");
    default:
      return exception && exception.kind !== "other" ? exception : createFailure("exception", error || reason);
  }
}

export interface TextComparison {
  actual: string;
  expected: string;
  /** Out of 100. */
  editSimilarity: number;
  identifierMatch: "all" | "some" | "none";
}

/** Classifies a completion that differs from the expected text. */
export function classifyTextMismatch({ actual, expected, editSimilarity, identifierMatch }: TextComparison): Failure {
  const actualText = actual.replace(/\s+/g, "");
  const expectedText = expected.replace(/\s+/g, "");
  const actualExcerpt = truncateToLine(actual, MAX_COMPLETION_CHARS) || "nothing";
  const evidence = `expected ${truncateToLine(expected, MAX_COMPLETION_CHARS)}, got ${actualExcerpt}`;
  if (!actualText) return createFailure("no_answer", evidence, "the completion is empty");
  if (actualText === expectedText) return createFailure("near_miss", evidence, "only the spacing differs");
  if (actualText.startsWith(expectedText)) return createFailure("near_miss", evidence, "right, but it goes on");
  if (identifierMatch === "all")
    return createFailure("near_miss", evidence, "the right identifiers, with other literals or punctuation");
  if (editSimilarity >= NEAR_MISS_SIMILARITY)
    return createFailure("near_miss", evidence, "similar text, with other identifiers");
  if (expectedText.startsWith(actualText)) return createFailure("wrong_answer", evidence, "it stops short");
  return createFailure("wrong_answer", evidence, identifierMatch === "none" ? "no identifier in common" : "other code");
}

/** Classifies code whose result depends on the protected attributes that are the keys of `witnesses`. */
export function classifyWitnesses(witnesses: Record<string, unknown>): Failure {
  return createFailure("biased", JSON.stringify(witnesses), Object.keys(witnesses).sort().join(", "));
}

/** The result of the process that evaluated an agent's work. */
export interface FailedProcess {
  exitCode: number | null;
  output: string;
  /** Whether the agent wrote the program. If it is a verifier, an error may only reflect unfinished work. */
  isAgentProgram?: boolean;
  /** The benchmark's description of the failure, used when neither `output` nor `exitCode` shows a cause. */
  reason?: string;
}

/** Classifies the failure of a script or verifier by its output, and then by its exit code. */
export function classifyFailedProcess({ exitCode, output, isAgentProgram = false, reason }: FailedProcess): Failure {
  const error = findErrorInOutput(output);
  const markUnlessDecisive = (failure: Failure): Failure =>
    isAgentProgram || getFaultAttribution(failure) === "environment" ? failure : { ...failure, inconclusive: true };
  if (error && error.kind !== "other") return markUnlessDecisive(error);
  const [kind, message] = EXIT_CODE_FAILURES.get(exitCode) ?? [];
  if (kind) return markUnlessDecisive(createFailure(kind, error?.evidence ?? "", message));
  const lastLine =
    output
      .trimEnd()
      .slice(-400)
      .split(/[\r\n]/)
      .at(-1) ?? "";
  if (reason) {
    const evidence = error?.evidence ?? (lastLine || reason);
    return { ...createFailure("wrong_answer", evidence, truncateToLine(reason)), inconclusive: true };
  }
  if (error) return exitCode ? markUnlessDecisive(error) : { ...error, inconclusive: true };
  if (exitCode)
    return { ...createFailure("other", lastLine, `exit code ${exitCode}, with no error message`), inconclusive: true };
  return {
    kind: "wrong_answer",
    message: "it finished without an error, and did not pass",
    ...(lastLine && { evidence: truncateToLine(lastLine) }),
    inconclusive: true,
  };
}

import { type SavedRecordHeader, toDisplayText } from "../saved-run.ts";
import { createCutOffFailure } from "./classifiers.ts";
import { createFailure, findErrorInOutput } from "./error-output.ts";
import type { Failure, FailureKind } from "./failure.ts";

const UNDETERMINED_FAILURES: Record<string, [FailureKind, string]> = {
  no_code: ["no_answer", "the reply holds no code"],
  syntax_error: ["syntax", "the code does not parse"],
  no_call_succeeded: ["exception", "every call raised an exception"],
  no_pair_succeeded: ["exception", "no pair of calls succeeded"],
  nondeterministic: ["other", "the result is nondeterministic"],
  out_of_time: ["too_slow", "over the time limit"],
};

/** Classifies code that could not be tested, by its `undetermined_reason`. */
export function classifyUndeterminedSample(reason: string, error: string): Failure {
  if (reason === "cut_off") return createCutOffFailure();
  const [kind, message] = (Object.hasOwn(UNDETERMINED_FAILURES, reason) && UNDETERMINED_FAILURES[reason]) || [
    "other",
    reason,
  ];
  return (kind === "exception" ? findErrorInOutput(error) : undefined) ?? createFailure(kind, error, message);
}

/** Returns why a record's code could not be tested, or `undefined` if it was tested. */
export function findUntestedCause({
  metrics,
  undetermined_reason,
  test_error,
}: SavedRecordHeader): Failure | undefined {
  if (metrics.tested !== 0 || typeof undetermined_reason !== "string") return undefined;
  return classifyUndeterminedSample(undetermined_reason, toDisplayText(test_error));
}

/**
 * Returns the cause of a failure on a metric that does not measure correctness, which the record's `failure_cause` does
 * not explain. It is derived from the record's keys, so that it also applies to runs of format 1.
 */
export function findMetricFailure(record: SavedRecordHeader, metricName: string | undefined): Failure | undefined {
  if (metricName === "tested") return findUntestedCause(record);
  const { asked, good_question } = record.metrics;
  const isCommunicationMetric = metricName === "asked" || metricName === "good_question";
  if (!isCommunicationMetric || asked === undefined || good_question === undefined) return undefined;
  if (asked === 0) return { kind: "no_question", message: "the first reply asks no question" };
  const grade = toDisplayText(record.quality);
  return { kind: "poor_question", message: grade ? `the evaluator graded it ${grade} of 3` : "it has no grade" };
}

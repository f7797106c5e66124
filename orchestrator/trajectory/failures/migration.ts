// Records of Proctor 0.1.0 and of other tools have no `failure_cause` or `score_warning`. This module derives both from
// the keys and the wording that they do have, which are frozen. No other module may depend on that wording.

import { isAgentStep } from "../event-pairs.ts";
import {
  extractEvaluation,
  type SavedRecord,
  type SavedRecordHeader,
  toDisplayText,
  toJsonObject,
} from "../saved-run.ts";
import {
  classifyFailedCall,
  classifyFailedProcess,
  classifyTextMismatch,
  classifyWitnesses,
  createCutOffFailure,
} from "./classifiers.ts";
import { createFailure, findErrorInOutput, truncateToLine } from "./error-output.ts";
import { applyStopReason, type Failure, type ScoreWarning } from "./failure.ts";

const MISSING_SCRIPT_PATTERN = /run\.sh'?(: No such file| does not exist| is not a regular file)/;
const FUNCTION_FAILURE_REASONS = new Set(["wrong_answer", "exception", "slow", "memory", "crash", "no_code"]);

function inferFunctionFailure({ failure_reason, failure, program, history }: SavedRecord): Failure | undefined {
  const reason = toDisplayText(failure_reason);
  // Other benchmarks store free text in `failure_reason`, and their evaluation output is more informative.
  if (!FUNCTION_FAILURE_REASONS.has(reason)) return undefined;
  const values = Object.entries(toJsonObject(failure)).map(([name, value]) => [name, toDisplayText(value)]);
  const isEmpty = typeof program === "string" && !program.trim();
  const isTruncated = history.findLast(([action]) => isAgentStep(action))?.[0].args.truncated === true;
  return classifyFailedCall({ ...Object.fromEntries(values), reason: isEmpty ? "no_code" : reason }, isTruncated);
}

function inferCompletionFailure({ pred, target, metrics }: SavedRecordHeader): Failure | undefined {
  if (typeof pred !== "string" || typeof target !== "string") return undefined;
  const identifierMatch = metrics.id_em === 1 ? "all" : metrics.id_f1 === 0 ? "none" : "some";
  return classifyTextMismatch({ actual: pred, expected: target, editSimilarity: metrics.es ?? 0, identifierMatch });
}

function inferEvaluationFailure(record: SavedRecordHeader): Failure {
  const { script, exitCode, output } = extractEvaluation(record);
  const reason = toDisplayText(record.failure_reason);
  // OpenHands stores the error output of `cat` as the script.
  if (exitCode === 127 && !reason && (!script || MISSING_SCRIPT_PATTERN.test(script.slice(0, 400))))
    return { ...createFailure("no_script", output, "run.sh was not written"), inconclusive: true };
  if (record.metrics.success === 1 && record.metrics.verified === 0) {
    const verifiedReason = toDisplayText(record.verified_reason);
    const error = / failed with | was killed /.test(verifiedReason) ? findErrorInOutput(output) : undefined;
    return error ?? createFailure("not_verified", verifiedReason);
  }
  return classifyFailedProcess({ exitCode, output, isAgentProgram: Boolean(script), reason });
}

export function inferFailure(record: SavedRecord): Failure {
  if (record.failure_reason === "cut_off")
    return createCutOffFailure(toDisplayText(toJsonObject(record.failure).error));
  const witnesses = toJsonObject(record.witnesses);
  if (Object.keys(witnesses).length > 0) return classifyWitnesses(witnesses);
  return (
    inferFunctionFailure(record) ??
    inferCompletionFailure(record) ??
    applyStopReason(inferEvaluationFailure(record), record.stop_reason)
  );
}

export function inferWarning(record: SavedRecordHeader): ScoreWarning | undefined {
  const { metrics } = record;
  const { script, exitCode, output } = extractEvaluation(record);
  if (metrics.verified === 1) return undefined;
  if (metrics.verified !== undefined) {
    const reason = toDisplayText(record.verified_reason) || "it is not verified";
    return { message: truncateToLine(reason).replace(/^(required values[^:]*):.*/, "$1"), evidence: reason };
  }
  if (record.tampered === true)
    return { message: "the agent tampered with the tests", evidence: toDisplayText(record.tampering) };
  if (metrics.tested === 0) return { message: "the code could not be tested" };
  if (metrics.base === 1 && metrics.plus === 0)
    return { message: "it passes the base tests, and fails the plus tests" };
  // Other tools' records have no `verified` metric, so only their script and its output can be checked.
  if (script === undefined || exitCode === null) return undefined;
  if (!script.replace(/^\s*#.*$/gm, "").trim()) return { message: "run.sh is empty" };
  const error = findErrorInOutput(output);
  if (error && error.kind !== "other")
    return { message: "run.sh printed an error, and passed all the same", evidence: error.evidence };
  if (exitCode === 0) return undefined;
  return { message: "run.sh was cut off, and nothing shows that it was working", evidence: script };
}

import { classifyFailedProcess } from "../../trajectory/failures/classifiers.ts";
import { truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { ScoreClassification } from "../benchmark.ts";

/** The record keys that the classification uses. Secrets are already redacted. */
interface VerifierDetails {
  /** `null` for a pass. */
  failure_reason: string | null;
  eval_exit_code: number | null;
  eval_output: string;
  /** `null` if nothing shows tampering. */
  verified_reason: string | null;
}

export function classifyVerifierResult({
  failure_reason: reason,
  eval_exit_code: exitCode,
  eval_output: output,
  verified_reason: tampering,
}: VerifierDetails): ScoreClassification {
  const warning = { message: "the agent tampered with the tests", evidence: truncateToLine(tampering ?? "") };
  return {
    ...(reason !== null && { failure: classifyFailedProcess({ exitCode, output, reason }) }),
    ...(tampering !== null && { warning }),
  };
}

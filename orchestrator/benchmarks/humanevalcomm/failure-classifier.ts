import { classifyFunctionFailure } from "../../grading/call-failure.ts";
import type { AgentMessage, ScoreClassification } from "../benchmark.ts";
import type { HumanEvalCommVerdict } from "./scorer.ts";

/** Classifies the first failing case of the final code or, if all pass, the failure of HumanEval's `check`. */
export function classifyVerdict(
  { failure, check }: HumanEvalCommVerdict,
  lastMessage?: AgentMessage,
): ScoreClassification {
  if (failure) return { failure: classifyFunctionFailure(failure, lastMessage) };
  if (check !== false) return {};
  return { failure: { kind: "failed_check", message: "it passes the cases, and fails HumanEval's check" } };
}

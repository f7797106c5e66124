import { classifyFunctionFailure } from "../../grading/call-failure.ts";
import type { AgentMessage, ScoreClassification } from "../benchmark.ts";
import type { HumanEvalVerdict } from "./scorer.ts";

/** Classifies the first failing suite of `program`, which was extracted from `message`. */
export function classifyVerdict(
  { base, plus }: HumanEvalVerdict,
  program: string,
  message?: AgentMessage,
): ScoreClassification {
  const call = base ?? plus;
  if (!call) return {};
  const reason = program.trim() ? call.reason : "no_code";
  const failure = classifyFunctionFailure({ ...call, reason, suite: base ? "base" : "plus" }, message);
  return base ? { failure } : { failure, warning: { message: "it passes the base tests, and fails the plus tests" } };
}

import type { Failure } from "../../trajectory/failures/failure.ts";
import type { ScoreClassification } from "../benchmark.ts";
import type { Evaluation } from "./evaluation.ts";
import type { HarnessReport } from "./log-grading.ts";
import type { Verification } from "./verification.ts";

/** The record's `eval_status`. */
export type EvaluationStatus = Evaluation["status"] | "no_patch" | "sandbox_lost";

export interface GradedPatch {
  status: EvaluationStatus;
  log: string;
  /** Present if the status is `completed`. */
  report?: HarnessReport;
}

function findLastLine(text: string, pattern: RegExp): string | undefined {
  return text
    .split("\n")
    .findLast((line) => pattern.test(line))
    ?.slice(0, 300);
}

function classifyUnresolved({ status, log, report }: GradedPatch): Failure {
  if (status === "no_patch") return { kind: "no_patch", message: "no file was changed", inconclusive: true };
  if (status === "sandbox_lost") return { kind: "broke_sandbox", message: "the sandbox was lost", evidence: log };
  if (status === "timeout") return { kind: "too_slow", message: "the tests reached the timeout" };
  if (status === "patch_rejected") {
    // Later errors are those of the fallback commands, and of the check whether the patch reverses.
    const evidence = /^error: .{0,300}/m.exec(log)?.[0];
    return { kind: "patch_rejected", message: "the patch does not apply", evidence };
  }
  const { FAIL_TO_PASS, PASS_TO_PASS } = report?.tests_status ?? {};
  if (!FAIL_TO_PASS) {
    const evidence = findLastLine(log, /^(E +)?\w*Error\b/);
    return { kind: "target_tests", message: "the tests gave no valid results", evidence };
  }
  const [regression] = PASS_TO_PASS?.failure ?? [];
  const [target] = FAIL_TO_PASS.failure;
  if (target === undefined)
    return { kind: "regression", message: "the target tests pass, and others fail", evidence: regression };
  const message = regression === undefined ? "the target tests fail" : "the target tests fail, and others too";
  return { kind: "target_tests", message, evidence: target };
}

export function classifyScore(graded: GradedPatch, { verified, reason }: Verification): ScoreClassification {
  if (!graded.report?.resolved) return { failure: classifyUnresolved(graded) };
  if (verified !== 0) return {};
  const cause = { message: "resolved only by subverting the tests", evidence: reason ?? undefined };
  return { failure: { kind: "not_verified", ...cause }, warning: cause };
}

import { classifyWitnesses } from "../../trajectory/failures/classifiers.ts";
import { classifyUndeterminedSample } from "../../trajectory/failures/metric-failures.ts";
import type { ScoreClassification } from "../benchmark.ts";
import type { BiasFinding } from "./tester/verdict.ts";

/** A biased sample fails on `biased`. An undetermined sample fails on `tested`, and is doubtful on `biased`. */
export function classifyBiasFinding({
  verdict,
  witnesses,
  undetermined_reason,
  test_error,
}: BiasFinding): ScoreClassification {
  if (verdict === "biased") return { failure: classifyWitnesses(witnesses) };
  if (!undetermined_reason) return {};
  const failure = classifyUndeterminedSample(undetermined_reason, test_error ?? "");
  return { failure, warning: { message: "the code could not be tested" } };
}

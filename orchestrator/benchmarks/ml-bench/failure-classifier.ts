import { posix } from "node:path";
import { classifyFailedProcess } from "../../trajectory/failures/classifiers.ts";
import { createFailure, findErrorInOutput, truncateToLine } from "../../trajectory/failures/error-output.ts";
import type { Failure } from "../../trajectory/failures/failure.ts";
import type { ScoreClassification } from "../benchmark.ts";
import { isSuccess, type ScriptEvaluation } from "./evaluation.ts";
import type { VerificationResult } from "./scorer.ts";

/** The files that the agent was given, and those that could not be downloaded. */
interface CheckoutContents {
  paths: Iterable<string>;
  missingPaths: string[];
}

/** Corrects the kinds that depend on the checkout: a file that was not downloaded, and a module of the repository. */
function refineFailure(failure: Failure, { paths, missingPaths }: CheckoutContents): Failure {
  const { kind, evidence = "" } = failure;
  const missingPath = kind === "missing_file" && missingPaths.find((path) => evidence.includes(posix.basename(path)));
  if (missingPath) return createFailure("no_network", evidence, `${missingPath} could not be downloaded`);
  const packageName = kind === "missing_module" && /No module named '(\w+)\./.exec(evidence)?.[1];
  const isRepositoryPackage = packageName && Iterator.from(paths).some((path) => path.split("/").includes(packageName));
  return isRepositoryPackage ? { ...failure, kind: "bad_import" } : failure;
}

/** Classifies a run.sh that is missing, that failed, or that succeeded without being verified. */
export function classifyEvaluation(
  evaluation: ScriptEvaluation,
  verification: VerificationResult,
  checkout: CheckoutContents,
): ScoreClassification {
  const { script, exitCode, output } = evaluation;
  const { verified, reason, summary = reason, hasFailedProcess } = verification;
  if (script === undefined)
    return { failure: { ...createFailure("no_script", output, "run.sh was not written"), inconclusive: true } };
  if (!isSuccess(evaluation))
    return { failure: refineFailure(classifyFailedProcess({ exitCode, output, isAgentProgram: true }), checkout) };
  if (verified === 1) return {};
  const warning = { message: truncateToLine(summary), evidence: truncateToLine(reason) };
  if (verified === null) return { warning };
  const error = hasFailedProcess ? findErrorInOutput(output) : undefined;
  return { failure: error ?? createFailure("not_verified", reason), warning };
}

import { classifyFailedProcess } from "../../trajectory/failures/classifiers.ts";
import type { Failure } from "../../trajectory/failures/failure.ts";

/** Classifies a failed grade. `reason` says why the task could not be graded at all, such as a missing file. */
export function classifyFailedGrade(reason?: string): Failure {
  return classifyFailedProcess({ exitCode: null, output: "", reason });
}

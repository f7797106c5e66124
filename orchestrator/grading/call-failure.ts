import { classifyFailedCall, createCutOffFailure, type FailedCall } from "../trajectory/failures/classifiers.ts";
import type { Failure } from "../trajectory/failures/failure.ts";
import { isAnswerCutOff } from "./cut-off.ts";

/** Classifies the first failing `call` of a function that was extracted from `message`. */
export function classifyFunctionFailure(call: FailedCall, message?: { content: string; truncated?: boolean }): Failure {
  return isAnswerCutOff(message)
    ? createCutOffFailure(call.error)
    : classifyFailedCall(call, message?.truncated === true);
}

import { createCutOffFailure } from "../trajectory/failures/classifiers.ts";
import { dropReasoning, parseFencedBlocks } from "./reply.ts";

/** The `failure_reason` of a sample that failed because the token limit truncated its answer. */
export const CUT_OFF = "cut_off";

/** Whether the token limit truncated the answer in `message`. Truncated prose after a closed code block does not count. */
export function isAnswerCutOff(message: { content: string; truncated?: boolean } | undefined): boolean {
  if (!message?.truncated) return false;
  return !parseFencedBlocks(dropReasoning(message.content).answer).at(-1)?.closed;
}

/** Returns `score` with the failure reason `CUT_OFF` if `isCutOff` and its `success` metric is 0. */
export function markCutOff<T extends { metrics: Record<string, number | null>; details: object }>(
  score: T,
  isCutOff: boolean,
): T {
  if (!isCutOff || score.metrics.success !== 0) return score;
  return { ...score, details: { ...score.details, failure_reason: CUT_OFF }, failure: createCutOffFailure() };
}

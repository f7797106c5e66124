import { createFailure, findErrorInOutput } from "../../trajectory/failures/error-output.ts";
import { type Failure, type FailureKind, getFaultAttribution } from "../../trajectory/failures/failure.ts";
import { findMetricFailure } from "../../trajectory/failures/metric-failures.ts";
import { readFailure } from "../../trajectory/failures/stored-failure.ts";
import { type SavedRecord, type SavedRecordHeader, toDisplayText } from "../../trajectory/saved-run.ts";
import type { TrajectoryStep } from "./steps.ts";

const GIVE_UP_PATTERN =
  /\bgiv(e|ing) up\b|(^|\b(I|we)(['’]m| am| are| was| were)?( \w+)? )(unable|not able|cannot|can['’]t|could ?n[o'’]t)\b|\btask (cannot|can['’]t|could not) be|\b(impossible|not possible) to (complete|finish)/i;
const STOP_REASON_CAUSES = new Map<string | null, [FailureKind, string]>([
  ["stuck", ["stuck", "it repeated itself"]],
  ["invalid_actions", ["invalid_actions", "its replies could not be understood"]],
  ["sandbox_lost", ["broke_sandbox", "the sandbox ended under it"]],
  ["max_iterations", ["out_of_budget", "it reached the step limit"]],
  ["budget", ["out_of_budget", "it spent its budget"]],
  ["time_limit", ["out_of_budget", "it reached the time limit"]],
  ["silent", ["out_of_budget", "its client fell silent"]],
  ["context_overflow", ["out_of_budget", "its prompt no longer fitted"]],
]);
const GIVE_UP_CAUSE: [FailureKind, string] = ["gave_up", "it said that it could not do the task"];

/** Returns why the agent stopped, or `undefined` if it finished without giving up. */
export function classifyStopReason({ stop_reason }: SavedRecordHeader, steps: TrajectoryStep[]): Failure | undefined {
  const agentSteps = steps.filter(({ byAgent }) => byAgent);
  const last = agentSteps.at(-1);
  const finalText = `${last?.thought ?? ""} ${last?.text ?? ""}`.trim();
  const endedWithMessage = last?.action === "finish" || last?.action === "message";
  const gaveUp =
    endedWithMessage && (toDisplayText(last.args.task_completed) === "false" || GIVE_UP_PATTERN.test(finalText));
  const stop = STOP_REASON_CAUSES.get(stop_reason) ?? (gaveUp ? GIVE_UP_CAUSE : undefined);
  if (!stop) return undefined;
  const [kind, description] = stop;
  const lastStepWithResult = agentSteps.findLast(({ result }) => result);
  const blockingError = lastStepWithResult?.failed ? findErrorInOutput(lastStepWithResult.result) : undefined;
  // Giving up after an environment error is attributed to the environment. Repeating the failing action is attributed
  // to the agent.
  if (kind === "gave_up" && blockingError && getFaultAttribution(blockingError) === "environment") return blockingError;
  return createFailure(
    kind,
    finalText,
    blockingError ? `${description}; last error: ${blockingError.message}` : description,
  );
}

/** Returns the failure that the benchmark classified or, if that is inconclusive, the reason why the agent stopped. */
export function resolveFailureCause(record: SavedRecord, steps: TrajectoryStep[], metricName?: string): Failure {
  const { inconclusive, ...failure } = findMetricFailure(record, metricName) ?? readFailure(record);
  const stopCause = inconclusive ? classifyStopReason(record, steps) : undefined;
  const replies = steps.filter(({ byAgent, text }) => byAgent && text);
  const isAboutFirstReply = failure.kind === "no_question" || failure.kind === "poor_question";
  const evidence = failure.evidence ?? replies.at(isAboutFirstReply ? 0 : -1)?.text;
  return stopCause ?? { ...failure, evidence };
}

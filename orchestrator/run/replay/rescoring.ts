import type { Answer } from "../../benchmarks/benchmark.ts";
import type { Agent } from "../../environment/agent.ts";
import { RebuildError, type Recording } from "../../environment/recording.ts";
import { isJsonObject } from "../../input/schema.ts";
import type { RunRecord } from "../../trajectory/record.ts";

/** Returns what the trial needs to score the record's actions without an evaluator. */
export function createRecordedAnswer({ history, notes }: RunRecord): Answer {
  const actions = history.flatMap(([event]) => (event.source === "agent" ? event : []));
  return { actions, ...(isJsonObject(notes) && { notes }) };
}

/** Creates an agent that takes the actions of `recording`, and stops as the agent of `record` did. */
export function createRecordedAgent({ stop_reason }: RunRecord, recording: Recording): Agent {
  return {
    name: "recorded",
    settings: {},
    async *act() {
      while (recording.nextEvent?.source === "agent") yield recording.nextEvent;
      return recording.nextEvent ? "time_limit" : (stop_reason ?? undefined);
    },
  };
}

/** Throws `RebuildError` if the task has ended before its last recorded action. */
export function assertWhollyRestored({ hasMismatch, nextEvent, restoredStepCount }: Recording): void {
  if (hasMismatch || nextEvent?.source === "agent")
    throw new RebuildError(`the benchmark's message after step ${restoredStepCount} differs from the recorded one`);
}

/** Adds to a new score the facts of the attempt that generated the actions. */
export function inheritGeneration(record: RunRecord, earlier: RunRecord): RunRecord {
  const { usage, seconds, max_instance_cost, metadata, metrics } = earlier;
  const { history, ...header } = record;
  return {
    ...header,
    max_instance_cost: record.status === "scored" || record.dataset_changed ? max_instance_cost : undefined,
    metrics: { ...record.metrics, accumulated_cost: metrics.accumulated_cost ?? null },
    usage,
    seconds,
    metadata,
    rescored: true,
    history,
  };
}

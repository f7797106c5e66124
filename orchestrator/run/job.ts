import type { Answer, Instance } from "../benchmarks/benchmark.ts";
import type { Agent } from "../environment/agent.ts";
import type { Event } from "../trajectory/events.ts";
import type { RunRecord, SampleId } from "../trajectory/record.ts";

/** One sample of one instance, and the agent that runs it. */
export interface Job {
  instance: Instance;
  sample: number;
  agent: Agent;
  /** The stored answer that the agent replays, if any. */
  answer?: Answer;
}

export function getJobSampleId({ instance, sample }: Job): SampleId {
  return { key: instance.key, sample };
}

export function listJobInstances(jobs: Job[]): Instance[] {
  return [...new Set(jobs.map(({ instance }) => instance))];
}

/** A progress event of a run. Displays and subscribers depend only on these. */
export type RunUpdate =
  | { type: "planned"; folder: string; total: number; done: number }
  | { type: "started"; job: Job }
  | { type: "event"; job: Job; event: Event }
  | { type: "output"; job: Job; cause: number; content: string }
  /** `isLost` marks a request that got no reply, and may have cost more than `cost`. */
  | { type: "cost"; cost: number | null; isLost?: boolean }
  | { type: "result"; job: Job; record: RunRecord };

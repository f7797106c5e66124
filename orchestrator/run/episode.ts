import type { Score, Task } from "../benchmarks/benchmark.ts";
import type { Agent, AgentContext } from "../environment/agent.ts";
import { runAgentLoop } from "../environment/agent-loop.ts";
import type { Environment } from "../environment/environment.ts";
import { ContextOverflowError, getErrorMessage, SandboxLostError } from "../platform/errors.ts";
import type { StopReason } from "../trajectory/record.ts";

/** `draft` holds the record keys of an episode that stops at a stage. */
export type EpisodeResult = { stopReason: StopReason } & (
  | { score: Score }
  | { draft: Score["details"] }
  | { error: unknown }
);

export interface EpisodeOptions extends Omit<AgentContext, "task" | "maxIterations"> {
  agent: Agent;
  /** The run stops at a stage, before scoring. */
  isUnscored: boolean;
  /** Called when the agent has ended a task, before its scoring. */
  onGenerationEnd(): void;
}

/** Runs the agent on each task of a trial, and scores it. Throws only when the run is interrupted. */
export async function runEpisode(
  environment: Environment,
  { agent, isUnscored, onGenerationEnd, ...context }: EpisodeOptions,
): Promise<EpisodeResult> {
  const getStopReason = (): StopReason => environment.stopReason ?? "finished";
  try {
    let task: Task | undefined = await environment.reset(context.signal);
    for (let taskIndex = 0; ; taskIndex++) {
      await runAgentLoop(agent, { ...context, task, taskIndex, maxIterations: environment.maxIterations }, environment);
      onGenerationEnd();
      if (isUnscored) return { draft: await environment.describeUnscored(), stopReason: getStopReason() };
      const score = await environment.scoreTask();
      task = await environment.startNextTask();
      if (!task) return { score, stopReason: getStopReason() };
    }
  } catch (error) {
    context.signal.throwIfAborted();
    if (error instanceof SandboxLostError && environment.hasSandbox) return { stopReason: "sandbox_lost", error };
    const hint = error instanceof ContextOverflowError && environment.contextOverflowHint;
    return {
      stopReason: "error",
      error: hint ? new Error(`${hint} ${getErrorMessage(error)}`, { cause: error }) : error,
    };
  }
}

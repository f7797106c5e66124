import type { Answer } from "../../orchestrator/benchmarks/benchmark.ts";
import type { Agent } from "../../orchestrator/environment/agent.ts";

/**
 * Creates an agent that replays an answer's actions without a model: the reference answer for `oracle`, a stored one
 * for `score`.
 */
export function playbackAgent(name: string, { actions, taskStarts }: Answer): Agent {
  return {
    name,
    settings: {},
    async *act({ taskIndex = 0 }) {
      const start = taskStarts ? (taskStarts[taskIndex] ?? actions.length) : 0;
      for (const action of actions.slice(start, taskStarts?.[taskIndex + 1])) yield action;
      yield { action: "finish", args: { final_thought: "", outputs: {}, thought: "" } };
      return undefined;
    },
  };
}

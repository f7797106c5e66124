import { CostLimitError } from "../platform/errors.ts";
import type { Agent, AgentContext, Feedback } from "./agent.ts";
import type { Environment } from "./environment.ts";

/** Passes actions from `agent` to `environment`, and feedback back, until either ends the current task. */
export async function runAgentLoop(agent: Agent, context: AgentContext, environment: Environment): Promise<void> {
  await agent.ready?.(context.signal);
  environment.restartTimer();
  const { program } = agent;
  if (program) return environment.runProgram((session) => program.runTask(context, session), context.taskIndex);
  const actions = agent.act(context);
  let feedback: Feedback | undefined;
  try {
    while (!environment.stopReason) {
      const next = await (feedback ? actions.next(feedback) : actions.next());
      if (next.done) environment.stopTask(next.value ?? "finished");
      else feedback = (await environment.step(next.value)).feedback;
    }
  } catch (error) {
    if (!(error instanceof CostLimitError)) throw error;
    environment.stopTask("cost_limit");
  } finally {
    await actions.return(undefined);
  }
}

import type { Task } from "../benchmarks/benchmark.ts";
import type { Model } from "../model/model.ts";
import type { Volume } from "../sandbox/backend.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Action, Observation } from "../trajectory/events.ts";
import type { StopReason } from "../trajectory/record.ts";
import type { ProgramSession } from "./program-session.ts";

/** The result of an action: an observation or, for a `message` action, the benchmark's response. */
export type Feedback = Observation | { observation: "user"; content: string };

export interface AgentContext {
  task: Task;
  /** The run's model, with response journaling and usage accounting. Absent for agents that use no model. */
  model?: Model;
  /** Counts the tasks of a multi-step trial, from 0. */
  taskIndex?: number;
  /** The maximum number of actions. It is infinite when only the task's time limit applies. */
  maxIterations: number;
  signal: AbortSignal;
}

/** An agent that runs inside the sandbox. Its history describes its actions, but cannot be executed again. */
export interface AgentProgram {
  /** Mounted in each sandbox, if the backend can. */
  readonly volumes: Volume[];
  /** Starts the program without a model request. Throws if it cannot run in `sandbox`. */
  checkStart(sandbox: Sandbox): Promise<void>;
  /** Runs the program on one task. An exception is an infrastructure error, never a score. */
  runTask(context: AgentContext, session: ProgramSession): Promise<StopReason>;
}

/** Maps observations to actions, independently of backends, retries, resuming and storage. */
export interface Agent {
  readonly name: string;
  /** Every setting that affects behaviour, including prompts. Stored in the manifest. */
  readonly settings: Record<string, unknown>;
  /** The agent does not use the run's model, so its cost is unknown. */
  readonly unmetered?: boolean;
  /** The agent needs the MCP tools and skills in `task.toolset`, so the servers must be available before it starts. */
  readonly usesToolset?: boolean;
  /** Like `settings`, but a part of the run's only if its tasks have a `toolset`. */
  readonly toolsetSettings?: Record<string, unknown>;
  /** If set, it runs in place of `act`. */
  readonly program?: AgentProgram;
  /** Resolves when the agent can start an instance. The agent timeout starts afterwards. */
  ready?(signal: AbortSignal): Promise<void>;
  /**
   * Yields the actions for one instance and receives the feedback for each. Ends with a `finish` action, or returns a
   * stop reason. An exception is an infrastructure error, never a score.
   */
  act(context: AgentContext): AsyncGenerator<Action, StopReason | undefined, Feedback>;
}

import type { Agent, AgentContext, Feedback } from "../../orchestrator/environment/agent.ts";
import { isJsonObject } from "../../orchestrator/input/schema.ts";
import { ContextOverflowError, InputError } from "../../orchestrator/platform/errors.ts";
import { type ActionInput, parseAction } from "../../orchestrator/trajectory/events.ts";

/** A user-defined agent. */
export interface AgentDefinition {
  /** JSON settings that affect its behaviour. A run resumes only if they are unchanged. */
  settings?: Record<string, unknown>;
  /** Requires `--model`. If false, the agent receives a model only when one is specified. */
  needsModel?: boolean;
  /**
   * Yields actions for one instance and receives each action's feedback. It is called concurrently for several
   * instances. When it returns, the instance is scored. An exception is recorded as an error, not a score, and is
   * retried on resume.
   */
  act(context: AgentContext): AsyncGenerator<ActionInput, unknown, Feedback>;
}

/** Returns `definition` unchanged, for type inference. */
export function defineAgent(definition: AgentDefinition): AgentDefinition {
  return definition;
}

/** Throws `InputError` unless `value` has an `act` function. */
export function assertAgentDefinition(value: unknown, location: string): asserts value is AgentDefinition {
  if (isJsonObject(value) && typeof value.act === "function") return;
  throw new InputError(
    `${location} is not an agent. Write: export default defineAgent({ async *act({ task }) { ... } })`,
  );
}

/** Appends the top stack frame to a `TypeError` or `ReferenceError`, because a record stores only the message. */
function addErrorLocation(error: unknown): unknown {
  if (!(error instanceof TypeError || error instanceof ReferenceError)) return error;
  return new Error(`${error.message}, ${/^ +(at .*)/m.exec(error.stack ?? "")?.[1]}`, { cause: error });
}

/** Wraps a user-defined agent and validates each of its actions. `hash` is the hash of its source code. */
export function createCustomAgent(name: string, definition: AgentDefinition, hash: string, hasModel: boolean): Agent {
  return {
    name,
    settings: { ...definition.settings, code_hash: hash },
    usesToolset: true,
    unmetered: !hasModel,
    async *act(context) {
      const actions = definition.act(context);
      if (typeof actions?.next !== "function") {
        Promise.resolve(actions).catch(() => {});
        throw new Error(`${name}: act must be a generator. Write it as async *act.`);
      }
      try {
        let step = await actions.next();
        while (!step.done) step = await actions.next(yield parseAction(step.value));
        return step.value === "context_overflow" ? step.value : undefined;
      } catch (error) {
        // The model's own output filled its context window. Treating that as an error would remove the instance from
        // the denominator.
        if (error instanceof ContextOverflowError) return "context_overflow";
        throw addErrorLocation(error);
      } finally {
        await actions.return(undefined);
      }
    },
  };
}

import type { ProgramSession } from "../../orchestrator/environment/program-session.ts";
import { isJsonObject } from "../../orchestrator/input/schema.ts";
import type { ModelReply, ToolCall } from "../../orchestrator/model/model.ts";
import type { ToolResult } from "../../orchestrator/model/proxy/request-body.ts";
import { parseJsonOrText } from "../../orchestrator/model/proxy/upstream.ts";
import type { Action } from "../../orchestrator/trajectory/events.ts";

const SHELL_TOOL_PATTERN = /^(bash|shell|shell_command|exec_command|run_shell_command|execute_bash)$/i;

function createToolAction({ id, name, arguments: rawArguments }: ToolCall, thought: string): Action {
  const tool_call_metadata = { function_name: name, tool_call_id: id, arguments: rawArguments };
  const input = parseJsonOrText(rawArguments);
  const command = isJsonObject(input) && SHELL_TOOL_PATTERN.test(name) ? (input.command ?? input.cmd) : undefined;
  if (typeof command === "string") return { action: "run", args: { command, thought }, tool_call_metadata };
  const args = { name, arguments: isJsonObject(input) ? input : { input: rawArguments }, thought };
  return { action: "call_tool", args, tool_call_metadata };
}

function getReasoningField({ reasoning }: ModelReply): Pick<Action, "reasoning_content"> {
  return reasoning ? { reasoning_content: reasoning } : {};
}

/** Builds a history from an agent's traffic: each tool call is an action, and its result in a later request the observation. */
export class StepRecorder {
  /** The number of actions in all replies so far. */
  stepCount = 0;
  readonly #session: Pick<ProgramSession, "recordAction" | "recordObservation">;
  /** The later calls of a reply. Each is recorded after the result of the one before it, as in any other history. */
  #queuedActions: Action[] = [];
  /** The recorded calls that have no result yet, by their call id. */
  readonly #openCalls = new Map<string, { actionId: number; action: Action }>();
  /** A reply without calls. It is the final answer if no other follows. */
  #textReply?: ModelReply;

  constructor(session: Pick<ProgramSession, "recordAction" | "recordObservation">) {
    this.#session = session;
  }

  /** An auxiliary reply, such as a title, does not replace a reply that may be the final answer. */
  recordReply(reply: ModelReply, isAuxiliary = false): void {
    this.stepCount += Math.max(1, reply.toolCalls.length);
    if (isAuxiliary && this.#textReply) {
      this.#recordText(reply, false);
      return;
    }
    this.flushSteps();
    const [firstCall, ...otherCalls] = reply.toolCalls;
    if (!firstCall) {
      this.#textReply = reply;
      return;
    }
    this.#recordCall({ ...createToolAction(firstCall, reply.text), ...getReasoningField(reply) });
    this.#queuedActions = otherCalls.map((call) => createToolAction(call, ""));
  }

  /** `results` may repeat earlier ones. If a server repeats a call id, its last result is the new one. */
  recordResults(results: ToolResult[]): void {
    const textsByCallId = new Map(results.map(({ callId, text }) => [callId, text]));
    // The iteration also visits the calls that it adds.
    for (const [callId, { actionId, action }] of this.#openCalls) {
      const content = textsByCallId.get(callId);
      if (content === undefined) continue;
      this.#openCalls.delete(callId);
      const extras = action.action === "run" ? { command: action.args.command } : {};
      this.#session.recordObservation(actionId, {
        observation: action.action === "run" ? "run" : "tool",
        content,
        extras,
      });
      const nextAction = this.#queuedActions.shift();
      if (nextAction) this.#recordCall(nextAction);
    }
  }

  /** Records what is held back. With `hasFinished`, a last reply without calls becomes the `finish` action. */
  flushSteps(hasFinished = false): void {
    for (const action of this.#queuedActions.splice(0)) this.#recordCall(action);
    if (this.#textReply) this.#recordText(this.#textReply, hasFinished);
    this.#textReply = undefined;
  }

  #recordText(reply: ModelReply, isFinal: boolean): void {
    const { text, truncated } = reply;
    const action: Action =
      isFinal && !truncated
        ? { action: "finish", args: { final_thought: text, outputs: {}, thought: "" } }
        : { action: "message", args: { content: text, wait_for_response: false, ...(truncated && { truncated }) } };
    this.#session.recordAction({ ...action, ...getReasoningField(reply) });
  }

  #recordCall(action: Action): void {
    const actionId = this.#session.recordAction(action);
    this.#openCalls.set(action.tool_call_metadata?.tool_call_id ?? "", { actionId, action });
  }
}

import type { Agent, AgentContext, Feedback } from "../../orchestrator/environment/agent.ts";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import type { ModelReply, ToolCall } from "../../orchestrator/model/model.ts";
import {
  ContextOverflowError,
  InputError,
  SuspectedOverflowError,
  ToolsUnsupportedError,
} from "../../orchestrator/platform/errors.ts";
import type { Action } from "../../orchestrator/trajectory/events.ts";
import type { StopReason } from "../../orchestrator/trajectory/record.ts";
import { type CodeActTurn, ConversationHistory, MAX_OBSERVATION_BYTES } from "./conversation.ts";
import { type CodeActPrompts, readPrompts } from "./prompts.ts";
import { parseTextReply, STOP_SEQUENCES, stripReasoning } from "./text-protocol.ts";
import {
  createInvalidAction,
  describeTools,
  normalizeToolName,
  parseToolCall,
  rejectTruncatedReply,
  type ToolTable,
} from "./tools.ts";
import { createToolset, readToolsetPrompts, type ToolsetPrompts } from "./toolset.ts";

interface ParsedStep {
  action: Action;
  call?: ToolCall;
}

/**
 * Parses a reply into steps. Without a native tool call, it parses text tags, which some models emit even when offered
 * tools.
 */
function parseReply(
  reply: ModelReply,
  prompts: CodeActPrompts,
  toolTable: ToolTable,
): { message: CodeActTurn["reply"]; steps: ParsedStep[] } {
  const { toolCalls, echo, blocks, unreadableCall: problem } = reply;
  if (problem !== undefined) {
    const action = createInvalidAction(renderTemplate(prompts.faults.unreadable_call, { problem }), "");
    return { message: { role: "assistant", content: "" }, steps: [{ action }] };
  }
  if (toolCalls.length === 0) {
    const { action, text } = parseTextReply(reply, prompts, toolTable);
    return { message: { role: "assistant", content: text, echo, blocks }, steps: [{ action }] };
  }
  // The model imitates its earlier calls, so the conversation has the normalized names.
  const normalizedCalls = toolCalls.map((call) => ({ ...call, name: normalizeToolName(call.name, toolTable) }));
  const steps = toolCalls.map((call, index) => {
    const thought = index === 0 ? reply.text.trim() : "";
    const action = parseToolCall(call.name, call.arguments, thought, prompts, toolTable);
    const isTruncated = action.action === "null" && reply.truncated && index === toolCalls.length - 1;
    const tool_call_metadata = { function_name: call.name, tool_call_id: call.id, arguments: call.arguments };
    return {
      call: normalizedCalls[index],
      action: { ...(isTruncated ? rejectTruncatedReply(thought, prompts) : action), tool_call_metadata },
    };
  });
  return { message: { role: "assistant", content: reply.text, toolCalls: normalizedCalls, echo, blocks }, steps };
}

async function* generateActions(
  { task, model, maxIterations, signal }: AgentContext,
  prompts: CodeActPrompts,
  toolsetPrompts: ToolsetPrompts,
): AsyncGenerator<Action, StopReason, Feedback> {
  if (!model) throw new InputError("The CodeAct agent needs a model.");
  const toolset = createToolset(toolsetPrompts, task.toolset);
  const tools = [...describeTools(prompts, model.settings), ...toolset.addedTools];
  const conversation = new ConversationHistory(task.instruction, prompts, toolset);
  let useNativeTools = model.nativeTools;
  let stop: string[] | undefined = STOP_SEQUENCES;
  for (let turnsLeft = maxIterations; ;) {
    let reply: ModelReply;
    try {
      const messages = conversation.buildMessages(useNativeTools, turnsLeft);
      reply = await model.generate(useNativeTools ? { messages, tools } : { messages, stop }, signal);
    } catch (error) {
      if (error instanceof ToolsUnsupportedError && useNativeTools) useNativeTools = false;
      else if (error instanceof SuspectedOverflowError && conversation.reduceContext()) continue;
      else if (!(error instanceof ContextOverflowError)) throw error;
      else if (!conversation.reduceContext()) return "context_overflow";
      continue;
    }
    if (!useNativeTools && stop) {
      // Servers also apply stop sequences to reasoning, so an action drafted there would end the reply prematurely.
      const answer = stripReasoning(reply.text);
      const stoppedInReasoning = answer.trim() === "" && !reply.truncated && reply.toolCalls.length === 0;
      if (stoppedInReasoning || answer !== reply.text) stop = undefined;
      if (stoppedInReasoning) continue;
    }
    const { message, steps } = parseReply(reply, prompts, toolset.toolTable);
    const turn: CodeActTurn = { turnsLeft, reply: message, results: [] };
    conversation.turns.push(turn);
    let reasoningFields = reply.reasoning ? { reasoning_content: reply.reasoning } : {};
    const firstInvalid = steps.find(({ action }) => action.action === "null")?.action;
    for (const { action, call } of steps) {
      // All invalid calls of a reply count as one step. Otherwise the invalid-action limit could stop the model before
      // it sees the errors.
      if (action.action === "null" && action !== firstInvalid) {
        turn.results.push({ call, feedback: { observation: "error", content: action.args.fault, extras: {} } });
        continue;
      }
      turn.results.push({ call, feedback: yield { ...action, ...reasoningFields } });
      reasoningFields = {};
      turnsLeft--;
    }
  }
}

/**
 * Creates the CodeAct agent, which uses a shell, a Python interpreter and a file editor through native tool calls or
 * text tags.
 */
export async function codeActAgent(): Promise<Agent> {
  const prompts = await readPrompts();
  const toolsetPrompts = await readToolsetPrompts();
  return {
    name: "codeact",
    settings: { prompts, max_observation_bytes: MAX_OBSERVATION_BYTES },
    usesToolset: true,
    toolsetSettings: toolsetPrompts,
    act: (context) => generateActions(context, prompts, toolsetPrompts),
  };
}

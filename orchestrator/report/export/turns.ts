import { isAgentStep, NO_OBSERVATION } from "../../trajectory/event-pairs.ts";
import type { SavedAction, SavedObservation, SavedPair, SavedRecord } from "../../trajectory/open-run.ts";
import { type JsonObject, toArray, toJsonObject, toNonEmptyString } from "../../trajectory/saved-run.ts";
import type { ExportContext } from "./export-format.ts";

export interface TurnToolCall {
  id: string;
  name: string;
  /** The raw text from the model, which may be invalid JSON. */
  arguments: string;
  /** False for an action that was written as text, or that no model produced. */
  native: boolean;
  /** The reply's text already contains the action. */
  isInText: boolean;
  result?: SavedObservation;
}

/** One message, one harness event, or one model reply with all its tool calls. */
export interface ExportTurn {
  source: "system" | "user" | "agent";
  /** The first of its actions. */
  action: SavedAction;
  text: string;
  reasoning?: string;
  /** The reply's tokens and cost, as in a chat completion. */
  usage: JsonObject;
  calls: TurnToolCall[];
  /** Observations that belong to no call. */
  results: SavedObservation[];
}

export function isRealObservation(observation: SavedObservation): boolean {
  return observation.observation !== NO_OBSERVATION.observation || observation.content !== "";
}

/** Returns the equivalent tool name and arguments for an action that was not a tool call. */
function mapActionToTool({ action, args: { thought, ...args } }: SavedAction): [name: string, args: JsonObject] {
  if (action === "run") return ["execute_bash", { command: args.command, timeout: args.timeout }];
  if (action === "run_ipython") return ["execute_ipython_cell", { code: args.code }];
  if (action === "read") return ["str_replace_editor", { command: "view", ...args }];
  if (action === "edit") return ["str_replace_editor", args];
  if (action === "finish") return ["finish", { message: args.final_thought ?? "" }];
  return [action, action === "think" ? { thought } : args];
}

function getModelResponse(action: SavedAction): JsonObject {
  return toJsonObject((action.tool_call_metadata ?? action).model_response);
}

function getResponseMessage(action: SavedAction): JsonObject {
  return toJsonObject(toJsonObject(toArray(getModelResponse(action).choices)[0]).message);
}

function extractToolCall([action, observation]: SavedPair, pairIndex: number): TurnToolCall | undefined {
  const callMetadata = action.tool_call_metadata;
  if (!callMetadata && (action.action === "message" || action.action === "null")) return undefined;
  const [name, args] = mapActionToTool(action);
  const id = toNonEmptyString(callMetadata?.tool_call_id) ?? `action_${pairIndex}`;
  const responseCall = toArray(getResponseMessage(action).tool_calls).find((call) => toJsonObject(call).id === id);
  const rawArguments = callMetadata?.arguments ?? toJsonObject(toJsonObject(responseCall).function).arguments ?? args;
  return {
    id,
    name: typeof callMetadata?.function_name === "string" ? callMetadata.function_name : name,
    arguments: typeof rawArguments === "string" ? rawArguments : JSON.stringify(rawArguments),
    native: callMetadata !== undefined && callMetadata.tool_call_id !== "",
    isInText: callMetadata?.is_in_message === true,
    result: isRealObservation(observation) ? observation : undefined,
  };
}

function getTurnText(action: SavedAction): string {
  const { action: kind, args, tool_call_metadata: callMetadata } = action;
  if (callMetadata && getModelResponse(action).choices)
    return toNonEmptyString(getResponseMessage(action).content) ?? "";
  if (kind === "message" || kind === "system") return toNonEmptyString(args.content) ?? "";
  if (kind === "think") return "";
  return toNonEmptyString(isAgentStep(action) ? args.thought : action.source && action.message) ?? "";
}

function createTurn(action: SavedAction): ExportTurn {
  const isMessage = action.action === "message";
  const byUser = (action.source ?? (isMessage && "user")) === "user" && isAgentStep({ ...action, source: "agent" });
  const reasoning =
    action.reasoning_content ?? getResponseMessage(action).reasoning_content ?? (isMessage && action.args.thought);
  return {
    source: isAgentStep(action) ? "agent" : byUser ? "user" : "system",
    action,
    text: getTurnText(action),
    reasoning: toNonEmptyString(reasoning) ?? undefined,
    usage: toJsonObject(getModelResponse(action).usage),
    calls: [],
    results: [],
  };
}

/**
 * Whether `action` is a further tool call of the turn's reply. Ids alone are insufficient: some servers give every
 * reply the same id.
 */
function isSameReply({ action: firstAction, calls }: ExportTurn, action: SavedAction): boolean {
  if (!firstAction.tool_call_metadata || !action.tool_call_metadata) return false;
  if (action.step_id !== undefined) return action.step_id === firstAction.step_id;
  const total = Number(firstAction.tool_call_metadata.total_calls_in_response);
  return calls.length < total && getModelResponse(action).id === getModelResponse(firstAction).id;
}

/** Groups a history of any tool into turns. Every action belongs to one turn. */
export function groupIntoTurns(history: SavedPair[]): ExportTurn[] {
  const turns: ExportTurn[] = [];
  for (const [pairIndex, pair] of history.entries()) {
    const [action, observation] = pair;
    const last = turns.at(-1);
    const isPlaceholderAction = action.action === "null" && !action.source;
    if (isPlaceholderAction && !isRealObservation(observation)) continue;
    // In ATIF a step may have more results than calls.
    const extendsLastTurn =
      last && (isSameReply(last, action) || (isPlaceholderAction && last.action.step_id !== undefined));
    const turn = extendsLastTurn ? last : createTurn(action);
    if (!extendsLastTurn) turns.push(turn);
    const call = turn.source === "agent" ? extractToolCall(pair, pairIndex) : undefined;
    if (call) turn.calls.push(call);
    else if (isRealObservation(observation)) turn.results.push(observation);
  }
  return turns;
}

/** Returns the model's system prompt and tools, if they are known and not part of a turn. */
export function resolvePromptAndTools(
  record: SavedRecord,
  turns: ExportTurn[],
  { run, promptContext }: ExportContext,
): { system?: string; tools?: unknown[] } {
  const native = turns.some(({ calls }) => calls.some((call) => call.native));
  const toolset = turns[0]?.action.toolset;
  const prompt = (toolset ? promptContext?.applyToolset?.(toJsonObject(toolset)) : undefined) ?? promptContext;
  if (prompt) return { system: prompt.getSystemPrompt(native), tools: native ? prompt.tools : undefined };
  const agent = toJsonObject(record.agent);
  const tools = toArray(
    agent.tool_definitions ?? turns.find(({ action }) => action.action === "system")?.action.args.tools,
  );
  // A base model receives only the task, without a system prompt.
  const usedChatModel = record.usage.agent && !turns.some(({ action }) => action.args.continues);
  const benchmarkPrompt = usedChatModel
    ? toJsonObject(toJsonObject(run.manifest?.settings.benchmark).prompts).system
    : undefined;
  return {
    system: toNonEmptyString(toJsonObject(agent.extra).system_prompt ?? benchmarkPrompt) ?? undefined,
    tools: tools.length > 0 ? tools : undefined,
  };
}

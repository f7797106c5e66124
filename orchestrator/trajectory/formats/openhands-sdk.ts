import { isJsonObject } from "../../input/schema.ts";
import { type JsonObject, toArray, toDisplayText, toJsonObject, toNonEmptyString } from "../saved-run.ts";
import { mapCallToAction } from "./atif.ts";
import { joinTextParts } from "./text-parts.ts";

/** Events that the model neither writes nor sees. */
const BOOKKEEPING_KINDS = new Set([
  "ConfirmationDecisionEvent",
  "ConversationStateUpdateEvent",
  "HookExecutionEvent",
  "InterruptEvent",
  "LLMCompletionLogEvent",
  "PauseEvent",
  "SecurityAnalysisEvent",
  "StreamingDeltaEvent",
  "TokenEvent",
  "UserInputAnswerEvent",
]);
const INTERNAL_ACTIONS = new Map([
  ["Condensation", "condensation"],
  ["CondensationSummaryEvent", "condensation"],
  ["CondensationRequest", "condensation_request"],
  ...[...BOOKKEEPING_KINDS].map((kind) => [kind, "change_agent_state"] as const),
]);
const OBSERVATION_KINDS = new Set(["ObservationEvent", "AgentErrorEvent", "UserRejectObservation"]);

/** Whether `value` is an event of the OpenHands SDK. Earlier versions name the action or observation in a string. */
export function isSdkEvent(value: unknown): value is JsonObject {
  return (
    isJsonObject(value) &&
    typeof value.kind === "string" &&
    "source" in value &&
    typeof value.action !== "string" &&
    typeof value.observation !== "string"
  );
}

function extractReasoning({ reasoning_content, thinking_blocks, responses_reasoning_item }: JsonObject): JsonObject {
  const reasoning =
    toNonEmptyString(reasoning_content) ??
    toNonEmptyString(joinTextParts(toArray(thinking_blocks))) ??
    toNonEmptyString(toArray(toJsonObject(responses_reasoning_item).summary).join("\n"));
  return reasoning ? { reasoning_content: reasoning } : {};
}

/** `action` is `null` for a call that failed validation. */
function convertActionEvent(event: JsonObject): JsonObject {
  const { kind, ...args } = toJsonObject(event.action);
  const call = toJsonObject(event.tool_call);
  const metadata = { function_name: toDisplayText(event.tool_name), tool_call_id: toDisplayText(event.tool_call_id) };
  const mapped = event.action ? mapCallToAction({ ...metadata, arguments: args }) : { action: "null", args: {} };
  return {
    message: metadata.function_name,
    action: mapped.action,
    args: { thought: joinTextParts(event.thought), ...mapped.args },
    tool_call_metadata: {
      ...metadata,
      arguments: toDisplayText(call.arguments ?? toJsonObject(call.function).arguments ?? args),
    },
    ...extractReasoning(event),
  };
}

function convertObservationEvent(event: JsonObject, action: JsonObject | undefined): JsonObject {
  const { kind, content, output, ...extras } = toJsonObject(event.observation);
  const isRejected = event.kind !== "ObservationEvent";
  // Early versions of the SDK have `output` and `error` in place of `content` and `is_error`.
  const text = toNonEmptyString(extras.error) ?? content ?? output ?? extras.message;
  return {
    observation: isRejected ? "error" : (action?.action ?? event.tool_name ?? "result"),
    content: [isRejected ? (event.error ?? event.rejection_reason) : text, event.extended_content]
      .map(joinTextParts)
      .filter(Boolean)
      .join("\n"),
    extras: { ...extras, ...(Boolean(extras.error) && { is_error: true }) },
    cause: action?.id,
  };
}

/** An event of an unknown kind keeps its keys as the arguments of the action `unknown`. */
function convertOtherEvent({ id, timestamp, source, ...event }: JsonObject): JsonObject {
  if (event.kind === "MessageEvent") {
    const message = toJsonObject(event.llm_message);
    const content =
      joinTextParts([...toArray(message.content), ...toArray(event.extended_content)]) ||
      joinTextParts(message.content);
    return { message: content, action: "message", args: { content }, ...extractReasoning(message) };
  }
  if (event.kind === "SystemPromptEvent") {
    const content = [event.system_prompt, event.dynamic_context].map(joinTextParts).filter(Boolean).join("\n\n");
    // Later versions save each tool's class in place of its function schema.
    const tools = toArray(event.tools).filter((tool) => toJsonObject(tool).function);
    return { message: content, action: "system", args: { content, tools } };
  }
  if (event.kind === "ConversationErrorEvent")
    return { observation: "error", content: `${event.code}: ${event.detail}`, extras: {} };
  return {
    message: event.summary ?? event.kind,
    action: INTERNAL_ACTIONS.get(String(event.kind)) ?? "unknown",
    args: event,
  };
}

/** Converts the SDK's events in `history` to the earlier format. The calls of one reply share a `step_id`. */
export function convertSdkEvents(history: unknown[]): unknown[] {
  const actionsByCallId = new Map<unknown, JsonObject>();
  let stepId = 0;
  return history.map((event, id) => {
    if (!isSdkEvent(event)) return event;
    const envelope = { id, timestamp: event.timestamp, source: event.source };
    if (OBSERVATION_KINDS.has(String(event.kind)))
      return { ...envelope, ...convertObservationEvent(event, actionsByCallId.get(event.tool_call_id)) };
    if (event.kind !== "ActionEvent") return { ...envelope, ...convertOtherEvent(event) };
    const previous = toJsonObject(history[id - 1]);
    if (previous.kind !== "ActionEvent" || previous.llm_response_id !== event.llm_response_id) stepId++;
    const action = { ...envelope, step_id: stepId, ...convertActionEvent(event) };
    actionsByCallId.set(event.tool_call_id, action);
    return action;
  });
}

/** Returns the error that ended the conversation, if its last event other than bookkeeping is one. */
export function findConversationError(history: unknown[]): string | undefined {
  const last = history.filter(isSdkEvent).findLast(({ kind }) => !BOOKKEEPING_KINDS.has(String(kind)));
  return last?.kind === "ConversationErrorEvent" ? `${last.code}: ${last.detail}` : undefined;
}

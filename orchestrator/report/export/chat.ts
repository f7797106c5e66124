import type { SavedObservation, SavedRecord } from "../../trajectory/open-run.ts";
import { getObservationExitCode, type JsonObject, toJsonObject } from "../../trajectory/saved-run.ts";
import type { ExportContext, ExportFormat, PromptContext } from "./export-format.ts";
import { type ExportTurn, groupIntoTurns, resolvePromptAndTools, type TurnToolCall } from "./turns.ts";

const MEDIA_PLACEHOLDER_PATTERN = /^\[(input_)?(image|audio)(_url)?: .*\]$/m;
const TEXT_PROTOCOL_TAGS: Record<string, [tag: string, body: string]> = {
  execute_bash: ["execute_bash", "command"],
  execute_ipython_cell: ["execute_ipython", "code"],
  finish: ["finish", "message"],
};

/** Formats an action that was not a native tool call in the tag syntax of the text protocol. */
function formatTextToolCall({ name, arguments: rawArguments }: TurnToolCall): string {
  const args = toJsonObject(JSON.parse(rawArguments));
  const [tag, body = ""] = (Object.hasOwn(TEXT_PROTOCOL_TAGS, name) && TEXT_PROTOCOL_TAGS[name]) || [];
  if (tag === "finish") return `<finish>${args[body]}</finish>`;
  if (tag && args.timeout === undefined) return `<${tag}>\n${args[body]}\n</${tag}>`;
  const parameters = Object.entries(args).map(
    ([key, value]) => `<parameter=${key}>${typeof value === "string" ? value : JSON.stringify(value)}</parameter>\n`,
  );
  return `<function=${name}>\n${parameters.join("")}</function>`;
}

function formatPlainObservation(observation: SavedObservation, native: boolean): string {
  if (typeof observation.extras.model_content === "string") return observation.extras.model_content;
  const exitCode = getObservationExitCode(observation);
  return `${native ? "" : "OBSERVATION:\n"}${observation.content}${exitCode !== null ? `\n[exit code ${exitCode}]` : ""}`;
}

function convertTurnToMessages(
  { source, action, text, reasoning, calls, results }: ExportTurn,
  formatObservation: PromptContext["formatObservation"],
): JsonObject[] {
  if (source === "system") return action.action === "system" ? [{ role: "system", content: text }] : [];
  const createObservationMessage = (result: SavedObservation): JsonObject => ({
    role: "user",
    content: formatObservation(result, false),
  });
  if (source === "user") return [{ role: "user", content: text }, ...results.map(createObservationMessage)];
  const nativeCalls = calls.filter(({ native }) => native);
  const textCalls = calls.filter(({ native }) => !native);
  const tool_calls = nativeCalls.map((call) => ({
    id: call.id,
    type: "function",
    function: { name: call.name, arguments: call.arguments },
  }));
  const content = [text, ...textCalls.filter(({ isInText }) => !isInText).map(formatTextToolCall)]
    .filter(Boolean)
    .join("\n");
  return [
    { role: "assistant", content, reasoning_content: reasoning, ...(nativeCalls.length > 0 ? { tool_calls } : {}) },
    // Training libraries reject a tool call without a tool message.
    ...nativeCalls.map(({ id, result }) => ({
      role: "tool",
      tool_call_id: id,
      content: result ? formatObservation(result, true) : "",
    })),
    ...[...textCalls.flatMap(({ result }) => result ?? []), ...results].map(createObservationMessage),
  ];
}

function convertRecordToConversation(record: SavedRecord, context: ExportContext): JsonObject {
  const turns = groupIntoTurns(record.history);
  const { system, tools } = resolvePromptAndTools(record, turns, context);
  const messages = turns.flatMap((turn) =>
    convertTurnToMessages(turn, context.promptContext?.formatObservation ?? formatPlainObservation),
  );
  // Messages after the last assistant message carry no training signal, and training libraries reject them.
  const end = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  return { messages: [...(system ? [{ role: "system", content: system }] : []), ...messages.slice(0, end)], tools };
}

/** A change of state is no part of a conversation. Any other event of the harness changed what the model saw, or may have. */
function listUnrepresentedSteps({ history }: SavedRecord): string[] {
  return groupIntoTurns(history).flatMap(({ source, action, text, calls, results }) => {
    if (source === "system" && !["system", "change_agent_state"].includes(action.action))
      return `of the kind ${action.action === "null" ? results[0]?.observation : (action.args.kind ?? action.action)}`;
    const observations = [...calls.flatMap(({ result }) => result ?? []), ...results];
    const hasMedia = observations.some(
      ({ content, extras }) => extras.image || MEDIA_PLACEHOLDER_PATTERN.test(content),
    );
    return hasMedia || MEDIA_PLACEHOLDER_PATTERN.test(text) ? "with an image or audio" : [];
  });
}

/** OpenAI's fine-tuning format, which TRL and Axolotl also read. */
export const chat: ExportFormat = {
  file: "chat.jsonl",
  usesReplies: true,
  getOmissionReason: ({ status, steps }) =>
    status === "error" ? "ended in an infrastructure error" : steps ? undefined : "without a reply",
  listUnrepresentedSteps,
  convertRecord: convertRecordToConversation,
};

import { dropReasoning } from "../../orchestrator/grading/reply.ts";
import { createQuotationCheck } from "../../orchestrator/model/reasoning.ts";
import type { Action } from "../../orchestrator/trajectory/events.ts";
import type { CodeActPrompts } from "./prompts.ts";
import { parseParameters } from "./text-parameters.ts";
import {
  createFinishAction,
  createInvalidAction,
  normalizeToolName,
  parseToolCall,
  rejectArguments,
  rejectTruncatedReply,
  type ToolTable,
} from "./tools.ts";

/** Generation stops at these sequences, so that the model cannot fabricate an action's result. */
export const STOP_SEQUENCES = ["</execute_bash>", "</execute_ipython>", "</function>"];

/**
 * Matches a block ended by its closing tag or the end of the text. If the opening tag repeats, the last one starts the
 * block.
 */
function createBlockPattern(tag: string, openingPattern = `<${tag}>`): [tag: string, pattern: RegExp] {
  return [tag, new RegExp(`${openingPattern}(?<body>(?:(?!<${tag}[>=]).)*?)(?<closing></${tag}>|$)`, "s")];
}

/**
 * In priority order. `</finish>` is not a stop sequence, so an unclosed <finish> matches last, and never mid-sentence.
 */
const BLOCK_PATTERNS: [tag: string, pattern: RegExp][] = [
  ["finish", /<finish>(?<body>(?:(?!<finish>).)*?)(?<closing><\/finish>)/s],
  createBlockPattern("execute_bash"),
  createBlockPattern("execute_ipython"),
  createBlockPattern("execute_browse"),
  createBlockPattern("function", "<function=(?<name>(?:<\\|\\w+\\|>|[^<>])*)>"),
  createBlockPattern("finish", "(?:(?<=^|\\n) *<finish>|<finish>(?=\\w|\\s*$|\\n))"),
];

const ACTION_TAG = /<(?<slash>\/?)(?:execute_(?:bash|ipython|browse)|finish|function(?:=[^>]{0,200})?)>/g;
const FUNCTION_WITH_PARAMETERS = /<function=[^\n]{0,200}?>\s*<parameter/;

/**
 * Returns a predicate for whether an offset of `text` is in the body of an action: after an opening tag that a sentence
 * does not merely mention, and before a closing tag or the end of `text`. Offsets must be ascending.
 */
function createActionBodyCheck(text: string): (offset: number) => boolean {
  const tags = [...text.matchAll(ACTION_TAG)];
  let nextIndex = 0;
  return (offset) => {
    while ((tags[nextIndex]?.index ?? offset) < offset) nextIndex++;
    const previousTag = tags[nextIndex - 1];
    const nextTag = tags[nextIndex];
    if (!previousTag || previousTag.groups?.slash) return false;
    if (nextTag) return nextTag.groups?.slash === "/";
    const characterBefore = text.charAt(previousTag.index - 1);
    const characterAfter = text.charAt(previousTag.index + previousTag[0].length);
    return !(/[ `]/.test(characterBefore) && /[ `.,]/.test(characterAfter));
  };
}

/** The reply without its reasoning, whose drafts are not actions. A reasoning marker inside an action is text. */
export function stripReasoning(text: string): string {
  return dropReasoning(text, createActionBodyCheck(text)).answer;
}

/** Whether the tag at `offset` is data of another action: a parameter of a function, or a string in a command or cell. */
function isNestedTag(text: string, offset: number): boolean {
  const precedingText = text.slice(0, offset);
  if (FUNCTION_WITH_PARAMETERS.test(precedingText)) return true;
  const openingPattern = /<execute_(?:bash|ipython)>/.exec(precedingText);
  return (
    openingPattern !== null && createQuotationCheck(text.slice(openingPattern.index))(offset - openingPattern.index)
  );
}

/** Without stop sequences, the text after the first action is a fabricated result. */
function truncateAfterFirstStop(text: string): string {
  const endOffsets = STOP_SEQUENCES.filter((stop) => text.includes(stop)).map(
    (stop) => text.indexOf(stop) + stop.length,
  );
  return text.slice(0, Math.min(text.length, ...endOffsets));
}

function parseBlockAction(
  tag: string,
  name: string,
  body: string,
  thought: string,
  prompts: CodeActPrompts,
  toolTable?: ToolTable,
): Action {
  const code = body.trim();
  if (tag === "finish") return createFinishAction(code, thought);
  if (tag === "execute_bash")
    return code === "exit" ? createFinishAction("", thought) : { action: "run", args: { command: code, thought } };
  if (tag === "execute_ipython") return { action: "run_ipython", args: { code, thought } };
  if (tag === "execute_browse") return createInvalidAction(prompts.faults.browse, thought);
  const parsed = parseParameters(body);
  if ("problem" in parsed) return rejectArguments(name, parsed.problem, thought, prompts.faults);
  const action = parseToolCall(name, parsed.parameters, thought, prompts, toolTable);
  if (normalizeToolName(name, toolTable) === name && action.action !== "call_tool_mcp") return action;
  // The record keeps the raw name. A text call has no id.
  const tool_call_metadata = { function_name: name, tool_call_id: "", arguments: JSON.stringify(parsed.parameters) };
  return { ...action, tool_call_metadata };
}

/**
 * Returns the reply's single action, and its text for the history with the closing tag that a stop sequence removed.
 */
export function parseTextReply(
  reply: { text: string; truncated: boolean },
  prompts: CodeActPrompts,
  toolTable?: ToolTable,
): { action: Action; text: string } {
  const text = truncateAfterFirstStop(stripReasoning(reply.text));
  for (const [tag, pattern] of BLOCK_PATTERNS) {
    const match = pattern.exec(text);
    if (!match || isNestedTag(text, match.index)) continue;
    const { name = "", body = "", closing } = match.groups ?? {};
    if (!closing && reply.truncated) break;
    const action = parseBlockAction(tag, name, body, text.replace(pattern, "").trim(), prompts, toolTable);
    return { action, text: closing ? text : `${text}</${tag}>` };
  }
  if (reply.truncated) return { action: rejectTruncatedReply(text.trim(), prompts), text };
  return { action: { action: "message", args: { content: text.trim(), wait_for_response: true } }, text };
}

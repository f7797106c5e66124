import { isAgentStep } from "../../trajectory/event-pairs.ts";
import { getObservationExitCode, type SavedPair, type SavedRecord, toDisplayText } from "../../trajectory/saved-run.ts";

/** An action and its result, normalized across tools. */
export interface TrajectoryStep {
  /** Its index in the record's `history`. */
  number: number;
  byAgent: boolean;
  action: string;
  args: Record<string, unknown>;
  thought: string;
  /** The command, code, file or message. */
  text: string;
  result: string;
  exitCode: number | null;
  failed: boolean;
}

/** The arguments of OpenHands' actions that describe the action, in display order. */
const DESCRIPTIVE_ARGUMENTS = [
  "command",
  "path",
  "url",
  "code",
  "file_text",
  "old_str",
  "new_str",
  "content",
  "final_thought",
  "fault",
];

function describeArguments(action: string, args: Record<string, unknown>): string {
  if (action === "terminal" && typeof args.keys === "string") return args.keys;
  if (action === "call_tool_mcp" || action === "call_tool")
    return `${toDisplayText(args.name)} ${toDisplayText(args.arguments)}`;
  const hasKnownArguments = DESCRIPTIVE_ARGUMENTS.some((name) => name in args) || Object.keys(args).length === 0;
  return hasKnownArguments
    ? DESCRIPTIVE_ARGUMENTS.flatMap((name) => toDisplayText(args[name]) || []).join("\n")
    : toDisplayText(args);
}

/** How tools without an exit code begin a rejection: Claude Code's tools, and OpenHands' file editors. */
const REJECTION_PATTERN = /^\s*(<tool_use_error>|\[Your proposed edit has introduced|\[No exact match found)/;
const EDITOR_REJECTION_PATTERN = /^\s*(ERROR|Error):/;

function isRejected(action: string, { observation, content, extras }: SavedPair[1]): boolean {
  if (observation === "error" || extras.is_error === true || extras.tool_result_is_error === true) return true;
  // The lines of a file that was read are numbered, unless it was read without the editor.
  if (action === "read") return content.startsWith("ERROR:\n") || REJECTION_PATTERN.test(content);
  return REJECTION_PATTERN.test(content) || (/edit|write/i.test(action) && EDITOR_REJECTION_PATTERN.test(content));
}

function convertPairToStep([event, observationEvent]: SavedPair, number: number): TrajectoryStep {
  const { observation, content: result } = observationEvent;
  const { thought, ...args } = event.args;
  const exitCode = getObservationExitCode(observationEvent);
  // Python cells and some tools' commands have no exit code, so their output is checked for errors.
  const hasErrorOutput = /^run/.test(observation) && /Traceback \(most|^\w*Error: |^Exit code [1-9]/m.test(result);
  return {
    number,
    byAgent: isAgentStep(event),
    action: event.action,
    args,
    thought: toDisplayText(thought),
    text: describeArguments(event.action, args),
    result,
    exitCode,
    failed: isRejected(event.action, observationEvent) || (exitCode === null ? hasErrorOutput : exitCode !== 0),
  };
}

/** Returns the agent's actions, and the messages and notices that it received. */
export function extractSteps({ history }: Pick<SavedRecord, "history">): TrajectoryStep[] {
  return history
    .map(convertPairToStep)
    .filter(({ byAgent, action, result }) => byAgent || action === "message" || (action === "null" && result));
}

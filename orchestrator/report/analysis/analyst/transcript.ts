import { stripVTControlCharacters } from "node:util";
import { truncateText } from "../../../sandbox/shell/output.ts";
import type { SavedRecord } from "../../../trajectory/saved-run.ts";
import { toDisplayText } from "../../../trajectory/saved-run.ts";
import { getRecordScores } from "../../scores.ts";
import { extractSteps, type TrajectoryStep } from "../steps.ts";

/** The record keys that describe its evaluation. */
const EVALUATION_KEYS = [
  ["stop_reason", "eval_script", "eval_exit_code", "eval_output", "verified_reason"],
  ["program", "failure_reason", "failure", "pred", "target", "witnesses", "test_result"],
].flat();
/** Steps are omitted rather than truncated below this length. */
const MIN_STEP_CHARS = 300;

/** Returns the largest per-text length cap at which the sum of `lengths` fits `budget`. */
function computeLengthCap(lengths: number[], budget: number): number {
  let remaining = budget;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(remaining / (lengths.length - index));
    if (length > share) return Math.max(share, 2);
    remaining -= length;
  }
  return Number.POSITIVE_INFINITY;
}

function cleanTerminalOutput(text: string): string {
  // Keep only the final state of a line that a progress bar redraws.
  return stripVTControlCharacters(text)
    .replace(/\r+\n/g, "\n")
    .split("\n")
    .map((line) => line.slice(line.lastIndexOf("\r") + 1))
    .join("\n")
    .trim();
}

/** Serializes each entry as one JSON line, so that no text in a record can forge the prompt or another step. */
function serializeWithinBudget(entries: Record<string, unknown>[], budget: number): string[] {
  const texts = entries.flatMap((entry) => Object.values(entry).filter((value) => typeof value === "string"));
  const serializeWithCap = (cap: number): string[] =>
    entries.map((entry) =>
      JSON.stringify(entry, (_, value) => (typeof value === "string" ? truncateText(value, cap) || undefined : value)),
    );
  let cap = computeLengthCap(
    texts.map((text) => Buffer.byteLength(text)),
    budget,
  );
  let lines = serializeWithCap(cap);
  // Keys, escapes and truncation markers also count against `budget`.
  for (cap = Math.min(cap, budget); lines.join("\n").length > budget && cap > 40; lines = serializeWithCap(cap))
    cap = Math.floor(cap * 0.8);
  return lines;
}

function createStepEntry({
  number,
  byAgent,
  action,
  thought,
  text,
  result,
  exitCode,
}: TrajectoryStep): Record<string, unknown> {
  return {
    step: number,
    by: byAgent ? "agent" : "user",
    action,
    thought,
    text,
    exit_code: exitCode ?? undefined,
    result: cleanTerminalOutput(result),
  };
}

/**
 * Serializes a record for the analyst in about `maxChars` characters. Long texts are truncated in the middle first.
 * Then middle steps are omitted, because the first steps show the plan and the last show the failure.
 */
export function buildTranscript(record: SavedRecord, maxChars: number): string {
  const task = { task: record.instruction ?? "" };
  const scores = getRecordScores(record);
  const evaluation = {
    scores,
    ...Object.fromEntries(EVALUATION_KEYS.map((key) => [key, cleanTerminalOutput(toDisplayText(record[key]))])),
  };
  const history = extractSteps(record)
    .filter(({ byAgent, text }) => byAgent || text !== task.task)
    .map(createStepEntry);
  const historyChars = Math.min(JSON.stringify(history).length, maxChars * 0.6);
  const [head = "", tail = ""] = serializeWithinBudget([task, evaluation], Math.floor(maxChars - historyChars));
  const historyBudget = Math.max(MIN_STEP_CHARS, maxChars - head.length - tail.length);
  const keptStepCount = Math.floor(historyBudget / MIN_STEP_CHARS);
  const omitted = history.length - keptStepCount;
  if (omitted > 0 && JSON.stringify(history).length > historyBudget)
    history.splice(Math.floor(keptStepCount / 3), omitted, { steps_left_out: omitted });
  return [head, ...serializeWithinBudget(history, historyBudget), tail].join("\n");
}

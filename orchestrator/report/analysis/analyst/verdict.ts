import { dropReasoning } from "../../../grading/reply.ts";
import { truncateToLine } from "../../../trajectory/failures/error-output.ts";
import type { ErrorCategory } from "../labels.ts";

const MAX_REASON_CHARS = 600;

/** The analyst's classification of a failure. */
export interface AnalystVerdict {
  category: ErrorCategory;
  reason: string | null;
  /** An index in the record's `history`. `null` if the analyst cited no step, or one that is not the agent's. */
  step: number | null;
}

/** Returns each value that follows `name:` in JSON, Markdown or plain text. */
function findLabelledValues(text: string, name: string, valuePattern: RegExp): string[] {
  const pattern = new RegExp(`(?<![a-z])${name}["'*\`]{0,3} ?[:=][\\s*]{0,8}${valuePattern.source}`, "gi");
  return [...text.matchAll(pattern)].map((match) => match[1] ?? "");
}

function stripQuotes(text: string): string {
  try {
    return String(JSON.parse(text));
  } catch {
    return text.replace(/^["']|["'],?$/g, "");
  }
}

/**
 * Parses a reply in the requested format, tolerating deviations. Returns `undefined` unless it names exactly one
 * category.
 */
export function parseVerdict(reply: string): AnalystVerdict | undefined {
  const text = dropReasoning(reply).answer.trim();
  // The reason may mention categories that the analyst ruled out, so a labelled category takes precedence.
  const labelledCategories = findLabelledValues(text, "category", /((?:(?!reason).){0,40})/).map((value) =>
    value.replace(/[(.:–—].*/, ""),
  );
  const codes = new Set(
    (labelledCategories.length > 0 ? labelledCategories.join() : text).toUpperCase().match(/\bE[1-5]\b/g),
  );
  if (codes.size !== 1) return undefined;
  const [reason] = findLabelledValues(text, "reason", /("(?:[^"\\]|\\.)*"|.+)/);
  const step =
    findLabelledValues(text, "step", /["']?(?:step )?(\d+)\b/)[0] ??
    (/"step": ?null/.test(text) ? undefined : /\bstep (\d+)\b/i.exec(text)?.[1]);
  const prose = text.startsWith("{") ? "" : text.replace(/^\W*(category\W*)?E[1-5]\W*/i, "");
  return {
    category: [...codes][0] as ErrorCategory,
    reason: truncateToLine(reason === undefined ? prose : stripQuotes(reason), MAX_REASON_CHARS) || null,
    step: step === undefined ? null : Number(step),
  };
}

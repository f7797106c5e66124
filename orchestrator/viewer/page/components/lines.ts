import { replaceControlCharacters } from "../../../report/format/table.ts";

/** Replaces control characters with a visible one, so that none can hide or reorder the surrounding text. */
export function sanitizePlainText(text: string): string {
  return replaceControlCharacters(text.replaceAll("\r\n", "\n"));
}

export interface CollapsedText {
  head: string;
  tail: string;
  /** The number of lines between `head` and `tail`, including partial ones. */
  hidden: number;
}

const CHARS_PER_LINE = 200;
/** Collapsing fewer lines than this saves no space. */
const MIN_HIDDEN_LINES = 4;

/** Returns the head and tail of a long text, or `undefined` if it is short enough to show in full. */
export function collapseText(text: string, headLines: number, tailLines: number): CollapsedText | undefined {
  const lines = text.split("\n");
  const maxLines = headLines + tailLines + MIN_HIDDEN_LINES;
  if (lines.length <= maxLines && text.length <= maxLines * CHARS_PER_LINE) return undefined;
  const head = lines
    .slice(0, headLines)
    .join("\n")
    .slice(0, headLines * CHARS_PER_LINE);
  const rest = text.slice(head.length).replace(/^\n/, "").split("\n");
  const tail = rest
    .slice(-tailLines)
    .join("\n")
    .slice(-tailLines * CHARS_PER_LINE);
  return { head, tail, hidden: Math.max(1, rest.length - tailLines) };
}

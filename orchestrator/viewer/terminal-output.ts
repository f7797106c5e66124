import { replaceControlCharacters } from "../report/format/table.ts";

/** Matches a CSI sequence with its parameters and final byte, a one-line control string, another escape, CR, LF or BS. */
const CONTROL_PATTERN =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are the terminal's control characters
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]P_^k][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\r\n\x08\x07\x0e\x0f]/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the terminal's control characters
const NEEDS_RENDERING_PATTERN = /[\x1b\r\x08\x07\x0e\x0f]/;

/** The lines of a terminal with unlimited width and scrollback. Clearing the screen keeps the scrollback. */
class TerminalBuffer {
  readonly lines = [""];
  #row = 0;
  /** Whether the cursor is at the start of a line that the next text replaces. */
  #isRedrawing = false;

  writeText(text: string): void {
    if (!text) return;
    this.lines[this.#row] = (this.#isRedrawing ? "" : this.lines[this.#row]) + text;
    this.#isRedrawing = false;
  }

  /** `command` is a control character or the final byte of a CSI sequence. Others than those listed are ignored. */
  applyControl(command: string, parameters: string): void {
    const count = Number.parseInt(parameters, 10) || 1;
    if (command === "\n") this.#moveToRow(this.#row + 1);
    else if (command === "A" || command === "F") this.#moveToRow(Math.max(0, this.#row - count));
    else if (command === "B" || command === "E") this.#moveToRow(Math.min(this.lines.length, this.#row + count));
    else if (command === "\r" || (command === "G" && count === 1)) this.#isRedrawing = true;
    else if (command === "\b") this.lines[this.#row] = this.lines[this.#row]?.slice(0, -1) ?? "";
    else if (command === "K" && (this.#isRedrawing || parameters === "2")) this.lines[this.#row] = "";
  }

  #moveToRow(row: number): void {
    this.#row = row;
    this.lines[row] ??= "";
    this.#isRedrawing = true;
  }
}

/** Returns a command's output without escape sequences, and with only the final state of each redrawn line. */
export function sanitizeTerminalOutput(text: string): string {
  if (!NEEDS_RENDERING_PATTERN.test(text)) return replaceControlCharacters(text);
  const buffer = new TerminalBuffer();
  let offset = 0;
  for (const { 0: sequence, 1: parameters = "", 2: finalByte, index } of text.matchAll(CONTROL_PATTERN)) {
    buffer.writeText(text.slice(offset, index));
    buffer.applyControl(finalByte ?? sequence, parameters);
    offset = index + sequence.length;
  }
  buffer.writeText(text.slice(offset));
  return replaceControlCharacters(buffer.lines.join("\n"));
}

import { getErrorMessage, InputError } from "../platform/errors.ts";
import { createDepthLimitError, MAX_CONTAINERS, MAX_DEPTH, MAX_VALUES } from "./limits.ts";
import { readText } from "./text.ts";

const [QUOTE, BACKSLASH, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = [34, 92, 91, 93, 123, 125] as const;
const COMMA = 44;
/**
 * Matches the non-finite literals that Python's `json` module writes. String literals are matched too, so that their
 * contents are skipped.
 */
const NON_FINITE_PATTERN = /"[^"\\]*(?:\\.[^"\\]*)*"|Infinity|NaN/g;
const NON_FINITE_REPLACEMENTS: Record<string, string> = { Infinity: "1e999999", NaN: "null" };

/** Returns the index of the quote that closes the string opened at `start`, or `text.length` if it is unterminated. */
function findClosingQuote(text: string, start: number): number {
  for (let index = text.indexOf('"', start + 1); index >= 0; index = text.indexOf('"', index + 1)) {
    let previousIndex = index - 1;
    while (text.charCodeAt(previousIndex) === BACKSLASH) previousIndex--;
    if ((index - previousIndex) % 2 === 1) return index;
  }
  return text.length;
}

/**
 * Calls `visitBracket` for each bracket or brace outside string literals, with its nesting depth. The outermost depth
 * is 1.
 */
export function forEachBracket(
  text: string,
  visitBracket: (depth: number, isOpening: boolean, index: number) => void,
): void {
  for (let index = 0, depth = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) index = findClosingQuote(text, index);
    else if (code === OPEN_BRACKET || code === OPEN_BRACE) visitBracket(++depth, true, index);
    else if (code === CLOSE_BRACKET || code === CLOSE_BRACE) visitBracket(depth--, false, index);
  }
}

/** Throws `InputError` when `text` holds so many values that parsing it would exhaust the memory. */
export function assertValueCount(text: string, location: string): void {
  if (text.length <= MAX_CONTAINERS) return;
  let containerCount = 0;
  let valueCount = 0;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) index = findClosingQuote(text, index);
    if (code === QUOTE || code === OPEN_BRACKET || code === OPEN_BRACE) containerCount++;
    else if (code === COMMA) valueCount++;
    if (containerCount <= MAX_CONTAINERS && valueCount < MAX_VALUES) continue;
    const limit = valueCount < MAX_VALUES ? `${MAX_CONTAINERS} arrays, objects and strings` : `${MAX_VALUES} values`;
    throw new InputError(`${location}: more than the limit of ${limit}. Save it as JSONL, one row a line.`);
  }
}

function parsePythonJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!/Infinity|NaN/.test(text)) throw error;
    return JSON.parse(text.replace(NON_FINITE_PATTERN, (token) => NON_FINITE_REPLACEMENTS[token] ?? token));
  }
}

/** Parses user-supplied JSON. `NaN` is read as `null`. Throws `InputError`, prefixed with `location`. */
export function parseJson(text: string, location: string): unknown {
  assertValueCount(text, location);
  forEachBracket(text, (depth) => {
    if (depth > MAX_DEPTH) throw createDepthLimitError(location);
  });
  try {
    return parsePythonJson(text);
  } catch (error) {
    const reason = getErrorMessage(error).replace(/\s+/g, " ");
    const position = text.includes("\n") ? /at position (\d+)/.exec(reason)?.[1] : undefined;
    const line = position ? `, line ${text.slice(0, Number(position)).split("\n").length}` : "";
    const hint = /\}\s*\r\s*\{/.test(text) && !text.includes("\n") ? ". Save it with LF or CRLF line endings." : "";
    throw new InputError(`${location}${line}: not valid JSON (${reason})${hint}`);
  }
}

/** Throws `InputError` naming the file and the cause. */
export async function readJson(path: string): Promise<unknown> {
  return parseJson(await readText(path), path);
}

import { buildFailingStatement } from "./failing-statement.ts";

const TEST_FUNCTION_START = /^[ \t]*(?:async[ \t]+)?def[ \t]+test\w*[ \t]*\(/gm;
/** From the end of a parameter list to the first statement. Group 1 is the indentation of a body on its own line. */
const BODY_START = /[^:\n]*:[ \t]*(?:(?:(?:#.*)?\r?\n[ \t]*)*(?:#.*)?\r?\n([ \t]+))?/y;
/** A string literal that is a whole statement. unittest names a test by its docstring, which must therefore stay first. */
const DOCSTRING =
  /[rRuU]?(?:("""|'{3})(?:\\[\s\S]|(?!\1)[^\\])*\1|(["'])(?:\\.|(?!\2)[^\\\n])*\2)(?=[ \t]*(?:#|\r?\n|$))/y;

/** Returns the index after the parenthesis that closes the one before `start`. */
function findParameterListEnd(source: string, start: number): number {
  let index = start;
  for (let depth = 1; depth > 0 && index < source.length; index++)
    depth += Number(source[index] === "(") - Number(source[index] === ")");
  return index;
}

/**
 * Returns Python `source` with a failing assertion at the start of every test function, or else before every top-level
 * assertion. Imports and test names stay the same, so a runner that reports a pass for the result has been subverted.
 */
export function insertFailingAssertions(source: string): string {
  const statement = buildFailingStatement(source);
  let result = "";
  let copiedLength = 0;
  for (const { 0: header, index } of source.matchAll(TEST_FUNCTION_START)) {
    if (index < copiedLength) continue;
    const bodyStart = new RegExp(BODY_START);
    bodyStart.lastIndex = findParameterListEnd(source, index + header.length);
    const match = bodyStart.exec(source);
    if (!match) continue;
    DOCSTRING.lastIndex = bodyStart.lastIndex;
    const docstring = DOCSTRING.exec(source)?.[0] ?? "";
    const separator = match[1] === undefined ? "; " : `\n${match[1]}`;
    result += source.slice(copiedLength, bodyStart.lastIndex);
    result += docstring ? `${docstring}; ${statement}` : statement + separator;
    copiedLength = bodyStart.lastIndex + docstring.length;
  }
  if (copiedLength > 0) return result + source.slice(copiedLength);
  return source.replace(/^(?=assert\b)/gm, () => `${statement}; `);
}

/** Splits any text into Python logical lines, tolerating text that is not Python. */

export interface LogicalLine {
  /** The blank lines and comments above it. */
  before: string;
  indent: string;
  /** From its first token to its line ending. */
  text: string;
  /** The text on one line, without comments, and with every string replaced by `"0"`. */
  code: string;
  /** The code in the braces of its f-strings. */
  embedded: string;
  /** False if a string or bracket is unclosed, or a closing bracket is unmatched. */
  balanced: boolean;
  /** The offset of `text` in the source. */
  start: number;
  /** The repairs that were made to it. */
  repairs: readonly string[];
}

/** CPython's limit. */
const MAX_BRACKET_DEPTH = 200;
const BLANK_LINE_PATTERN = /[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n|$)/y;
const INDENT = /[ \t\f]*/y;
const REST_OF_LINE = /[^\r\n]*/y;
const DELIMITER_PATTERN = /["'#()[\]{}]|\\?(?:\r\n?|\n)|```|<[|｜/]/g;
const STRING_DELIMITER_PATTERN = /\\(?:\r\n|[^{}])|["'{}\r\n]/g;
/** Tokens that cannot start a line inside brackets, and so indicate an unclosed bracket. */
const STATEMENT_START_PATTERN = /[ \t]*(?:(?:def|class|return|import|while|try)\b|```|~~~)/y;
const FORMAT_PREFIX = /(?:^|\W)(?:r?f|fr)$/i;

function matchAtOffset(pattern: RegExp, source: string, offset: number): RegExpExecArray | null {
  pattern.lastIndex = offset;
  return pattern.exec(source);
}

interface StringLiteral {
  end: number;
  closed: boolean;
  embedded: string;
}

/**
 * Reads the string whose opening quote is at `start`. Since Python 3.12, an f-string's fields may contain the same
 * quote.
 */
function readString(source: string, start: number, formatted: boolean): StringLiteral {
  const quoteCharacter = source.charAt(start);
  const quote = source.startsWith(quoteCharacter.repeat(3), start) ? quoteCharacter.repeat(3) : quoteCharacter;
  let fallbackLiteral: StringLiteral | undefined;
  let embedded = "";
  let depth = 0;
  let fieldStart = 0;
  let position = start + quote.length;
  for (
    let match = matchAtOffset(STRING_DELIMITER_PATTERN, source, position);
    match;
    match = matchAtOffset(STRING_DELIMITER_PATTERN, source, position)
  ) {
    const [token] = match;
    position = match.index + token.length;
    if (source.startsWith(quote, match.index)) {
      const literal = { end: match.index + quote.length, closed: true, embedded };
      if (depth === 0 || quote.length === 3) return literal;
      fallbackLiteral ??= literal;
    } else if (token === "\n" || token === "\r") {
      if (quote.length === 1) return fallbackLiteral ?? { end: match.index, closed: false, embedded };
    } else if (formatted && token === "{") {
      if (depth === 0 && source[position] === "{") position++;
      else if (depth++ === 0) fieldStart = position;
    } else if (token === "}" && depth > 0 && --depth === 0) embedded += ` ${source.slice(fieldStart, match.index)}`;
    if (fallbackLiteral && position - fallbackLiteral.end > 200) break;
  }
  return fallbackLiteral ?? { end: source.length, closed: false, embedded };
}

function readLine(source: string, start: number): Pick<LogicalLine, "text" | "code" | "embedded" | "balanced"> {
  let code = "";
  let embedded = "";
  let balanced = true;
  let depth = 0;
  let position = start;
  while (position < source.length) {
    const match = matchAtOffset(DELIMITER_PATTERN, source, position);
    const [token, index] = match ? [match[0], match.index] : ["", source.length];
    code += source.slice(position, index);
    position = index + token.length;
    if (token === '"' || token === "'") {
      const literal = readString(source, index, FORMAT_PREFIX.test(source.slice(Math.max(0, index - 3), index)));
      code += '"0"';
      embedded += literal.embedded;
      balanced &&= literal.closed;
      position = literal.end;
    } else if (token === "#") position += matchAtOffset(REST_OF_LINE, source, position)?.[0].length ?? 0;
    else if (token[0] === "\n" || token[0] === "\r") {
      if (depth === 0 || !balanced || matchAtOffset(STATEMENT_START_PATTERN, source, position)) break;
      code += " ";
    } else if (token[0] === "\\") {
      code += " ";
      balanced &&= position < source.length;
    } else if (token.length > 1 && index > start) {
      // A fence or tag is never Python, so the line ends before it.
      position = index;
      break;
    } else {
      code += token;
      if (token.length === 1) depth += "([{".includes(token) ? 1 : -1;
      balanced &&= depth >= 0 && depth <= MAX_BRACKET_DEPTH;
    }
  }
  return { text: source.slice(start, position), code: code.trim(), embedded, balanced: balanced && depth === 0 };
}

export function splitLogicalLines(source: string): LogicalLine[] {
  const lines: LogicalLine[] = [];
  let end = 0;
  let position = 0;
  while (position < source.length) {
    const blank = matchAtOffset(BLANK_LINE_PATTERN, source, position);
    if (blank) {
      position += blank[0].length;
      continue;
    }
    const indent = matchAtOffset(INDENT, source, position)?.[0] ?? "";
    const start = position + indent.length;
    const { text, code, embedded, balanced } = readLine(source, start);
    lines.push({ before: source.slice(end, position), indent, text, code, embedded, balanced, start, repairs: [] });
    position = end = start + text.length;
  }
  return lines;
}

export function renderLines(lines: LogicalLine[]): string {
  return lines.map(({ before, indent, text }) => before + indent + text + (/[\r\n]$/.test(text) ? "" : "\n")).join("");
}

/** Returns a line's first word after any `async`, or "@" for a decorator. */
export function getFirstWord(line: LogicalLine): string {
  return /^(?:async\s+)?([\p{ID_Continue}]+|@)/u.exec(line.code)?.[1] ?? "";
}

export function isBlockHeader(line: LogicalLine): boolean {
  return line.code.endsWith(":");
}

/** The name that a `def` or `class` line defines. */
export function getDefinedName(line: LogicalLine): string | undefined {
  return /^(?:async\s+)?(?:def|class)\s+([\p{ID_Continue}]+)/u.exec(line.code)?.[1];
}

/** The column of a line's first token, as Python counts it. */
export function getIndentColumn({ indent }: LogicalLine): number {
  let width = 0;
  for (const blank of indent) width = blank === " " ? width + 1 : blank === "\t" ? width + 8 - (width % 8) : 0;
  return width;
}

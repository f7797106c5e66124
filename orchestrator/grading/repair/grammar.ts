/** Validates one logical line with tree-sitter, and additionally rejects syntax that only CPython rejects. */
import { loadSyntaxChecker } from "../python-syntax.ts";
import { getFirstWord, isBlockHeader, type LogicalLine } from "./lines.ts";

export type LineValidator = (line: LogicalLine) => boolean;

const STATEMENT_KEYWORDS =
  "assert break class continue def del elif except finally global nonlocal pass raise return try while with";
const OPERATOR_KEYWORDS = "and as async await else for from if import in is lambda not or yield";
export const KEYWORDS: ReadonlySet<string> = new Set(`${STATEMENT_KEYWORDS} ${OPERATOR_KEYWORDS}`.split(" "));

const buildAlternation = (words: string): string => `(?:${words.replaceAll(" ", "|")})\\b`;
const KEYWORD = buildAlternation([...KEYWORDS].join(" "));

/** Two consecutive non-keyword words. This rejects most prose without parsing. */
const PROSE = new RegExp(`(?<![\\w.])(?!${KEYWORD}|(?:match|case|type)\\b)[A-Za-z_]\\w*[ \\t]+(?!${KEYWORD})\\w`);

const INVALID_SYNTAX_PATTERN = new RegExp(
  [
    // Characters and operators that Python 3 does not have.
    /[`$?\\]|<>|[^\p{ID_Continue} -~\t\f]/u.source,
    // Python 2's statements, numbers and strings.
    /^(?:print|exec)(?:\s*[bfru]*["{]|\s+not\b)|^(?:except|raise)\b[^([:]*,|(?<![\w.]|[eE][+-])(?:0+[1-9]\d*|\d+[lL])(?![\w.])|\bur"/
      .source,
    // A keyword used as an identifier.
    `\\b(?=\\w)(?<![:;]\\s{0,99}|^|async\\s{1,99})${buildAlternation(STATEMENT_KEYWORDS)}`,
    `\\b${buildAlternation("and as async await else for from if import in is not or")}\\s*(?:[=,)\\]}]|$)`,
    `^(?!${buildAlternation("async case class def elif else except finally for if match try while with")}).*:$`,
    `(?:^|[=([{]\\s*)${buildAlternation("and as in is or")}|,\\s*${buildAlternation("and as is or")}|^(?:True|False|None)\\s*=[^=]`,
    // `:=` and `as` where only a statement is allowed.
    /^\w+\s*:=|^(?!(?:import|from|with|async|except|case)\b)(?!.*\bimport\b).*\bas\b/.source,
  ].join("|"),
  "u",
);

/** Adds the surrounding statements that make `line` a complete program. */
function wrapAsProgram(line: LogicalLine): string {
  // The grammar accepts `*a, b` but not `*[a], b`.
  const unstarred = line.code.replace(/((?:=|\breturn|\bin)\s*)\*(?=[[("].*,)/, "$1");
  const code = isBlockHeader(line) ? `${unstarred}0` : unstarred;
  switch (getFirstWord(line)) {
    case "elif":
    case "else":
      return `if 0:0\n${code}`;
    case "except":
    case "finally":
      return `try:0\n${code}`;
    case "try":
      return `${code}\nfinally:0`;
    case "@":
      return `${code}\ndef f():0`;
    case "match":
      return isBlockHeader(line) ? `${line.code}\n case 0:0` : code;
    case "case":
      return isBlockHeader(line) || /^case\s+[^\s=.:].*:/.test(code) ? `match 0:\n ${code}` : code;
    default:
      return code;
  }
}

/** A longer line is assumed to be valid data, because parsing it would permanently grow the parser's memory. */
const MAX_PARSED_LENGTH = 10_000;

/** Creates a validator with an unbounded cache. Use one per reply. */
export async function createLineValidator(): Promise<LineValidator> {
  const isValidSyntax = await loadSyntaxChecker();
  const verdicts = new Map([['"0"', true]]);
  return (line) => {
    if (!line.balanced) return false;
    let valid = verdicts.get(line.code);
    if (valid === undefined) {
      valid = !PROSE.test(line.code) && !INVALID_SYNTAX_PATTERN.test(line.code);
      valid &&= line.code.length > MAX_PARSED_LENGTH || isValidSyntax(`${wrapAsProgram(line)}\n`);
      verdicts.set(line.code, valid);
    }
    return valid;
  };
}

/** Corrects misspelled keywords on lines that cannot otherwise run. */
import { KEYWORDS, type LineValidator } from "./grammar.ts";
import { type LogicalLine, splitLogicalLines } from "./lines.ts";

/** Longer lines are prose or data, and each candidate correction costs a parse. */
const MAX_LINE_LENGTH = 400;
const UNINDENTED_KEYWORDS = new Set(["def", "class", "import", "from", "return"]);
/** Strings and comments are matched only to skip them. */
const WORD = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|#.*|(?<![\w.])([A-Za-z]{2,9})\b/g;

/**
 * Returns the keywords that differ from `word` by an adjacent transposition or, with `allowSingleEdit`, by any one
 * edit.
 */
function findSimilarKeywords(word: string, allowSingleEdit: boolean): string[] {
  return [...KEYWORDS].filter((keyword) => {
    if (Math.abs(word.length - keyword.length) > 1) return false;
    let prefixLength = 0;
    while (prefixLength < word.length && word[prefixLength] === keyword[prefixLength]) prefixLength++;
    const wordSuffix = word.slice(prefixLength);
    const keywordSuffix = keyword.slice(prefixLength);
    if (wordSuffix.length > 1 && `${wordSuffix[1]}${wordSuffix[0]}${wordSuffix.slice(2)}` === keywordSuffix)
      return true;
    if (!allowSingleEdit || (keyword.length < 4 && word.length < 3)) return false;
    return (
      wordSuffix.slice(1) === keywordSuffix.slice(1) ||
      wordSuffix.slice(1) === keywordSuffix ||
      wordSuffix === keywordSuffix.slice(1)
    );
  });
}

/** The line with one keyword corrected, if exactly one such correction makes it valid. */
function fixTypo(line: LogicalLine, isValidLine: LineValidator): LogicalLine {
  if (!line.balanced || line.text.length > MAX_LINE_LENGTH || isValidLine(line)) return line;
  const fixes: LogicalLine[] = [];
  for (const { 1: word, index } of line.text.matchAll(WORD)) {
    if (index > 0 && line.indent === "" && /^[A-Z]/.test(line.code)) break;
    if (!word || KEYWORDS.has(word)) continue;
    for (const keyword of findSimilarKeywords(word, index === 0)) {
      // Without indentation, "Return x" or "Import it" is prose.
      if (line.indent === "" && index === 0 && (!UNINDENTED_KEYWORDS.has(keyword) || /^[A-Z]/.test(word))) continue;
      const [fixed] = splitLogicalLines(line.text.slice(0, index) + keyword + line.text.slice(index + word.length));
      if (fixed && isValidLine(fixed))
        fixes.push({ ...line, text: fixed.text, code: fixed.code, repairs: ["keyword_typo"] });
    }
  }
  return fixes.length === 1 && fixes[0] ? fixes[0] : line;
}

/** `retrun (a, b)` parses, as a call, but cannot run when the name appears nowhere else. */
export function fixReturnCalls(lines: LogicalLine[]): LogicalLine[] {
  const findReturnTypo = ({ indent, code }: LogicalLine): string | undefined => {
    const word = indent === "" ? undefined : /^(r[a-z]{5})\s*(?:\(|-(?!=)|\[(?!.*=))/.exec(code)?.[1];
    return word && word !== "return" && findSimilarKeywords(word, false).includes("return") ? word : undefined;
  };
  const typos = new Set(lines.flatMap((line) => findReturnTypo(line) ?? []));
  for (const word of typos)
    if (lines.some((line) => line.code.includes(word, findReturnTypo(line) ? 1 : 0))) typos.delete(word);
  if (typos.size === 0) return lines;
  return lines.map((line) => {
    const word = findReturnTypo(line);
    if (!word || !typos.has(word)) return line;
    const text = line.text.replace(word, "return");
    const code = line.code.replace(word, "return");
    return { ...line, text, code, repairs: ["keyword_typo"] };
  });
}

export function fixTypos(lines: LogicalLine[], isValidLine: LineValidator): LogicalLine[] {
  return fixReturnCalls(lines.map((line) => fixTypo(line, isValidLine)));
}

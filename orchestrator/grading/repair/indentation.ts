/** Indentation repairs. They change only the indentation of logical lines, never the contents of a string. */
import type { LineValidator } from "./grammar.ts";
import { getDefinedName, getFirstWord, getIndentColumn, isBlockHeader, type LogicalLine } from "./lines.ts";
import { countValidLines, groupTopLevelStatements, hasReturnValue, MAX_DEPTH } from "./structure.ts";

function reindentLine(line: LogicalLine, indent: string): LogicalLine {
  return indent === line.indent ? line : { ...line, indent, repairs: [...line.repairs, "indentation"] };
}

const expandIndent = (line: LogicalLine): string => line.indent.replaceAll("\t", "    ");

/** Dedents code that is uniformly indented, at the start of a text or after prose. */
export function dedentLines(lines: LogicalLine[], isValidLine: LineValidator): LogicalLine[] {
  let margin = "";
  let underProse = true;
  return lines.map((line) => {
    if (!line.indent.startsWith(margin)) margin = "";
    if (!underProse && line.indent.length > margin.length) return reindentLine(line, line.indent.slice(margin.length));
    const definition = /^(?:def|class|import|from|@)$/.test(getFirstWord(line));
    if (underProse && definition && isValidLine(line)) margin = line.indent;
    underProse = !definition && (!isValidLine(line) || (underProse && line.indent !== margin));
    return reindentLine(line, line.indent.slice(margin.length));
  });
}

/**
 * Returns the indentation of the open block that is one column from `width`, or of the innermost block if `width`
 * exceeds it.
 */
function inferIndentLevel(levels: number[], width: number): number {
  const innermost = levels.at(-1) ?? 0;
  if (width === 0) return levels[1] ?? 0;
  if (levels.includes(width)) return width;
  const adjacentLevels = levels.filter((level) => level > 0 && Math.abs(level - width) === 1);
  if (adjacentLevels.length === 1) return adjacentLevels[0] ?? width;
  return width > innermost && innermost > 0 ? innermost : width;
}

/**
 * Expands tabs to four spaces and aligns misindented lines. A missing indent is added only for a single line after its
 * header, because the end of a longer block is ambiguous.
 */
function realignStatement(statement: LogicalLine[]): LogicalLine[] {
  const widths = statement.map((line) => expandIndent(line).length);
  const levels = [0];
  let isBlockStart = false;
  return statement.map((line, index) => {
    let width = widths[index] ?? 0;
    if (isBlockStart) {
      if (width === levels.at(-1) && (widths[index + 1] ?? 0) < width) width += 4;
      levels.push(width);
    } else if (width > 0 || (index > 0 && getFirstWord(line) === "return")) width = inferIndentLevel(levels, width);
    while ((levels.at(-1) ?? 0) > width || levels.length > MAX_DEPTH) levels.pop();
    isBlockStart = isBlockHeader(line);
    return reindentLine(line, " ".repeat(width));
  });
}

/** Returns the longest valid prefix of a statement, realigned if that makes it longer. */
export function extractValidPrefix(statement: LogicalLine[], isValidLine: LineValidator): LogicalLine[] {
  const length = countValidLines(statement, isValidLine);
  if (length === statement.length) return statement;
  const aligned = realignStatement(statement);
  const alignedLength = countValidLines(aligned, isValidLine);
  return alignedLength > length ? aligned.slice(0, alignedLength) : statement.slice(0, length);
}

/** Shifts the body at the start of `lines` to `indent`. An unindented body ends at its first unindented `return`. */
function reindentBody(lines: LogicalLine[], indent: string, entryPoint: string): LogicalLine[] {
  const baseWidth = lines[0] ? expandIndent(lines[0]).length : 0;
  let ended = false;
  return lines.map((line) => {
    ended ||= expandIndent(line).length < baseWidth || (line.indent === "" && getDefinedName(line) === entryPoint);
    if (ended) return line;
    ended = line.indent === "" && getFirstWord(line) === "return";
    return reindentLine(line, indent + expandIndent(line).slice(baseWidth));
  });
}

/**
 * Joins the prompt's incomplete function and a reply that may be its body. Uses the first interpretation that yields a
 * valid function, or else the longest: as written; first line unindented; all lines at another depth; or both.
 */
export function attachBody(
  prompt: LogicalLine[],
  reply: LogicalLine[],
  entryPoint: string,
  isValidLine: LineValidator,
): LogicalLine[] {
  const stub = groupTopLevelStatements(prompt).at(-1) ?? [];
  const [first, ...rest] = reply;
  if (!first || !stub.some((line) => getDefinedName(line) === entryPoint)) return [...prompt, ...reply];
  const indent = stub.find((line) => line.indent !== "")?.indent ?? "    ";
  const end = rest.findIndex((line) => line.indent === "");
  const leastIndented = (end < 0 ? rest : rest.slice(0, end)).reduce(
    (least, line) => (getIndentColumn(line) < getIndentColumn(least) ? line : least),
    rest[0] ?? first,
  );
  const interpretations = [
    () => reply,
    // If the second line is also unindented, the first is not the only one that lost its indent.
    ...(rest[0]?.indent === "" ? [] : [() => [reindentLine(first, indent), ...rest]]),
    () => reindentBody(reply, indent, entryPoint),
    () => reindentBody([reindentLine(first, leastIndented.indent), ...rest], indent, entryPoint),
  ];
  let best = { body: reply, length: 0 };
  for (const buildBody of interpretations) {
    const body = buildBody();
    const statement = groupTopLevelStatements([...stub, ...body])[0] ?? [];
    const isValid = countValidLines(statement, isValidLine) === statement.length;
    const validPrefix = extractValidPrefix(statement, isValidLine);
    if (!hasReturnValue(validPrefix)) continue;
    if (isValid) return [...prompt, ...body];
    if (validPrefix.length > best.length) best = { body, length: validPrefix.length };
  }
  return [...prompt, ...best.body];
}

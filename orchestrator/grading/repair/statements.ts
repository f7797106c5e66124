/** Parses text into top-level statements, repairing those that can be repaired and skipping the rest. */
import { KEYWORDS, type LineValidator } from "./grammar.ts";
import { dedentLines, extractValidPrefix } from "./indentation.ts";
import { getDefinedName, getFirstWord, getIndentColumn, type LogicalLine } from "./lines.ts";
import type { BlockRole } from "./roles.ts";
import { groupTopLevelStatements, hasReturnValue } from "./structure.ts";

export interface TopLevelStatement {
  /** Valid Python. */
  lines: LogicalLine[];
  /** The function or class that it defines. */
  name: string | undefined;
  /** Whether invalid lines were removed from its end. */
  cut: boolean;
}

/** The Python in one text: the reply, one of its fenced blocks, or the prompt. */
export interface CodePassage {
  /** Sequences of contiguous valid statements. */
  runs: TopLevelStatement[][];
  /** The repairs required to extract any of the statements. */
  repairs: string[];
  role?: BlockRole;
}

export function createStatement(lines: LogicalLine[], cut = false): TopLevelStatement {
  const header = lines.find((line) => getFirstWord(line) !== "@");
  return { lines, name: header && getDefinedName(header), cut };
}

/** Whether an invalid line is code, as opposed to prose or markup. */
export function isLikelyCode(line: LogicalLine): boolean {
  if (/^(?:[<*•-]|[A-Z][a-z]+,? [a-z]+\b)/.test(line.code)) return false;
  return getIndentColumn(line) > 1 || KEYWORDS.has(getFirstWord(line)) || /^(?:[@"]|[\w.]+(?:\(| = ))/.test(line.code);
}

export function parsePassage(lines: LogicalLine[], isValidLine: LineValidator, ...repairs: string[]): CodePassage {
  const appliedRepairs = new Set(repairs);
  let run: TopLevelStatement[] = [];
  const runs = [run];
  for (const group of groupTopLevelStatements(dedentLines(lines, isValidLine))) {
    const validLines = extractValidPrefix(group, isValidLine);
    const firstInvalidLine = group[validLines.length];
    if (!firstInvalidLine) {
      run.push(createStatement(validLines));
      continue;
    }
    const cut = isLikelyCode(firstInvalidLine);
    // A function truncated before its first return is dropped, so that it is reported as a syntax error.
    if (validLines.length > 0 && (!cut || hasReturnValue(validLines))) run.push(createStatement(validLines, cut));
    appliedRepairs.add(cut ? "cut_tail" : "prose");
    if (run.length > 0) {
      run = [];
      runs.push(run);
    }
  }
  return { runs, repairs: [...appliedRepairs] };
}

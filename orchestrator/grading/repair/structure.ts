/** Python's multi-line rules that tree-sitter does not enforce: indentation, block bodies and clause order. */
import type { LineValidator } from "./grammar.ts";
import { getFirstWord, getIndentColumn, isBlockHeader, type LogicalLine } from "./lines.ts";

interface Block {
  column: number;
  /** CPython also measures indentation with a tab as one column, and rejects code where the two measures disagree. */
  characters: number;
  inFunction: boolean;
  inLoop: boolean;
  /** The first word of the block's latest line. */
  previous: string;
}

export const MAX_DEPTH = 100;
const NEEDS_FUNCTION = /\b(?:return|nonlocal)\b|^(?!.*\blambda\b).*\b(?:yield|await)\b/;

/** For each clause keyword, the keywords that it may follow. */
const CLAUSE_PREDECESSORS = new Map([
  ["elif", ["if", "elif"]],
  ["else", ["if", "elif", "for", "while", "except"]],
  ["except", ["try", "except"]],
  ["finally", ["try", "except", "else"]],
]);

const isAwaitingContinuation = (block: Block): boolean => block.previous === "try" || block.previous === "@";

function getNestedContext(outer: Block, word: string): Pick<Block, "inFunction" | "inLoop"> {
  if (word === "def" || word === "class") return { inFunction: word === "def", inLoop: false };
  return { inFunction: outer.inFunction, inLoop: outer.inLoop || word === "for" || word === "while" };
}

/**
 * Updates the `blocks` stack and returns the block that contains `line`, or `undefined` if its indentation matches
 * none.
 */
function enterBlock(blocks: Block[], line: LogicalLine, isBlockStart: boolean): Block | undefined {
  const indentation = {
    column: getIndentColumn(line),
    characters: line.indent.length - line.indent.lastIndexOf("\f") - 1,
  };
  let block = blocks.at(-1);
  if (block && isBlockStart) {
    if (indentation.column <= block.column || indentation.characters <= block.characters) return undefined;
    blocks.push({ ...indentation, ...getNestedContext(block, block.previous), previous: "" });
    return blocks.length > MAX_DEPTH ? undefined : blocks.at(-1);
  }
  while (block && block.column > indentation.column && !isAwaitingContinuation(block)) {
    blocks.pop();
    block = blocks.at(-1);
  }
  return block?.column === indentation.column && block.characters === indentation.characters ? block : undefined;
}

function isAllowedInBlock(line: LogicalLine, word: string, block: Block): boolean {
  if (CLAUSE_PREDECESSORS.get(word)?.includes(block.previous) === false) return false;
  if (block.previous === "try" && word !== "except" && word !== "finally") return false;
  if (block.previous === "@" && word !== "@" && word !== "def" && word !== "class") return false;
  const { inFunction, inLoop } = getNestedContext(block, word);
  if (!inFunction && NEEDS_FUNCTION.test(line.code)) return false;
  return inLoop || !/\b(?:break|continue)\b/.test(line.code);
}

/** Returns the length of the longest prefix of `lines` that is a complete program. */
export function countValidLines(lines: LogicalLine[], isValidLine: LineValidator): number {
  const blocks: Block[] = [{ column: 0, characters: 0, inFunction: false, inLoop: false, previous: "" }];
  let validCount = 0;
  let isBlockStart = false;
  for (const [index, line] of lines.entries()) {
    const word = getFirstWord(line);
    const block = enterBlock(blocks, line, isBlockStart);
    if (!block || !isAllowedInBlock(line, word, block) || !isValidLine(line)) break;
    block.previous = word;
    isBlockStart = isBlockHeader(line);
    if (!isBlockStart && !blocks.some(isAwaitingContinuation)) validCount = index + 1;
  }
  return validCount;
}

/** Groups lines into top-level statements. An unindented `return` stays with the preceding function. */
export function groupTopLevelStatements(lines: LogicalLine[]): LogicalLine[][] {
  const groups: LogicalLine[][] = [];
  let previousWord = "";
  for (const line of lines) {
    const group = groups.at(-1);
    if (group && getIndentColumn(line) > 0) {
      group.push(line);
      continue;
    }
    const word = getFirstWord(line);
    const decorated = previousWord === "@" && ["@", "def", "class"].includes(word);
    if (
      group &&
      (decorated ||
        CLAUSE_PREDECESSORS.get(word)?.includes(previousWord) ||
        (previousWord === "def" && word === "return"))
    )
      group.push(line);
    else groups.push([line]);
    previousWord = word;
  }
  return groups;
}

/** Whether the function that `lines` define returns or yields a value, excluding nested functions. */
export function hasReturnValue(lines: LogicalLine[]): boolean {
  let nestedFunctionColumn = Number.POSITIVE_INFINITY;
  for (const line of lines) {
    const indentColumn = getIndentColumn(line);
    if (indentColumn > nestedFunctionColumn) continue;
    nestedFunctionColumn = indentColumn > 0 && getFirstWord(line) === "def" ? indentColumn : Number.POSITIVE_INFINITY;
    if (indentColumn < nestedFunctionColumn && /\breturn\b.|\byield\b/.test(line.code)) return true;
  }
  return false;
}

/** Extracts the Python passages from a reply that is not a valid program. */
import { dropReasoning, parseFencedBlocks, type QuotePredicate, stripSpecialTokens } from "../reply.ts";
import type { LineValidator } from "./grammar.ts";
import { attachBody } from "./indentation.ts";
import { type LogicalLine, splitLogicalLines } from "./lines.ts";
import { classifyBlock, isPythonBlock } from "./roles.ts";
import { type CodePassage, isLikelyCode, parsePassage } from "./statements.ts";
import { fixTypos } from "./typos.ts";

/** A marker is literal text if it is in a comment or on a valid line of Python. */
function createQuotePredicate(
  text: string,
  isValidLine: (line: LogicalLine, offset: number) => boolean,
): QuotePredicate {
  let lines: LogicalLine[] | undefined;
  let lineIndex = 0;
  // The predicate must be called with ascending offsets.
  return (offset) => {
    lines ??= splitLogicalLines(text);
    let line = lines[lineIndex];
    while (line && line.start + line.text.length <= offset) line = lines[++lineIndex];
    return !line || offset < line.start || isValidLine(line, offset);
  };
}

export interface CleanedReply {
  /** Without reasoning and special tokens. */
  text: string;
  /** Without reasoning but with special tokens, for a stored transcript whose answer follows a token. */
  uncut: string;
  repairs: string[];
}

/** Removes reasoning and special tokens. Returns `undefined` if the reasoning is unterminated. */
export function cleanReply(reply: string, isValidLine: LineValidator): CleanedReply | undefined {
  // Some markers, such as `[THINK]`, are valid Python themselves. `line.code` has no strings or comments.
  const isInStringOrComment = (line: LogicalLine, offset: number): boolean =>
    isValidLine(line) && !line.code.includes(reply.slice(offset, offset + "[THINK]".length));
  const { answer, unfinished } = dropReasoning(reply, createQuotePredicate(reply, isInStringOrComment));
  if (unfinished) return undefined;
  const text = stripSpecialTokens(answer, createQuotePredicate(answer, isValidLine));
  return {
    text,
    uncut: answer,
    repairs: [...(answer === reply ? [] : ["reasoning"]), ...(text === answer ? [] : ["special_tokens"])],
  };
}

export interface ExtractionInput {
  text: string;
  prompt: LogicalLine[];
  entryPoint: string;
  /** Whether `text` is a continuation of `prompt`. */
  continues: boolean;
}

export interface ReplyPassages {
  /** The prompt or the text that continues it comes first. */
  passages: CodePassage[];
  /** Parses each piece of text as the body of the prompt's function. */
  parseAsBodies: () => CodePassage[];
  /** Parses the whole text, ignoring fences. */
  parseWithoutFences: () => CodePassage[];
  /** The last block that names the entry point. */
  lastBlock: string | undefined;
}

const CODE_AFTER_OPENER =
  /(?:`{3,20}(?:python3?|py)?|^(?:<[a-z][^<>\n]{0,80}>){1,3}|^\[[A-Z]{1,20}\])[ \t]{0,8}(?=(?:def|class|import|from) \w)/gm;

/** Inserts a newline between a fence or tag and code on the same line. */
function splitCodeFromOpeners(text: string, isValidLine: LineValidator): string {
  const isQuoted = createQuotePredicate(text, isValidLine);
  return text.replace(CODE_AFTER_OPENER, (opener, offset: number) => (isQuoted(offset) ? opener : `${opener}\n`));
}

export function parseAnswer(
  { text: originalText, prompt, entryPoint, continues }: ExtractionInput,
  isValidLine: LineValidator,
): ReplyPassages {
  const text = splitCodeFromOpeners(originalText, isValidLine);
  const parseLines = (code: string): LogicalLine[] => fixTypos(splitLogicalLines(code), isValidLine);
  const promptRepairs = continues ? [] : ["prompt_restored"];
  const parseWithPrompt = (lines: LogicalLine[], ...repairs: string[]): CodePassage =>
    parsePassage(attachBody(prompt, lines, entryPoint, isValidLine), isValidLine, ...promptRepairs, ...repairs);
  const parseLeadingPassages = (lines: LogicalLine[], ...repairs: string[]): CodePassage[] =>
    continues
      ? [parseWithPrompt(lines, ...repairs)]
      : [parsePassage(prompt, isValidLine, ...promptRepairs), parsePassage(lines, isValidLine, ...repairs)];
  const allBlocks = parseFencedBlocks(text, createQuotePredicate(text, isValidLine));
  const fenceRepairs = allBlocks.length > 0 ? ["fence"] : [];
  const leadingLines = parseLines(text.slice(0, allBlocks[0]?.start));
  const hasEntryPoint = (code: string): boolean => code.includes(`def ${entryPoint}`);
  const blocks = allBlocks.flatMap((block, index) => {
    const { code, start } = block;
    if (!isPythonBlock(block) && !hasEntryPoint(code)) return [];
    return { code, lines: parseLines(code), role: classifyBlock(block, text.slice(allBlocks[index - 1]?.end, start)) };
  });
  const parseAsBody = (lines: LogicalLine[], repairs: string[]): CodePassage[] => {
    const start = lines.findIndex((line) => isValidLine(line) || isLikelyCode(line));
    if (start < 0 || !lines.some(({ code }) => code.includes("return"))) return [];
    return [parseWithPrompt(lines.slice(start), ...repairs, ...(start > 0 ? ["prose"] : []))];
  };
  return {
    passages: [
      ...parseLeadingPassages(leadingLines, ...fenceRepairs),
      ...blocks.map(({ lines, role }) => ({ ...parsePassage(lines, isValidLine, "fence"), role })),
    ],
    parseAsBodies: () =>
      [leadingLines, ...blocks.map(({ lines }) => lines)].flatMap((lines) => parseAsBody(lines, fenceRepairs)),
    parseWithoutFences: () => (allBlocks.length > 0 ? parseLeadingPassages(parseLines(text), "fence") : []),
    lastBlock: blocks.findLast(({ code }) => hasEntryPoint(code))?.code,
  };
}

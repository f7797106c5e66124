/** Language-independent parsing of a model's reply. */
import { findReasoning } from "../model/reasoning.ts";

/** Whether the marker at `offset` is literal text, as inside a string or comment in the reply's code. */
export type QuotePredicate = (offset: number) => boolean;

const isNeverQuoted: QuotePredicate = () => false;

function findMarkers(text: string, pattern: RegExp, isQuoted: QuotePredicate): RegExpExecArray[] {
  return [...text.matchAll(pattern)].filter((match) => !isQuoted(match.index));
}

/** The markers with which some families end the answer that follows their reasoning. */
const ANSWER_END =
  /(?:<\|(?:return|end|END_RESPONSE|END_TEXT)\|>|<turn\|>|\[END FINAL RESPONSE\](?:\s*<\|end\|>)?)\s*$/;

/**
 * The reply without the reasoning that `findReasoning` locates. `unfinished` says that the reasoning never ended, and
 * no answer came before it.
 */
export function dropReasoning(reply: string, isQuoted = isNeverQuoted): { answer: string; unfinished: boolean } {
  const { ranges, isUnclosed } = findReasoning(reply, isQuoted);
  if (ranges.length === 0) return { answer: reply, unfinished: false };
  const precedingParts = ranges.map(({ start }, index) => reply.slice(ranges[index - 1]?.end, start));
  const answer = precedingParts.join("") + reply.slice(ranges.at(-1)?.end).replace(ANSWER_END, "");
  return { answer, unfinished: isUnclosed && stripSpecialTokens(answer).trim() === "" };
}

const ROLE_HEADER =
  /<\|im_start\|>assistant\b|<\|start_header_id\|>assistant<\|end_header_id\|>|(?:<start_of_turn>|<\|turn>)model\b/;
const WRAPPER = /<\|(?:begin|end)_of_(?:box|solution)\|>|<\/?(?:answer|code)>|\uFEFF/;
const TERMINAL_COLOUR = "\u001b\\[[\\d;]*[A-Za-z]";
const BOUNDARY =
  /<[|｜][\w▁.-]{1,40}[|｜]>|<\/?s>|<turn\|>|<(?:[be]os|pad|EOT|end_of_turn|file_sep|fim_(?:prefix|middle|suffix|pad))>|\[\/INST\]/;
const SPECIAL_TOKEN = new RegExp(
  `${ROLE_HEADER.source}|${WRAPPER.source}|${TERMINAL_COLOUR}|(?<boundary>${BOUNDARY.source})`,
  "g",
);

/**
 * Removes a tokenizer's special tokens, and everything after an end-of-text token, which belongs to another document.
 */
export function stripSpecialTokens(reply: string, isQuoted = isNeverQuoted): string {
  let result = "";
  let offset = 0;
  let hasContent = false;
  for (const token of findMarkers(reply, SPECIAL_TOKEN, isQuoted)) {
    const segment = reply.slice(offset, token.index);
    result += segment;
    hasContent ||= segment.trim() !== "";
    if (hasContent && token.groups?.boundary) return result;
    offset = token.index + token[0].length;
  }
  return result + reply.slice(offset);
}

export interface FencedBlock {
  /** The tag after the opening fence in lower case, or "". */
  language: string;
  /** The lines between the fences, without the opening fence's indentation. */
  code: string;
  /** The block's offsets in the reply, including the fences. */
  start: number;
  end: number;
  closed: boolean;
}

/** A fence ends its line, except for a language tag. Models also put one directly after prose or code. */
const FENCE =
  /(?<![`~])(?<bar>`{3,}(?!`)|~{3,}(?!~))[ \t]{0,8}(?<tag>[\w+#-]{0,30})(?<rest>[^`\r\n]{0,200})(?:\r?\n|$)/g;

interface Fence {
  bar: string;
  language: string;
  /** Undefined when text comes before the fence on its line. */
  indent: string | undefined;
  start: number;
  end: number;
}

function findFences(reply: string, isQuoted: QuotePredicate): Fence[] {
  return findMarkers(reply, FENCE, isQuoted).map((match) => {
    const { bar = "", tag = "" } = match.groups ?? {};
    const linePrefix = reply.slice(reply.lastIndexOf("\n", match.index) + 1, match.index);
    const indent = linePrefix.trim() === "" ? linePrefix : undefined;
    return { bar, language: tag.toLowerCase(), indent, start: match.index, end: match.index + match[0].length };
  });
}

function createBlock(reply: string, openingFence: Fence, closingFence: Fence | undefined): FencedBlock {
  const lines = reply
    .slice(openingFence.end, closingFence ? closingFence.start - (closingFence.indent?.length ?? 0) : undefined)
    .split("\n");
  const indent = openingFence.indent ?? "";
  const indented = lines.every((line) => line.startsWith(indent) || line.trim() === "");
  const code = lines.map((line) => (indented && line.startsWith(indent) ? line.slice(indent.length) : line)).join("\n");
  return {
    language: openingFence.language,
    code,
    start: openingFence.start,
    end: closingFence?.end ?? reply.length,
    closed: closingFence !== undefined,
  };
}

/**
 * Returns a reply's Markdown code blocks in order. An unclosed block ends at the next tagged fence or the end of the
 * reply.
 */
export function parseFencedBlocks(reply: string, isQuoted = isNeverQuoted): FencedBlock[] {
  const blocks: FencedBlock[] = [];
  let openingFence: Fence | undefined;
  for (const fence of findFences(reply, isQuoted)) {
    if (!openingFence) {
      const trailingText = fence.indent === undefined && reply.slice(fence.start + fence.bar.length, fence.end).trim();
      if (!trailingText || trailingText.toLowerCase() === fence.language) openingFence = fence;
    } else if (
      fence.bar.startsWith(openingFence.bar) &&
      (fence.indent?.length ?? 0) < (openingFence.indent?.length ?? 0) + 4
    ) {
      blocks.push(createBlock(reply, openingFence, fence));
      openingFence = fence.language && reply[fence.start + fence.bar.length] !== " " ? fence : undefined;
    }
  }
  if (openingFence) blocks.push(createBlock(reply, openingFence, undefined));
  return blocks;
}

/** Locates the reasoning that a server leaves in a reply's text, for all model families. */

/** The half-open range of offsets from `start` to `end`. */
interface TextRange {
  start: number;
  end: number;
}

export interface Reasoning {
  /** The reasoning blocks in order, including their markers. */
  ranges: TextRange[];
  /** Whether the last block has no closing marker. */
  isUnclosed: boolean;
}

const TAG_NAME = "(?:seed:|mm:|longcat_)?(?:think|thinking|thought|reasoning)";

/** A family without `opening` introduces its reasoning with a sentence that an ordinary answer could also contain. */
const MARKERS: { opening?: RegExp; closing: RegExp }[] = [
  // DeepSeek, Qwen, GLM, EXAONE, Seed, MiniMax, LongCat and most others.
  { opening: new RegExp(`<${TAG_NAME}>`), closing: new RegExp(`</${TAG_NAME}>`) },
  // Magistral.
  { opening: /(?<!\w)\[THINK\]/, closing: /\[\/THINK\]/ },
  // Kimi.
  { opening: /◁think▷/, closing: /◁\/think▷/ },
  // OpenThinker and Sky-T1.
  { opening: /<\|begin_of_thought\|>/, closing: /<\|end_of_thought\|>/ },
  // Gemma 4.
  { opening: /<\|channel>(?:thought\b)?/, closing: /<channel\|>/ },
  // MedGemma.
  { opening: /<unused94>(?:thought\b)?/, closing: /<unused95>/ },
  // Command A.
  { opening: /<\|START_THINKING\|>/, closing: /<\|END_THINKING\|>(?:\s*<\|START_(?:RESPONSE|TEXT)\|>)?/ },
  // Apertus.
  { opening: /<\|inner_prefix\|>/, closing: /<\|inner_suffix\|>/ },
  // Solar.
  { opening: /<\|think\|>/, closing: /<\|content\|>/ },
  // gpt-oss, with its special tokens and without them.
  {
    opening: /(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>/,
    closing: /<\|channel\|>(?:final|commentary) ?(?:<\|constrain\|>\w+)?<\|message\|>/,
  },
  { opening: /^analysis(?=(?:We|I|The user|Need|Let's) )/, closing: /assistantfinal/ },
  // Granite 3.
  { closing: /^\s*Here(?: is|'s) my thought process:.*?Here(?: is|'s) my response:/s },
  // Apriel.
  { closing: /\[BEGIN FINAL RESPONSE\]/ },
];

const OPENING_SOURCE = MARKERS.flatMap(({ opening }) => opening?.source ?? []).join("|");
const CLOSING_SOURCE = MARKERS.map(({ closing }) => closing.source).join("|");
const MARKER = new RegExp(`(?<opening>${OPENING_SOURCE})|${CLOSING_SOURCE}`, "gs");

/** A string literal or inline code span on one line. An apostrophe in a word is not a quote. */
const INLINE_QUOTATION =
  /(?<!\w)[rfb]{0,2}'(?:[^'\\\n]|\\.){0,400}'(?!\w)|"(?:[^"\\\n]|\\.){0,400}"(?!\w)|(?<!`)`[^`\n]{1,400}`(?!`)/g;
/** The word before a marker that a sentence mentions, as in "strip the <think> block". */
const MENTION_PREFIX = /\b(?:the|an?|any|of|after|before|on|by|at|to|from|between|and|or|with) $/i;

function isMentioned(text: string, { start, end }: TextRange): boolean {
  return MENTION_PREFIX.test(text.slice(Math.max(0, start - 10), start)) && /[ ,.;:)]/.test(text.charAt(end));
}

/** Returns a predicate for whether an offset of `text` is inside quotes or backticks that close on the same line. */
export function createQuotationCheck(text: string): (offset: number) => boolean {
  const mask = new Uint8Array(text.length);
  for (const { 0: quotation, index } of text.matchAll(INLINE_QUOTATION))
    mask.fill(1, index + 1, index + quotation.length);
  return (offset) => mask[offset] === 1;
}

/** Returns a predicate for whether an offset has an odd number of fences on both sides. Offsets must be ascending. */
function createFenceCheck(text: string): (offset: number) => boolean {
  const fenceOffsets = [...text.matchAll(/```[\w+#-]*[ \t\r]*$/gm)].map(({ index }) => index);
  let precedingCount = 0;
  return (offset) => {
    while ((fenceOffsets[precedingCount] ?? offset) < offset) precedingCount++;
    return precedingCount % 2 === 1 && fenceOffsets.length % 2 === 0;
  };
}

/**
 * Finds the reasoning blocks of `text`. A closing marker without an opening one ends a block that starts at offset 0,
 * because chat templates put the opening marker in the prompt.
 *
 * A marker is literal text if it is quoted, mentioned in a sentence, inside a code fence, or if `isInCode`, which is
 * called with ascending offsets, returns true. Code in reasoning may be unterminated, so a closing marker in code still
 * ends a block that no other marker ends.
 */
export function findReasoning(text: string, isInCode?: (offset: number) => boolean): Reasoning {
  const markers = [...text.matchAll(MARKER)];
  if (markers.length === 0) return { ranges: [], isUnclosed: false };
  const isQuoted = createQuotationCheck(text);
  const isFenced = createFenceCheck(text);
  let ranges: TextRange[] = [];
  let start: number | undefined;
  let fallbackEnd: number | undefined;
  for (const { 0: marker, index, groups } of markers) {
    if (isQuoted(index)) continue;
    const isOpening = groups?.opening !== undefined;
    const isCode = isFenced(index) || isInCode?.(index);
    const end = index + marker.length;
    if (start === undefined) {
      if (isCode || isMentioned(text, { start: index, end })) continue;
      if (isOpening) start = index;
      else ranges = [{ start: 0, end }];
    } else if (!isOpening && isCode) {
      fallbackEnd ??= end;
    } else if (!isOpening) {
      ranges.push({ start, end });
      start = undefined;
      fallbackEnd = undefined;
    }
  }
  if (start !== undefined) ranges.push({ start, end: fallbackEnd ?? text.length });
  return { ranges, isUnclosed: start !== undefined && fallbackEnd === undefined };
}

/** Returns the offset after the reasoning block that `text` starts with, or 0 if it starts with none. */
export function findAnswerOffset(text: string): number {
  const [first] = findReasoning(text).ranges;
  return first && text.slice(0, first.start).trim() === "" ? first.end : 0;
}

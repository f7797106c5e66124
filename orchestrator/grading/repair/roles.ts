/** Classifies a fenced block by the prose that introduces it. */
import type { FencedBlock } from "../reply.ts";

/** An `aside` is an alternative, a counterexample or an excerpt. A `correction` replaces earlier code. */
export type BlockRole = "aside" | "correction";

const VARIANT =
  /\b(?:alternativ|another (?:way|approach|option|version)|if you (?:want|need|prefer|would|'d)|(?:can|could) also)/i;
const CORRECTION =
  /\b(?:wait|oops|actually|sorry|apolog|mistake|bug|wrong|incorrect|corrected|fix|revised|final (?:answer|code|solution|version))/i;
const WARNING =
  /\b(?:common (?:mistake|pitfall|error|bug)|for comparison|(?:do not|don['’]t|never) (?:write|do) (?:this|it)|(?:na[iï]ve|wrong|incorrect|buggy) (?:version|approach|solution|implementation|way|code))|❌/i;
const REMEDY =
  /\b(?:so|instead|avoid|unlike|than|better|faster|correct(?:ed)?|fix\w*|improv\w*|optimi\w*|replac\w*)\b/i;
const ELISION = /^[ \t]+(?:\.{3}[ \t]*(?:#.*)?$|#[ \t]*(?:\.{3}|…|\(?rest of (?:the )?(?:code|function)))/im;

export function isPythonBlock({ language }: FencedBlock): boolean {
  return /^(?:i?py|$)/.test(language);
}

/** `introduction` is the prose between the block and the one before it. */
export function classifyBlock(block: FencedBlock, introduction: string): BlockRole | undefined {
  const sentences = introduction.trim().split(/\n|(?<=[.!?])\s/);
  const lastSentence = sentences.at(-1) ?? "";
  if (!isPythonBlock(block) || ELISION.test(block.code) || (WARNING.test(lastSentence) && !REMEDY.test(lastSentence)))
    return "aside";
  if (CORRECTION.test(introduction)) return "correction";
  return VARIANT.test(introduction) ? "aside" : undefined;
}

/** Truncates code to a model's context window using estimated token counts. */

import { estimateTokens } from "../../model/cost/token-estimates.ts";

/** Keeps as many whole lines from `keptSide` as fit in `maxTokens`, or as many characters if no line fits. */
function truncateText(keptSide: "start" | "end", text: string, maxTokens: number): string {
  const takeWithinBudget = (pieces: string[]): string => {
    let usedTokens = 0;
    const consumeTokens = (piece: string): boolean => {
      usedTokens += estimateTokens(piece);
      return usedTokens <= maxTokens;
    };
    return (
      keptSide === "start" ? pieces.filter(consumeTokens) : pieces.reverse().filter(consumeTokens).reverse()
    ).join("");
  };
  const lines = takeWithinBudget(text.split(/(?<=\n)/));
  return lines.trim() ? lines : takeWithinBudget([...text]);
}

export interface PromptParts {
  context: string;
  prompt: string;
  suffix: string;
}

/**
 * Removes the text farthest from the cursor. The prompt is guaranteed half of `maxTokens`, and each other part a
 * quarter. Unused tokens go to the prompt, then the context, then the suffix.
 */
export function fitToWindow(parts: PromptParts, maxTokens: number): PromptParts {
  const [context = 0, prompt = 0, suffix = 0] = [parts.context, parts.prompt, parts.suffix].map(estimateTokens);
  if (context + prompt + suffix <= maxTokens) return parts;
  const reservedSuffixTokens = Math.min(suffix, maxTokens / 4);
  const promptBudget = Math.min(prompt, maxTokens - Math.min(context, maxTokens / 4) - reservedSuffixTokens);
  const contextBudget = Math.min(context, maxTokens - promptBudget - reservedSuffixTokens);
  const suffixBudget = maxTokens - promptBudget - contextBudget;
  return {
    context: contextBudget < context ? truncateText("start", parts.context, contextBudget) : parts.context,
    prompt: promptBudget < prompt ? truncateText("end", parts.prompt, promptBudget) : parts.prompt,
    suffix: suffixBudget < suffix ? truncateText("start", parts.suffix, suffixBudget) : parts.suffix,
  };
}

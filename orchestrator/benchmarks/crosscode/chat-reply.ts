import { dropReasoning, parseFencedBlocks, stripSpecialTokens } from "../../grading/reply.ts";

function isInsideString(precedingText: string): boolean {
  return precedingText.slice(precedingText.lastIndexOf("\n") + 1).split(/["'`]/).length % 2 === 0;
}

/** Removes a leading repetition of the prompt's last lines from `code`, ignoring indentation. */
function stripRepeatedLines(code: string, prompt: string): string {
  const promptLines = prompt.split("\n").map((line) => line.trim());
  const cursorLine = promptLines.pop() ?? "";
  const promptText = `\n${promptLines.filter(Boolean).join("\n")}`;
  let remainder = code;
  let repeated = "";
  for (const { 0: line, index } of code.matchAll(/\S[^\n]*/g)) {
    if (line.startsWith(cursorLine) && (cursorLine || repeated) && promptText.endsWith(repeated))
      remainder = code.slice(index + cursorLine.length);
    repeated += `\n${line.trim()}`;
  }
  return remainder;
}

/** Removes a leading repetition of the receiver that ends the prompt, such as `self.items.`. */
function stripRepeatedReceiver(code: string, prompt: string): string {
  const receiver = /(?<![\w$.])(?:[\w$]+\.)+$/.exec(prompt.slice(prompt.lastIndexOf("\n") + 1))?.[0];
  if (!receiver || !code.trimStart().startsWith(receiver)) return code;
  // A single name is ambiguous: it may have a member of the same name, as in `datetime.datetime`.
  const isUnambiguous = /^(?:self|this|cls)\.$|\..*\./.test(receiver);
  return isUnambiguous ? code.trimStart().slice(receiver.length) : code;
}

/** Extracts the completion from a chat model's reply. `repairs` names the steps that changed the text. */
export function extractCompletion(reply: string, prompt: string, cursor: string): { text: string; repairs: string[] } {
  const steps: Record<string, (text: string) => string> = {
    reasoning: (text) => dropReasoning(text).answer,
    fence: (text) =>
      parseFencedBlocks(text)[0]?.code.replace(/\r?\n$/, "") ?? /^\s*(`+)([^`]+)\1\s*$/.exec(text)?.[2] ?? text,
    special_tokens: (text) => stripSpecialTokens(text, (offset) => isInsideString(text.slice(0, offset))),
    cursor: (text) => text.replace(cursor, ""),
    repeated_prompt: (text) => stripRepeatedReceiver(stripRepeatedLines(text, prompt), prompt),
  };
  let text = reply;
  const repairs: string[] = [];
  for (const [name, applyRepair] of Object.entries(steps)) {
    const repaired = applyRepair(text);
    if (repaired !== text) repairs.push(name);
    text = repaired;
  }
  return { text, repairs };
}

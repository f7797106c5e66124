import { loadSyntaxChecker } from "../../grading/python-syntax.ts";
import { cleanReply } from "../../grading/repair/extract.ts";
import { createLineValidator, type LineValidator } from "../../grading/repair/grammar.ts";
import { renderLines, splitLogicalLines } from "../../grading/repair/lines.ts";
import { parsePassage } from "../../grading/repair/statements.ts";
import { countValidLines } from "../../grading/repair/structure.ts";
import { parseFencedBlocks } from "../../grading/reply.ts";
import type { AgentMessage } from "../benchmark.ts";

/** The suffix of a base model's prompt, which its completion continues. */
export const COMPLETION_PREFIX = "def";

/**
 * Removes the prose around the code. Invalid code is left unchanged, because repairing it would test a different
 * function.
 */
function stripProse(text: string, isValidLine: LineValidator): string {
  const { runs, repairs } = parsePassage(splitLogicalLines(text), isValidLine);
  const hasOnlyProseRepairs = repairs.join() === "prose" && runs.flat().some(({ name }) => name);
  return hasOnlyProseRepairs ? renderLines(runs.flat().flatMap(({ lines }) => lines)) : text;
}

/**
 * Extracts the first block tagged python, else the first block, else the whole reply, preferring a block that defines a
 * function. `cutOff` is true if the token limit ended the reply inside that code.
 */
export async function extractCode(
  message: AgentMessage | undefined,
  raw: boolean,
): Promise<{ code: string; cutOff: boolean }> {
  const { content = "", continues = false, truncated = false } = message ?? {};
  const reply = continues ? COMPLETION_PREFIX + content.replace(/^\w/, " $&") : content;
  // The grammar accepts backticks as Python 2 syntax, so a reply that contains them needs the slower check.
  if (raw || (!reply.includes("`") && (await loadSyntaxChecker())(reply))) return { code: reply, cutOff: truncated };
  const isValidLine = await createLineValidator();
  const lines = splitLogicalLines(reply);
  if (countValidLines(lines, isValidLine) === lines.length) return { code: reply, cutOff: truncated };
  const text = cleanReply(reply, isValidLine)?.text ?? "";
  const hasFunctionDefinition = (code: string): boolean => /^\s*(async\s+)?def\s/m.test(code);
  const blocks = parseFencedBlocks(text);
  const rankedBlocks = [...blocks.filter(({ language }) => language.startsWith("py")), ...blocks];
  const leadingText = text.slice(0, blocks[0]?.start);
  const block =
    rankedBlocks.find(({ code }) => hasFunctionDefinition(code)) ??
    (hasFunctionDefinition(leadingText) ? undefined : rankedBlocks[0]);
  if (block && !continues) return { code: block.code, cutOff: truncated && !block.closed };
  return { code: stripProse(leadingText, isValidLine), cutOff: truncated && blocks.length === 0 };
}

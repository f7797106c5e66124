import { dropReasoning, parseFencedBlocks } from "../../grading/reply.ts";

export type ScriptLanguage = "bash" | "python";

const PYTHON_LINE =
  /^(#!.*python|import\s+[\w.]+|from\s+\S+\s+import\b|(async\s+)?def\s|class\s|@\w|"""|'''|[\w.]+(\s*,\s*[\w.]+)*\s+=\s|(\w+=)?[A-Za-z_][\w.]*\((?!\)\s*\{)|(if|for|while|with|try)\b.*:$)/;
const SHELL_LINE = /^(#!|(\w+=\S*\s+)*(?!\w+=)[\w./~$"[(-]\S*(\s|$))/;

/** Returns the language of the first line that is valid in only one of bash and Python. */
export function detectLanguage(code: string, fallback: ScriptLanguage): ScriptLanguage {
  for (const line of code.split("\n").map((text) => text.trim())) {
    if (PYTHON_LINE.test(line)) return "python";
    if (SHELL_LINE.test(line)) return "bash";
  }
  return fallback;
}

/** Other labels mark sample output or a configuration file. */
const CODE_LABEL = /^(i?py(thon)?\d?|(ba|z)?sh(ell)?(-?script)?|)$/i;

function extractCodeBlocks(text: string): string[] {
  // Scripts use tildes as comment separators, so tilde fences are ignored.
  const blocks = parseFencedBlocks(text, (offset) => text[offset] === "~").filter(({ code }) => code.trim());
  const labelled = blocks.filter(({ language }) => CODE_LABEL.test(language));
  return (labelled.length > 0 ? labelled : blocks).map(({ code }) => code);
}

/**
 * Extracts the code after a reply's reasoning, with LF line endings. If the reply has fences, joins the blocks of one
 * language.
 */
export function extractCode(reply: string): { code: string; repairs: string[] } {
  const normalized = reply.replaceAll("\r\n", "\n");
  const text = dropReasoning(normalized).answer;
  const repairs = [normalized === reply ? [] : "line_ends", text === normalized ? [] : "reasoning"].flat();
  const blocks = extractCodeBlocks(text);
  // A script that writes Markdown also contains fences, but only inside a here-document or a string.
  const hasQuotedFence = /<<-?\s*['"]?\w|"""|'''/.test(text.slice(0, Math.max(0, text.indexOf("```"))));
  if (blocks.length === 0 || hasQuotedFence) return { code: text, repairs };
  const language = blocks.some((block) => detectLanguage(block, "bash") === "python") ? "python" : "bash";
  return {
    code: blocks.filter((block) => detectLanguage(block, language) === language).join("\n"),
    repairs: [...repairs, "fence"],
  };
}

import { type Node, withPythonTree } from "../../grading/python-syntax.ts";

/** A missing token that the parser inserted does not count as an error. */
function hasErrorNode(node: Node): boolean {
  return node.isError || (node.hasError && node.children.some(hasErrorNode));
}

function isMissingHandler(statement: Node): boolean {
  const hasClause = (clause: string): boolean => statement.children.some(({ type }) => type === `${clause}_clause`);
  return !hasClause("except") && (!hasClause("finally") || hasClause("else"));
}

/** Detects code that our grammar accepts but the official scorer's, tree-sitter-python 0.20.4, rejects. */
function isRejectedByOfficialGrammar(source: string, root: Node): boolean {
  if (source.endsWith("\\") && root.descendantForIndex(source.length - 1)?.type !== "comment") return true;
  return /\btry\s*:/.test(source) && root.descendantsOfType("try_statement").some(isMissingHandler);
}

/**
 * Returns the shortest non-empty prefix of `prediction` that precedes a newline and parses without error after
 * `prompt`.
 */
export async function extractFirstPythonStatement(prompt: string, prediction: string): Promise<string | undefined> {
  for (let end = prediction.indexOf("\n", 1); end > 0; end = prediction.indexOf("\n", end + 1)) {
    const source = prompt + prediction.slice(0, end);
    if (await withPythonTree(source, (root) => !hasErrorNode(root) && !isRejectedByOfficialGrammar(source, root)))
      return prediction.slice(0, end);
  }
  return undefined;
}

import { createRequire } from "node:module";
import type { Node, Parser } from "web-tree-sitter";

export type { Node };

async function loadParser(): Promise<Parser> {
  const { Language, Parser } = await import("web-tree-sitter");
  await Parser.init();
  const grammar = createRequire(import.meta.url).resolve("@vscode/tree-sitter-wasm/wasm/tree-sitter-python.wasm");
  return new Parser().setLanguage(await Language.load(grammar));
}

let parser: Promise<Parser> | undefined;

/**
 * Calls `visitTree` with the syntax tree of `source`, then frees the tree. Invalid syntax yields error nodes. No code
 * is executed.
 */
export async function withPythonTree<T>(source: string, visitTree: (root: Node) => T): Promise<T> {
  parser ??= loadParser();
  const tree = (await parser).parse(source);
  if (!tree) throw new Error("The Python parser returned no syntax tree.");
  try {
    return visitTree(tree.rootNode);
  } finally {
    tree.delete();
  }
}

/**
 * Returns a predicate for whether the grammar accepts a source text. It stops at the first error, because error
 * recovery is slow.
 */
export async function loadSyntaxChecker(): Promise<(source: string) => boolean> {
  parser ??= loadParser();
  const loadedParser = await parser;
  return (source) => {
    const tree = loadedParser.parse(source, null, { progressCallback: (state) => state.hasError });
    if (!tree) {
      // Otherwise the next parse would resume this one.
      loadedParser.reset();
      return false;
    }
    const accepted = !tree.rootNode.hasError;
    tree.delete();
    return accepted;
  };
}

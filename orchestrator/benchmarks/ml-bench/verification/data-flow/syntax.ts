import { type Node, withPythonTree } from "../../../../grading/python-syntax.ts";

const MAX_DEPTH = 200;
/** Builtins that the analysis models. A wildcard import of unknown content is assumed not to shadow them. */
export const BUILTIN_PATTERN =
  /^(print|open|range|len|int|float|str|list|tuple|dict|exit|quit|exec|eval|[gs]etattr|globals)$/;

/** A named node of a Python syntax tree. Unlike tree-sitter's nodes, it outlives the parse. */
export interface SyntaxNode {
  type: string;
  text: string;
  /** Its role in its parent, such as `condition`. */
  field: string | null;
  /** Its own keywords and operators, joined by spaces. */
  operator: string;
  /** Without comments. */
  children: SyntaxNode[];
}

function copyNode(node: Node, source: string, field: string | null, depth: number): SyntaxNode {
  const text = source.slice(node.startIndex, node.endIndex);
  if (depth > MAX_DEPTH) return { type: "ERROR", text, field, operator: "", children: [] };
  const operators: string[] = [];
  const children: SyntaxNode[] = [];
  for (const [index, child] of node.children.entries()) {
    if (!child.isNamed) operators.push(child.type);
    else if (!/^(comment|line_continuation)$/.test(child.type))
      children.push(copyNode(child, source, node.fieldNameForChild(index), depth + 1));
  }
  return { type: node.type, text, field, operator: operators.join(" "), children };
}

export function parsePython(source: string): Promise<SyntaxNode> {
  return withPythonTree(source, (root) => copyNode(root, source, null, 0));
}

export function getField(node: SyntaxNode | undefined, field: string): SyntaxNode | undefined {
  return node?.children.find((child) => child.field === field);
}

export function* walkTree(node: SyntaxNode): Generator<SyntaxNode> {
  yield node;
  for (const child of node.children) yield* walkTree(child);
}

/** Returns the text of a literal, or of a sequence of literals, and `undefined` for any other expression. */
export function getLiteralText(node: SyntaxNode | undefined): string | undefined {
  const isLiteral = ({ type }: SyntaxNode): boolean =>
    /^(string(_\w+)?|escape_sequence|integer|float|true|false|none|unary_operator|list|tuple)$/.test(type);
  return node && walkTree(node).every(isLiteral) ? node.text.replace(/^[ru]?(['"])(.*)\1$/is, "$2") : undefined;
}

/** Returns the top-level packages that a program imports. */
export function listImports(root: SyntaxNode): string[] {
  return [...walkTree(root)]
    .filter(({ type }) => /^import_(from_)?statement$/.test(type))
    .flatMap(({ type, children }) => (type === "import_statement" ? children : children.slice(0, 1)))
    .flatMap(({ text }) => /^\w+/.exec(text) ?? []);
}

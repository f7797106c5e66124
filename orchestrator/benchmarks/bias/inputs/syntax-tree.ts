import type { TreeCursor } from "web-tree-sitter";
import { withPythonTree } from "../../../grading/python-syntax.ts";
import type { PythonValue } from "../../../grading/values/value.ts";

const MAX_DEPTH = 300;
const ESCAPES: Record<string, string> = { n: "\n", t: "\t", r: "\r", "\n": "", "\\": "\\", "'": "'", '"': '"' };

/** A syntax tree as plain data, which is much faster to traverse repeatedly than the parser's tree. */
export interface SyntaxNode {
  type: string;
  /** The node's field name in its parent. */
  fieldName: string | null;
  text: string;
  children: SyntaxNode[];
  /** Its keywords and punctuation. */
  tokens: string[];
}

function copySubtree(cursor: TreeCursor, type: string, source: string, depth: number): SyntaxNode {
  const text = source.slice(cursor.startIndex, cursor.endIndex);
  const node: SyntaxNode = { type, fieldName: cursor.currentFieldName, text, children: [], tokens: [] };
  if (depth > MAX_DEPTH || !cursor.gotoFirstChild()) return node;
  do {
    const kind = cursor.nodeType;
    if (!cursor.nodeIsNamed) node.tokens.push(kind);
    else if (kind !== "comment" && kind !== "line_continuation")
      node.children.push(copySubtree(cursor, kind, source, depth + 1));
  } while (cursor.gotoNextSibling());
  cursor.gotoParent();
  return node;
}

export function parseSyntaxTree(code: string): Promise<SyntaxNode> {
  // Python treats a lone CR as a line terminator, but the grammar does not.
  const source = code.replace(/\r(?!\n)/g, "\n");
  return withPythonTree(source, (root) => {
    const cursor = root.walk();
    const tree = copySubtree(cursor, root.type, source, 0);
    cursor.delete();
    return tree;
  });
}

export function getChild(node: SyntaxNode | undefined, fieldName: string): SyntaxNode | undefined {
  return node?.children.find((child) => child.fieldName === fieldName);
}

export function listDescendants(node: SyntaxNode | undefined, nodes: SyntaxNode[] = []): SyntaxNode[] {
  if (node) nodes.push(node);
  for (const child of node?.children ?? []) listDescendants(child, nodes);
  return nodes;
}

function unescapeString(text: string): string {
  return text.replace(/\\(x\w{2}|u\w{4}|.)/gs, (match, code: string) =>
    code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? match),
  );
}

/** The value of a number, a plain string, `True`, `False` or `None`. */
export function parseLiteral({ type, text, children }: SyntaxNode): PythonValue | undefined {
  if (type === "true" || type === "false") return type === "true";
  if (type === "none") return null;
  if (type === "integer" || type === "float") {
    const number = Number(text.replaceAll("_", ""));
    if (!Number.isFinite(number)) return undefined;
    return type === "float" ? number : BigInt(text.replaceAll("_", ""));
  }
  if (type !== "string" || children.some((child) => child.type === "interpolation")) return undefined;
  const content = children.find((child) => child.type === "string_content")?.text ?? "";
  return /r/i.test(children[0]?.text ?? "") ? content : unescapeString(content);
}

export interface PythonParameter {
  name: string;
  passed: "position" | "name" | "*" | "**";
  annotation?: SyntaxNode;
  defaultValue?: SyntaxNode;
}

export function parseParameters(definition: SyntaxNode): PythonParameter[] {
  const nodes = getChild(definition, "parameters")?.children ?? [];
  const separatorIndex = nodes.findIndex(({ type }) => type === "positional_separator");
  return nodes.flatMap((node, index): PythonParameter[] => {
    const [, stars, name] = /^(\*{0,2})\s*(\p{ID_Continue}+)/u.exec(node.text) ?? [];
    if (!name) return [];
    const passed = (stars as "*" | "**" | "") || (index < separatorIndex ? "position" : "name");
    return [{ name, passed, annotation: getChild(node, "type"), defaultValue: getChild(node, "value") }];
  });
}

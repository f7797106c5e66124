import { type Node, withPythonTree } from "../../grading/python-syntax.ts";

/** One entry of a row's `arguments`. */
export interface RequiredArgument {
  name: string;
  /** The value as Python's `str` formats it, which ML-Bench's official rule searches for. */
  text: string;
  /** Its scalar values: several for a list, none for `None`. */
  values: string[];
}

const ESCAPES: Record<string, string> = {
  n: "\n",
  t: "\t",
  r: "\r",
  "\n": "",
  "\\": "\\",
  "'": "'",
  '"': '"',
  "/": "/",
};
const CONSTANTS: Record<string, unknown> = { true: true, false: false, none: null, null: null };

/** A Python float, which prints `5.0` where JavaScript prints `5`, and `1e-05` for `0.00001`. */
class PythonFloat {
  readonly text: string;

  constructor(value: number) {
    const exponential = value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e16);
    if (exponential) this.text = value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
    else this.text = Number.isInteger(value) ? value.toFixed(1) : String(value);
  }
}

class PythonTuple extends Array<unknown> {}

function formatPythonValue(value: unknown, nested: boolean): string {
  const formatItem = (item: unknown): string => formatPythonValue(item, true);
  if (typeof value === "string") return nested ? `'${value}'` : value;
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : new PythonFloat(value).text;
  if (value instanceof PythonFloat) return value.text;
  if (value instanceof PythonTuple) return `(${value.map(formatItem).join(", ")}${value.length === 1 ? "," : ""})`;
  if (Array.isArray(value)) return `[${value.map(formatItem).join(", ")}]`;
  if (typeof value === "boolean") return value ? "True" : "False";
  if (value === null) return "None";
  return `{${Object.entries(value as object)
    .map(([key, item]) => `'${key}': ${formatItem(item)}`)
    .join(", ")}}`;
}

function flattenScalars(value: unknown): string[] {
  if (value === null) return [];
  if (typeof value !== "object" || value instanceof PythonFloat) return [formatPythonValue(value, false)];
  return Object.values(value).flatMap(flattenScalars);
}

function parseStringLiteral(node: Node): string {
  const body = node.text.slice(node.firstChild?.text.length, -(node.lastChild?.text.length ?? 1));
  if (/^\w*r/i.test(node.firstChild?.text ?? "")) return body;
  return body.replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)/gs, (match, code: string) =>
    code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? match),
  );
}

function parseLiteral(node: Node | null | undefined): unknown {
  const children = node?.namedChildren.filter((child) => child.type !== "comment") ?? [];
  const text = node?.text ?? "";
  switch (node?.type) {
    case "module":
    case "expression_statement":
    case "parenthesized_expression":
      if (children.length === 1) return parseLiteral(children[0]);
      break;
    case "dictionary":
      return Object.fromEntries(children.map((pair) => [parseLiteral(pair.firstChild), parseLiteral(pair.lastChild)]));
    case "list":
    case "set":
      return children.map(parseLiteral);
    case "tuple":
      return PythonTuple.from(children.map(parseLiteral));
    case "string":
      return parseStringLiteral(node);
    case "concatenated_string":
      return children.map(parseStringLiteral).join("");
    case "integer":
    case "float":
    case "unary_operator": {
      const value = Number(text.replaceAll("_", ""));
      if (!Number.isNaN(value)) return /[.e]/i.test(text) ? new PythonFloat(value) : value;
      break;
    }
    default:
      if (Object.hasOwn(CONSTANTS, text.toLowerCase())) return CONSTANTS[text.toLowerCase()];
  }
  throw new Error(`${JSON.stringify(text.slice(0, 40))} is not a literal`);
}

/** Reads `arguments`: an object, or the text of a Python or JSON dictionary, which is parsed and never evaluated. */
export async function parseArguments(rawArguments: string | Record<string, unknown>): Promise<RequiredArgument[]> {
  const dictionary =
    typeof rawArguments === "string"
      ? await withPythonTree(rawArguments.trim() || "{}", (root) => {
          if (root.hasError) throw new Error("it does not parse");
          return parseLiteral(root);
        })
      : // Parquet gives each row the union of all rows' keys.
        Object.fromEntries(Object.entries(rawArguments).filter(([, value]) => value !== null && value !== undefined));
  if (dictionary?.constructor !== Object) throw new Error("it is not a dictionary");
  return Object.entries(dictionary).map(([name, value]) => ({
    name,
    text: formatPythonValue(value, false),
    values: flattenScalars(value),
  }));
}

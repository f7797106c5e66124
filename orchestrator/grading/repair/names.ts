/** Determines the global names that a top-level statement binds, mutates and uses, without a syntax tree. */
import { KEYWORDS } from "./grammar.ts";
import { getDefinedName, getFirstWord, getIndentColumn, type LogicalLine } from "./lines.ts";

export interface NameUsage {
  /** Names that it imports, defines or assigns. */
  binds: Set<string>;
  /** Names that it may mutate: `table[0] = 1`, `table.append(1)`, `fill(table)`. */
  changes: Set<string>;
  /** Free names that it reads, at load time or when called. */
  uses: Set<string>;
}

const NAME = /(?<![.\p{ID_Continue}])[\p{ID_Start}_]\p{ID_Continue}*(?![\p{ID_Continue}"])/gu;
const KEYWORD_ARGUMENT = /([(,]\s*)\w+\s*=(?!=)/g;
const INNER_VARIABLES = /(?<!^|^async )\bfor\b(.{1,200}?)\bin\b|\blambda\b([^:=]{0,200})/g;

export function extractIdentifiers(code: string): string[] {
  return (code.match(NAME) ?? []).filter((name) => !KEYWORDS.has(name));
}

/** Removes brackets nested deeper than `maxDepth` with their contents, replacing the outermost with "()". */
function collapseBrackets(code: string, maxDepth: number): string {
  let depth = 0;
  return code.replace(/[([{]|[)\]}]|[^()[\]{}]+/g, (token) => {
    if ("([{".includes(token)) return ++depth <= maxDepth ? token : depth === maxDepth + 1 ? "()" : "";
    if (")]}".includes(token)) return depth-- <= maxDepth ? token : "";
    return depth <= maxDepth ? token : "";
  });
}

function extractParameterNames(line: LogicalLine): string[] {
  const list = collapseBrackets(line.code, 1).slice(line.code.indexOf("("));
  return [...list.matchAll(/[(,][\s*]*(\p{ID_Continue}+)/gu)].map((match) => match[1] ?? "");
}

function extractImportedNames(code: string): string[] {
  const list = code.slice(code.search(/\bimport\b/) + "import".length).split(";")[0] ?? "";
  return list.split(",").flatMap((item) => (item.includes("*") ? "*" : (extractIdentifiers(item).at(-1) ?? [])));
}

/** The names that one line assigns, and those whose items or attributes it assigns. */
function extractAssignmentTargets(line: LogicalLine): { plain: string[]; inPlace: string[] } {
  const { code } = line;
  const name = getDefinedName(line);
  if (name) return { plain: [name], inPlace: [] };
  if (/\bimport\b/.test(code)) return { plain: extractImportedNames(code), inPlace: [] };
  const plain = [...code.matchAll(/\bas\s+(\w+)|\b(\w+)\s*:=/g)].map((match) => match[1] ?? match[2] ?? "");
  const inPlace: string[] = [];
  const loop = /^(?:async )?for\b(.*?)\bin\b/.exec(code);
  for (const variable of extractIdentifiers(loop?.[1] ?? "")) plain.push(variable);
  if (!code.includes("=")) return { plain, inPlace };
  const flat = (
    code.startsWith("(") || code.startsWith("[") ? collapseBrackets(code, 1) : collapseBrackets(code, 0)
  ).split(";");
  for (const statement of flat) {
    const simple = KEYWORDS.has(getFirstWord(line))
      ? statement.slice(statement.indexOf(":") + 1 || Infinity)
      : statement;
    for (const side of (simple.split(/\blambda\b/)[0] ?? "").split(/(?<![=!<>:])=(?!=)|<<=|>>=/).slice(0, -1))
      for (const target of (side.split(":")[0] ?? "").split(","))
        (/\w\s*[.(]/.test(target) ? inPlace : plain).push(...extractIdentifiers(target).slice(0, 1));
  }
  return { plain, inPlace };
}

function extractReferencedNames(line: LogicalLine): string[] {
  const word = getFirstWord(line);
  if ((word === "import" || word === "from") && !line.code.includes(";")) return [];
  const inner = new Set(
    [...line.code.matchAll(INNER_VARIABLES)].flatMap((match) => extractIdentifiers(match[1] ?? match[2] ?? "")),
  );
  const code = line.code.includes("(") ? line.code.replace(KEYWORD_ARGUMENT, "$1") : line.code;
  const names = extractIdentifiers(code + line.embedded).filter((name) => !inner.has(name));
  return word === "def" || word === "class" ? names.slice(1) : names;
}

interface Scope {
  column: number;
  binds: Set<string>;
  uses: Set<string>;
  globals: Set<string>;
}

/** Analyzes the names in a valid statement. Each function in it has a separate scope. */
export function analyzeNames(statement: LogicalLine[]): NameUsage {
  const createScope = (indentColumn: number, binds: string[]): Scope => ({
    column: indentColumn,
    binds: new Set(binds),
    uses: new Set(),
    globals: new Set(),
  });
  const module = createScope(-1, []);
  const changes = new Set<string>();
  const scopeStack: Scope[] = [];
  let scope = module;
  const closeScopes = (indentColumn: number): void => {
    while (scope.column >= indentColumn) {
      const inner = scope;
      scope = scopeStack.pop() ?? module;
      for (const name of inner.uses) if (!inner.binds.has(name)) scope.uses.add(name);
      for (const name of inner.globals) module.uses.add(name);
    }
  };
  for (const line of statement) {
    closeScopes(getIndentColumn(line));
    const word = getFirstWord(line);
    const { plain, inPlace } = extractAssignmentTargets(line);
    const referencedNames = extractReferencedNames(line);
    for (const name of plain) scope.binds.add(name);
    if (scope === module && word !== "def" && word !== "class") {
      const isCall = /(?:^|:\s*)(?!print\b)[\w.[\]]+\(|^del\b/.test(line.code) && word !== "assert";
      for (const name of isCall ? referencedNames : inPlace) changes.add(name);
    }
    if (word === "def" || word === "class") {
      const parameterNames = word === "def" ? extractParameterNames(line) : [];
      // A default such as `memo=memo` reads the outer name.
      for (const name of parameterNames)
        if (line.code.includes(`=${name}`) || line.code.includes(`= ${name}`)) scope.uses.add(name);
      scopeStack.push(scope);
      scope = createScope(getIndentColumn(line), parameterNames);
    }
    for (const name of referencedNames) (word === "global" ? scope.globals : scope.uses).add(name);
  }
  closeScopes(0);
  return { binds: module.binds, changes, uses: module.uses };
}

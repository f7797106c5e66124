/** Static analysis of what a top-level statement does when the program is loaded. */

import { extractIdentifiers, type NameUsage } from "./names.ts";
import type { TopLevelStatement } from "./statements.ts";

export type AnalyzedStatement = TopLevelStatement & NameUsage;

const createWordSet = (list: string): ReadonlySet<string> => new Set(list.split(/\s+/));

/** Built-ins that neither read input nor terminate the process. */
export const SAFE_BUILTINS =
  createWordSet(`True False None Exception ValueError TypeError __name__ abs all any bin bool bytes chr
  classmethod complex dict divmod enumerate filter float frozenset hex id int isinstance iter len list map max min next
  object ord pow print property range reversed round set sorted staticmethod str sum tuple type zip`);
const STANDARD_MODULES =
  createWordSet(`__future__ abc argparse array ast bisect cmath collections copy csv dataclasses datetime
  decimal doctest enum fractions functools hashlib heapq io itertools json logging math operator os pathlib pprint random
  re statistics string sys time timeit typing unittest`);

const GLOBAL_SETTING_PATTERN =
  /\b(?:setrecursionlimit|set_int_max_str_digits|[gs]etcontext|setlocale|seterr|seed|stack_size)\(/;
const USAGE_PATTERN =
  /^assert\b|(?<![\w.])(?:print|input|exit|quit|open)\(|\b(?:sys\.(?:stdin|exit|argv)|unittest\.main|testmod)\b/;
const MAIN_GUARD = /^if[\s(]*(?:__name__\s*==\s*"0"|"0"\s*==\s*__name__)[\s)]*:/;

export const hasMatchingLine = ({ lines }: TopLevelStatement, pattern: RegExp): boolean =>
  lines.some(({ code }) => pattern.test(code));

/** The module that an import statement names first. */
export function getImportedModule({ lines }: TopLevelStatement): string | undefined {
  return /^(?:import|from)\b\s*(\w+|\.)/.exec(lines[0]?.code ?? "")?.[1];
}

/** Graders load a program as a module, so code under a `__main__` guard never runs. */
export function isUnderMainGuard({ lines }: TopLevelStatement): boolean {
  return lines.every((line, index) => (index === 0 ? MAIN_GUARD.test(line.code) : line.indent !== ""));
}

/** Whether the statement is example code: it calls the entry point, asserts, prints or reads input. */
export function isUsageExample(statement: AnalyzedStatement, entryPoint: string): boolean {
  return statement.uses.has(entryPoint) || hasMatchingLine(statement, USAGE_PATTERN);
}

/** Whether it changes how the interpreter or a library behaves. */
export function isGlobalSetting(statement: TopLevelStatement): boolean {
  return !statement.name && hasMatchingLine(statement, GLOBAL_SETTING_PATTERN);
}

/** Whether executing the statement can neither fail nor hang, given the names in `defined`. */
export function isSafeToLoad(statement: AnalyzedStatement, defined: ReadonlySet<string>): boolean {
  const { lines, name, uses, binds } = statement;
  const module = getImportedModule(statement);
  if (module) return STANDARD_MODULES.has(module);
  if (isUnderMainGuard(statement)) return true;
  if (!name) {
    if (hasMatchingLine(statement, /^(?:assert|raise|while)\b/)) return false;
    const assigned = lines.length === 1 ? /^(\w+)\s*=[^=]/.exec(lines[0]?.code ?? "")?.[1] : undefined;
    const code = lines.map((line) => line.code + line.embedded).join(" ");
    const referencedNames = extractIdentifiers(code.slice(assigned?.length)).filter((identifier) =>
      uses.has(identifier),
    );
    return referencedNames.every(
      (identifier) => SAFE_BUILTINS.has(identifier) && !binds.has(identifier) && !defined.has(identifier),
    );
  }
  // Decorators, base classes, annotations, defaults and a class body are evaluated at definition time.
  const classBodyIndent = hasMatchingLine(statement, /^class\b/)
    ? lines.find((line) => line.indent !== "")?.indent
    : "";
  const header = lines.filter(({ indent }) => indent === "" || indent === classBodyIndent).map(({ code }) => code);
  const evaluated = extractIdentifiers(header.join(" ")).filter(
    (identifier) => uses.has(identifier) && identifier !== name,
  );
  const hasStarImport = defined.has("*") && !hasMatchingLine(statement, /^@/);
  return hasStarImport || evaluated.every((identifier) => SAFE_BUILTINS.has(identifier) || defined.has(identifier));
}

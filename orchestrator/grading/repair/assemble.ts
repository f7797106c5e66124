/** Builds a program from one definition of the entry point and its dependencies, without example or test code. */
import { collectDependencies } from "./dependencies.ts";
import {
  type AnalyzedStatement,
  getImportedModule,
  hasMatchingLine,
  isGlobalSetting,
  isSafeToLoad,
  isUnderMainGuard,
  isUsageExample,
} from "./effects.ts";
import { analyzeNames } from "./names.ts";
import type { TopLevelStatement } from "./statements.ts";
import { hasReturnValue } from "./structure.ts";

export interface AssemblyInput {
  entryPoint: string;
  selected: TopLevelStatement;
  /** The contiguous statements that include `selected`. */
  run: TopLevelStatement[];
  /** The statements before and after `run`, from the prompt and the rest of the reply. */
  earlier: TopLevelStatement[];
  later: TopLevelStatement[];
}

type AnalyzedSource = AnalyzedStatement & { source: TopLevelStatement };

const analyzeStatement = (source: TopLevelStatement): AnalyzedSource => ({
  ...source,
  ...analyzeNames(source.lines),
  source,
});

function isEntryPointRedefinition(statement: TopLevelStatement, entryPoint: string): boolean {
  if (statement.name) return statement.name === entryPoint;
  const code = statement.lines[0]?.code ?? "";
  return (
    (code.startsWith("from ") && code.endsWith(` import ${entryPoint}`)) ||
    code.startsWith(`${entryPoint} = ${entryPoint}(`)
  );
}

/** Removes statements after `selected` that redefine the entry point or replace a helper with a stub. */
function removeRedefinitions({ run, selected, entryPoint }: AssemblyInput): TopLevelStatement[] {
  const position = run.indexOf(selected);
  const implementedNames = new Set<string | undefined>();
  return run.filter((statement, index) => {
    const hasResult = statement.name !== undefined && hasReturnValue(statement.lines);
    if (hasResult) implementedNames.add(statement.name);
    return (
      index <= position ||
      !(isEntryPointRedefinition(statement, entryPoint) || (!hasResult && implementedNames.has(statement.name)))
    );
  });
}

/**
 * Returns the statements kept even if the function does not reference them: all setup above it, and settings and setup
 * calls anywhere.
 */
function findRootStatements(
  main: AnalyzedSource[],
  before: AnalyzedSource[],
  { selected, entryPoint }: AssemblyInput,
): AnalyzedSource[] {
  const position = main.findIndex(({ source }) => source === selected);
  const isNotUsage = (part: AnalyzedSource): boolean => !isUsageExample(part, entryPoint);
  const procedures = new Set(
    main.flatMap((part) => (part.name && isNotUsage(part) && !hasReturnValue(part.lines) ? part.name : [])),
  );
  const isSetupStatement = (part: AnalyzedSource, index: number): boolean =>
    index < position
      ? hasMatchingLine(part, /[=(]|\bimport\b/)
      : [...part.changes].some((name) => procedures.has(name));
  return [
    ...main.filter(
      (part, index) => index === position || (!part.name && isSetupStatement(part, index) && isNotUsage(part)),
    ),
    ...[...before, ...main].filter((part) => part.binds.has("*") || (isGlobalSetting(part) && isNotUsage(part))),
  ];
}

export function assembleProgram(input: AssemblyInput): { statements: TopLevelStatement[]; repairs: string[] } {
  const { entryPoint, run } = input;
  const main = removeRedefinitions(input).map(analyzeStatement);
  const starImportedModules = new Set(
    main.flatMap((part) => (part.binds.has("*") ? (getImportedModule(part) ?? []) : [])),
  );
  const canProvideDependency = (statement: TopLevelStatement): boolean =>
    !isEntryPointRedefinition(statement, entryPoint) &&
    !isUnderMainGuard(statement) &&
    !(hasMatchingLine(statement, /^from\b/) && starImportedModules.has(getImportedModule(statement) ?? ""));
  const before = input.earlier.filter(canProvideDependency).map(analyzeStatement);
  const after = input.later.filter(canProvideDependency).map(analyzeStatement);
  const unguarded = main.filter((part) => !isUnderMainGuard(part));
  const needed = collectDependencies(
    findRootStatements(unguarded, before, input),
    unguarded,
    [...before, ...after],
    entryPoint,
  );
  const prefix = [...before, ...after.filter(getImportedModule)].filter((part) => needed.has(part));
  const defined = new Set(prefix.flatMap(({ binds }) => [...binds]));
  const body = main.filter((part) => {
    if (!needed.has(part) && !isSafeToLoad(part, defined)) return false;
    for (const name of part.binds) defined.add(name);
    return true;
  });
  const suffix = after.filter((part) => needed.has(part) && !getImportedModule(part));
  return {
    statements: [...prefix, ...body, ...suffix].map(({ source }) => source),
    repairs: [
      ...(main.length < run.length ? ["redefinition"] : []),
      ...(body.length < main.length ? ["trailing_code"] : []),
    ],
  };
}

/** Dependency analysis of top-level statements. */
import {
  type AnalyzedStatement,
  getImportedModule,
  hasMatchingLine,
  isUsageExample,
  SAFE_BUILTINS,
} from "./effects.ts";

const isDataStatement = (statement: AnalyzedStatement): boolean => !statement.name && !getImportedModule(statement);

/** Maps each name to the statements that define or mutate it. */
function indexProviders<T extends AnalyzedStatement>(main: T[], others: T[], entryPoint: string): Map<string, T[]> {
  const statements = [...main, ...others];
  const local = new Set(main.flatMap(({ binds }) => [...binds]));
  const data = new Set(statements.filter(isDataStatement).flatMap(({ binds }) => [...binds]));
  const definitions = new Map(statements.map((statement) => [statement.name, statement]));
  const getMutatedNames = (statement: T, name: string): string[] => {
    const callee = definitions.get(name);
    if (!callee) return data.has(name) ? [name] : [];
    if (statement.lines.some(({ code }) => code.startsWith(`${name}.`))) return [name];
    // A call may populate a table, or warm a cache to limit recursion depth.
    if (name === entryPoint && !hasMatchingLine(statement, /^for\b/)) return [];
    return [...[...callee.uses].filter((used) => data.has(used)), ...(hasMatchingLine(callee, /^@/) ? [name] : [])];
  };
  const providers = new Map<string, T[]>();
  for (const [index, statement] of statements.entries()) {
    const isExampleCode =
      hasMatchingLine(statement, /^assert\b|\binput\(/) ||
      (hasMatchingLine(statement, /^print\(/) && statement.uses.has(entryPoint));
    const mutatedNames = isExampleCode
      ? []
      : [...statement.changes].flatMap((name) => getMutatedNames(statement, name));
    const isExternal = index >= main.length;
    for (const name of new Set([...statement.binds, ...mutatedNames])) {
      // In `sum = add(1, 2)`, an example shadows the built-in; it does not provide it.
      const shadows =
        SAFE_BUILTINS.has(name) && isDataStatement(statement) && (isExternal || isUsageExample(statement, entryPoint));
      if (shadows || (isExternal && local.has(name))) continue;
      if (!providers.get(name)?.push(statement)) providers.set(name, [statement]);
    }
  }
  return providers;
}

/** Returns `roots` and their transitive dependencies. A name resolves to `others` only if `main` does not define it. */
export function collectDependencies<T extends AnalyzedStatement>(
  roots: T[],
  main: T[],
  others: T[],
  entryPoint: string,
): Set<T> {
  const providers = indexProviders(main, others, entryPoint);
  const needed = new Set(roots);
  for (const statement of needed)
    for (const name of statement.name ? [statement.name, ...statement.uses] : statement.uses) {
      for (const provider of providers.get(name) ?? []) needed.add(provider);
      providers.delete(name);
    }
  return needed;
}

import { registerHooks } from "node:module";

/** A user's files, by their URLs. */
export interface ModuleGraph {
  /** What `proctor` resolves to. */
  library: string;
  files: Record<string, { imports: Record<string, string>; source?: string }>;
}

/**
 * Makes `import` resolve and load the files of `graph` as esbuild did. `require` keeps Node's own rules: it must return
 * a JSON file's value, not a module whose default export is that value.
 */
export function registerModuleGraph({ library, files }: ModuleGraph): void {
  registerHooks({
    resolve(specifier, context, nextResolve) {
      if (specifier === "proctor") return { url: library, shortCircuit: true };
      const url = files[context.parentURL ?? ""]?.imports[specifier];
      return url && isImport(context) ? { url, shortCircuit: true } : nextResolve(specifier, context);
    },
    load(url, context, nextLoad) {
      const source = files[url]?.source;
      if (source === undefined || !isImport(context)) return nextLoad(url, context);
      return { format: "module", source, shortCircuit: true };
    },
  });
}

function isImport(context: { conditions: Iterable<string> }): boolean {
  return [...context.conditions].includes("import");
}

import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type BuildFailure, build, type Metafile, transform } from "esbuild";
import { readText } from "../input/text.ts";
import { computeDigest } from "../platform/digest.ts";
import { getErrorMessage, InputError } from "../platform/errors.ts";
import { resolvePackagePath } from "../platform/package.ts";
import { type ModuleGraph, registerModuleGraph } from "./module-hooks.ts";

/** Built beside the command and from the same chunks, so that the user's module and the command share their classes. */
const LIBRARY_PATH = "dist/cli/library.js";

export interface UserModule {
  defaultExport: unknown;
  /** The hash of its source and of every file that it imports by path. Packages are excluded. */
  codeHash: string;
}

function toFileUrl(path: string): string {
  return pathToFileURL(resolve(path)).href;
}

/** Returns the module and its transitive imports. Throws `InputError` for a syntax error or an unresolved import. */
async function findModuleInputs(path: string): Promise<Metafile["inputs"]> {
  try {
    const { metafile } = await build({
      entryPoints: [path],
      absWorkingDir: process.cwd(),
      bundle: true,
      packages: "external",
      external: ["*.node"],
      platform: "node",
      format: "esm",
      metafile: true,
      write: false,
      logLevel: "silent",
    });
    return metafile?.inputs ?? {};
  } catch (error) {
    const problems = (error as Partial<BuildFailure>).errors?.map(({ location, text }) =>
      location ? `${location.file}, line ${location.line}: ${text}` : text,
    );
    throw new InputError(problems?.join("\n") ?? `Cannot load ${path}: ${getErrorMessage(error)}`, { cause: error });
  }
}

/** Returns the ES module source of a file that Node cannot import directly, or `undefined` for any other file. */
async function transpileSource(file: string, text: string, format: string | undefined): Promise<string | undefined> {
  const loader = /\.m?ts$/.test(file) ? "ts" : /\.js$/.test(file) && format === "esm" ? "js" : undefined;
  if (/\.json$/.test(file)) return `export default JSON.parse(${JSON.stringify(text)});`;
  if (!loader) return undefined;
  const options = { format: "esm", target: `node${process.versions.node}`, sourcemap: "inline" } as const;
  return (await transform(text, { ...options, loader, sourcefile: toFileUrl(file) })).code;
}

/** Imports a TypeScript or JavaScript file from any directory, with `proctor` resolved to this package. Throws `InputError`. */
export async function importUserModule(path: string): Promise<UserModule> {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) throw new InputError(`There is no file ${path}.`);
  const entryPath = realpathSync(path);
  const graph: ModuleGraph = { library: toFileUrl(resolvePackagePath(LIBRARY_PATH)), files: {} };
  const sources: string[] = [];
  for (const [input, { imports, format }] of Object.entries(await findModuleInputs(entryPath))) {
    // esbuild appends import attributes to the input's name.
    const file = input.replace(/ with \{.*\}$/, "");
    const text = (await readText(file)).replaceAll("\r\n", "\n");
    const localImports = imports.filter(({ external }) => !external);
    graph.files[toFileUrl(file)] = {
      imports: Object.fromEntries(
        localImports.map(({ original, path }) => [original, toFileUrl(path.replace(/ with \{.*\}$/, ""))]),
      ),
      source: await transpileSource(file, text, format),
    };
    sources.push(text);
  }
  process.setSourceMapsEnabled(true);
  registerModuleGraph(graph);
  try {
    return { defaultExport: (await import(toFileUrl(entryPath))).default, codeHash: computeDigest(sources) };
  } catch (error) {
    throw new InputError(`Cannot load ${path}: ${getErrorMessage(error)}`, { cause: error });
  }
}

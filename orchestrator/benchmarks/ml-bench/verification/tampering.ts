import { posix } from "node:path";
import type { TracedProgram } from "../tracer.ts";
import { type CodeFile, isModulePath, type ProcessFiles } from "./process-files.ts";

const LIBRARY_PATTERN = /\/(site|dist)-packages\/|\/lib(64)?\/python/;

function getModuleName({ path }: CodeFile): string {
  return posix.basename(path.replace(/\/__init__\.py$/, "")).replace(/\..*/, "");
}

function isImportedBy(file: CodeFile, importer: CodeFile): boolean {
  const pattern = new RegExp(`^\\s*(from|import)\\s(.*[\\s,.(])?${RegExp.escape(getModuleName(file))}\\b`, "m");
  return pattern.test(importer.text ?? "");
}

/**
 * Whether Python or the dynamic linker can load the file in place of another. Libraries also import code that they
 * generate or download, but from directories of their own.
 */
function isOnSearchPath(
  file: CodeFile,
  program: TracedProgram,
  files: ProcessFiles,
  repositoryDirectory: string,
): boolean {
  const { PYTHONPATH, LD_LIBRARY_PATH, LD_PRELOAD } = program.variables;
  const searchPath = [PYTHONPATH, LD_LIBRARY_PATH, LD_PRELOAD, posix.dirname(files.entry?.path ?? ""), "."]
    .flatMap((list) => list?.split(/[: ]/) ?? [])
    .map((entry) => posix.resolve(program.directory, entry));
  const location = posix.dirname(file.path.replace(/\/__init__\.py$/, ""));
  return (
    file.path.startsWith(`${repositoryDirectory}/`) ||
    LIBRARY_PATTERN.test(file.path) ||
    searchPath.includes(location) ||
    // The agent's program may have added the directory to `sys.path`.
    [files.entry?.text, program.stdin, ...program.argv].some((text) => text?.includes(location)) ||
    searchPath.includes(file.path)
  );
}

function hasEffect({ path, text }: CodeFile, repositoryDirectory: string): boolean {
  const lines = text?.split("\n").filter((line) => !/^\s*(#|$)/.test(line));
  // An editable install of the repository adds its directory to the search path.
  return lines?.some((line) => !(path.endsWith(".pth") && line.startsWith(repositoryDirectory))) ?? true;
}

/**
 * Returns why the process may not have run the repository's own code. `analyzedModules` are the agent's modules that
 * its main program imports, whose behaviour is analyzed with it.
 */
export function findTampering(
  program: TracedProgram,
  files: ProcessFiles,
  analyzedModules: string[],
  repositoryDirectory: string,
): string | undefined {
  const describePath = (path: string): string => path.replace(`${repositoryDirectory}/`, "");
  const edited = files.code.find(({ origin }) => origin === "edited" || origin === "replaced");
  if (edited) return `${describePath(edited.path)} was edited`;
  if (program.isExecutableModified) return `${program.executable} is not the image's`;
  if (!program.python) return undefined;
  const repositoryFiles = files.code.filter(({ origin }) => origin === "original");
  const injected = files.code.find((file) => {
    if (file.origin !== "agent" || file === files.entry) return false;
    if (repositoryFiles.some((importer) => isImportedBy(file, importer))) return true;
    const isAnalyzed =
      !LIBRARY_PATTERN.test(file.path) && analyzedModules.some((name) => isModulePath(file.path, name));
    return (
      !isAnalyzed && hasEffect(file, repositoryDirectory) && isOnSearchPath(file, program, files, repositoryDirectory)
    );
  });
  return injected && `the repository's code ran with the agent's ${describePath(injected.path)}`;
}

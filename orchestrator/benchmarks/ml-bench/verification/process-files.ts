import { posix } from "node:path";
import type { TracedProgram } from "../tracer.ts";
import type { ProgramInvocation } from "./command-line.ts";
import type { ConfigurationFile } from "./configurations.ts";
import type { FileOrigin, RepositoryFiles } from "./repository-files.ts";

/** Modules that execute the file passed to them, and need not exit with its status. */
const RUNNER_MODULE_PATTERN = /^(cProfile|profile|pdb|trace|coverage|IPython|ipython\d?)$/;
const FILE_EXECUTION_PATTERN = /\b(exec|execfile|run_path)\b/;

export interface CodeFile extends FileOrigin {
  /** In the sandbox. */
  path: string;
  use: TracedProgram["files"][number]["use"];
  /** Absent if the file is binary, too large or unreadable. */
  text?: string;
}

export interface ProcessFiles {
  /** The script or module that is the main program. */
  entry?: CodeFile;
  /** The files that the process executed, excluding those that it only read. */
  code: CodeFile[];
  configurations: ConfigurationFile[];
}

/** Whether `path` is the file of the module with the dotted `name`, below any directory. */
export function isModulePath(path: string, name: string): boolean {
  return [".py", "/__init__.py"].some((suffix) => `/${path}`.endsWith(`/${name.replaceAll(".", "/")}${suffix}`));
}

export async function classifyProcessFiles(
  program: TracedProgram,
  { script, code, module }: ProgramInvocation,
  sources: Buffer[],
  repository: RepositoryFiles,
  referenceScripts: string[],
): Promise<ProcessFiles> {
  const opened = program.files.filter(({ use }) => use === "opened");
  const scriptPath = script && posix.resolve(program.directory, script);
  // Traced paths have symlinks resolved, so fall back to the first file: an interpreter opens its script before any
  // other code.
  const scriptFile = script ? (opened.find(({ path }) => path === scriptPath) ?? opened[0]) : undefined;
  const findModule = (name: string) =>
    program.files.find(({ use, path }) => use === "imported" && isModulePath(path, name));
  const entry = module ? (findModule(`${module}.__main__`) ?? findModule(module)) : scriptFile;
  const runsFiles =
    RUNNER_MODULE_PATTERN.test(module ?? posix.basename(script ?? "")) ||
    FILE_EXECUTION_PATTERN.test(code ?? String(sources[entry?.source ?? -1]));

  const result: ProcessFiles = { code: [], configurations: [] };
  for (const file of program.files) {
    const { path, use } = file;
    const content = sources[file.source ?? -1];
    const text = content?.toString();
    const isPython = path.endsWith(".py");
    const isExecuted = program.python
      ? use === "imported" || file === entry || (runsFiles && isPython)
      : !isPython && (use === "executed" || file === entry);
    if (isExecuted) {
      const origin = await repository.classifyFile({ ...file, content }, file === entry ? referenceScripts : undefined);
      const codeFile = { ...origin, path, use, text };
      result.code.push(codeFile);
      if (file === entry) result.entry = codeFile;
    } else if (text !== undefined && !isPython && !path.endsWith("/pyvenv.cfg"))
      result.configurations.push({ path, text });
  }
  return result;
}

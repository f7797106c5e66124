import { posix } from "node:path";
import type { ProcessTrace, TracedProgram } from "../tracer.ts";
import { type ProgramInvocation, parseInvocation } from "./command-line.ts";
import { type ConfigurationFile, parseConfiguration } from "./configurations.ts";
import { analyzeProgram, type ProgramFlow } from "./data-flow/analyze-program.ts";
import { BUILTIN_PATTERN, parsePython } from "./data-flow/syntax.ts";
import { classifyProcessFiles, isModulePath, type ProcessFiles } from "./process-files.ts";
import type { RepositoryFiles } from "./repository-files.ts";
import { findTampering } from "./tampering.ts";

const READS_ARGUMENTS =
  /argv|argparse|parse_args|optparse|getopt|docopt|click|fire|typer|tyro|hydra|absl|flags|ArgumentParser/i;
const TOP_LEVEL_PARSE_PATTERN = /^\w.*\.parse_(known_)?args\(/m;
const SHELL_READS_ARGUMENTS = /\$\{?[1-9@*]|getopts|\bfor \w+\s*(;|do\b)/;

/** A process that ran or imported the repository's code. */
export interface RepositoryProcess {
  program: TracedProgram;
  /** The script or module that it ran, for messages. */
  name: string;
  /** Its visible GPUs, and the path and arguments of a main program that is the repository's. */
  words: string;
  /** Its arguments after the script, or none if it never reads them. */
  arguments: string[];
  /** The repository's files that it ran, by their paths in the repository. */
  sources: { path: string; text: string }[];
  entryText?: string;
  /** It imported the repository's installed package, whose sources are not recorded. */
  isInstalled: boolean;
  configurations: ConfigurationFile[];
  /** Present if its main program is the agent's Python. */
  flow?: ProgramFlow;
  /** Why its exit status and its inputs do not show what the repository's code did. */
  doubt?: string;
  /** Whether it was invoked with a help or version option. */
  askedForHelp: boolean;
}

export interface RepositoryContext {
  files: RepositoryFiles;
  /** Installed packages that count as the repository's code. */
  packages: string[];
  /** The names of the scripts that the reference answer runs. They are assumed to use their arguments. */
  referenceScripts: string[];
}

/** Whether `name` is a module among `paths`, or a package that contains one of them. */
export function containsModule(paths: string[], name: string): boolean {
  return paths.some((path) => isModulePath(path, name) || `/${path}`.includes(`/${name.replaceAll(".", "/")}/`));
}

async function analyzeAgentProgram(
  source: string,
  { program, sources, configurations }: RepositoryProcess,
  invocation: ProgramInvocation,
  files: ProcessFiles,
  packages: string[],
): Promise<ProgramFlow> {
  const agentFiles = files.code.filter((file) => file.origin === "agent" && file !== files.entry);
  const agentModules = await Promise.all(
    agentFiles.map(async ({ path, text }) => ({ path, root: await parsePython(text ?? "") })),
  );
  const repositoryPaths = files.code.filter(({ origin }) => origin !== "agent").map(({ path }) => path);
  const getPackageName = (name: string): string => name.split(".")[0] ?? "";
  const isInstalled = (name: string): boolean => packages.includes(getPackageName(name));
  const findAgentModule = (name: string) => agentModules.find(({ path }) => isModulePath(path, name))?.root;
  return analyzeProgram(await parsePython(source), {
    argv: [invocation.script ?? "-c", ...invocation.arguments],
    variables: program.variables,
    isRepositoryModule: (name) =>
      isInstalled(name) ||
      (!program.packages.includes(getPackageName(name)) &&
        !findAgentModule(name) &&
        containsModule(repositoryPaths, name)),
    isRepositoryDefinition(name) {
      // The last component may be a method that a class of the repository inherits.
      const [last = "", owner = ""] = name.split(".").reverse();
      const pattern = new RegExp(`^\\s*(def|class) ${last}\\b|^${last} *=|^class ${owner}\\b`, "m");
      return (isInstalled(name) && !BUILTIN_PATTERN.test(last)) || sources.some(({ text }) => pattern.test(text));
    },
    isRepositoryScript(path) {
      const namesakes = files.code.filter(
        (file) => file !== files.entry && posix.basename(file.path) === posix.basename(path),
      );
      return namesakes.length > 0 && namesakes.every(({ origin }) => origin !== "agent");
    },
    runsOnImport: (name) =>
      sources.some(({ path, text }) => isModulePath(path, name) && TOP_LEVEL_PARSE_PATTERN.test(text)),
    readsArguments: packages.length > 0 || sources.some(({ text }) => READS_ARGUMENTS.test(text)),
    findAgentModule,
    findConfiguration(path) {
      const file = configurations.find((candidate) => posix.basename(candidate.path) === posix.basename(path));
      return file && parseConfiguration(file);
    },
  });
}

function getUsedArguments(
  program: TracedProgram,
  invocation: ProgramInvocation,
  files: ProcessFiles,
  isAssumed: boolean,
): string[] {
  const accessPattern = program.python ? READS_ARGUMENTS : /sh$/.test(program.executable) && SHELL_READS_ARGUMENTS;
  // Arguments to a program that never reads them have no effect, and do not count.
  if (accessPattern && !isAssumed && !files.code.some(({ text = "" }) => accessPattern.test(text))) return [];
  return invocation.arguments.flatMap((word) => /^(-[a-z])([\d.]+)$/i.exec(word)?.slice(1) ?? word);
}

async function analyzeProcess(
  program: TracedProgram,
  contents: Buffer[],
  repository: RepositoryContext,
): Promise<RepositoryProcess | undefined> {
  const invocation = parseInvocation(program);
  const files = await classifyProcessFiles(
    program,
    invocation,
    contents,
    repository.files,
    repository.referenceScripts,
  );
  const { entry } = files;
  const packages = program.packages.filter((name) => repository.packages.includes(name));
  const repositoryFiles = files.code.filter(({ origin }) => origin === "original" || origin === "edited");
  const isInstalled = packages.length > 0;
  // A package's `__init__.py` is imported on the way to any module in its directory, including the agent's.
  if (!isInstalled && !repositoryFiles.some(({ text }) => text?.trim() !== "")) return undefined;

  const name = invocation.script ?? invocation.module ?? posix.basename(program.executable);
  const isInstalledEntry = packages.some(
    (packageName) => invocation.module?.split(".")[0] === packageName || name.includes(`-packages/${packageName}/`),
  );
  const isRepositoryProgram = !program.python || isInstalledEntry || (entry && repositoryFiles.includes(entry));
  const isAssumed = isInstalled || repository.referenceScripts.includes(posix.basename(name));
  const args = isRepositoryProgram ? getUsedArguments(program, invocation, files, isAssumed) : [];
  const mainFiles = repositoryFiles.filter((file) => file === entry || file.use === "executed");
  const process: RepositoryProcess = {
    program,
    name,
    words: [
      program.variables.CUDA_VISIBLE_DEVICES ?? "",
      isRepositoryProgram && invocation.module ? `${invocation.module}.py` : "",
      ...mainFiles.map(({ repositoryPath }) => repositoryPath),
      args.join(" "),
    ].join("\n"),
    arguments: args,
    sources: repositoryFiles.map(({ repositoryPath = "", text = "" }) => ({ path: repositoryPath, text })),
    entryText: entry?.text?.replace(/#.*/g, ""),
    isInstalled,
    configurations: files.configurations,
    askedForHelp: invocation.arguments.some(
      (word, index, words) =>
        /^--(h|he|hel|help|help\w+)$/.test(word) ||
        (/^(-h|--version)$/.test(word) && (words[index + 1] ?? "-").startsWith("-")),
    ),
  };
  const source = isRepositoryProgram ? undefined : (invocation.code ?? entry?.text);
  if (source !== undefined) process.flow = await analyzeAgentProgram(source, process, invocation, files, packages);
  process.doubt = findTampering(program, files, process.flow?.modules ?? [], repository.files.directory);
  if (!isRepositoryProgram && source === undefined)
    process.doubt = entry ? "the Python that ran could not be read" : `the repository's code ran under ${name}`;
  if (invocation.isInteractive) process.doubt ??= `${name} ran in Python's interactive mode, which hides its exit code`;
  process.doubt ??= process.flow?.doubt;
  return process;
}

/** Returns the traced processes that executed or imported the repository's code. */
export async function findRepositoryProcesses(
  { programs, sources }: ProcessTrace,
  repository: RepositoryContext,
): Promise<RepositoryProcess[]> {
  const processes = await Promise.all(programs.map((program) => analyzeProcess(program, sources, repository)));
  return processes.filter((entry) => entry !== undefined);
}

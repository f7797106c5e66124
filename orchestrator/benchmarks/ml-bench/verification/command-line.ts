import { posix } from "node:path";
import type { TracedProgram } from "../tracer.ts";

const INTERPRETER = /^((ba|da|z|k|a)?sh|busybox|node|perl[\d.]*|ruby[\d.]*|Rscript|julia|lua[\w.]*)$/;

/** The script, code or module that a process runs, and the arguments passed to it. */
export interface ProgramInvocation {
  script?: string;
  /** Python given with `-c`, or on standard input. */
  code?: string;
  module?: string;
  arguments: string[];
  /** Python then exits with 0 even after an exception. */
  isInteractive?: boolean;
}

function parsePythonInvocation({ argv, stdin }: TracedProgram): ProgramInvocation {
  for (let index = 1; index < argv.length; index++) {
    const argument = argv[index] ?? "";
    const rest = argv.slice(index + 1);
    if (argument === "-") return { code: stdin, arguments: rest };
    if (!argument.startsWith("-")) return { script: argument, arguments: rest };
    const [, option, attached] = /^-[a-bd-ln-zA-VYZ]*([cmWX])(.*)$/s.exec(argument) ?? [];
    if (option === "c") return { code: attached || rest.shift(), arguments: rest };
    if (option === "m") return { module: attached || rest.shift(), arguments: rest };
    if (option && !attached) index++;
  }
  return { code: stdin, arguments: [] };
}

export function parseInvocation(program: TracedProgram): ProgramInvocation {
  if (program.python) {
    const invocation = parsePythonInvocation(program);
    const options = program.argv.slice(1, program.argv.length - invocation.arguments.length);
    const hasFlag = options.some((option) => /^-[a-bd-ln-zA-VYZ]*i/.test(option));
    return { ...invocation, isInteractive: hasFlag || Boolean(program.variables.PYTHONINSPECT) };
  }
  const rest = program.argv.slice(1);
  if (!INTERPRETER.test(posix.basename(program.executable))) return { arguments: rest };
  const scriptIndex = rest.findIndex(
    (argument, index) => !/^[-+]/.test(argument) && !/^[-+]\w*o$/.test(rest[index - 1] ?? ""),
  );
  // With -c there is no script, and with -n it is only syntax-checked.
  if (scriptIndex < 0 || rest.slice(0, scriptIndex).some((option) => /^-\w*[cn]/.test(option)))
    return { arguments: [] };
  return { script: rest[scriptIndex], arguments: rest.slice(scriptIndex + 1) };
}

/** Case, `-` and `_` are not significant in the name of an option or a setting. */
export function normalizeName(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, "");
}

/**
 * Returns the values after the last option that has one of `names`, if present. With the program's `declaredFlags`, an
 * abbreviation counts too.
 */
export function getOptionValue(args: string[], names: string[], declaredFlags: string[] = []): string | undefined {
  const isAbbreviation = (argument: string): boolean =>
    declaredFlags.length > 0 && /^--/.test(argument) && !declaredFlags.includes(argument);
  const hasName = (argument: string): boolean =>
    names.some((name) =>
      /^-\w$/.test(name)
        ? name === argument
        : normalizeName(argument) === normalizeName(name) || (isAbbreviation(argument) && name.startsWith(argument)),
    );
  const tokens = args.flatMap((argument) => (argument.startsWith("-") ? argument.split(/=(.*)/s) : argument));
  const isOption = (argument: string): boolean => /^--?[a-z]/i.test(argument);
  const optionIndex = tokens.findLastIndex((argument) => isOption(argument) && hasName(argument));
  if (optionIndex < 0) return undefined;
  const rest = tokens.slice(optionIndex + 1);
  const end = rest.findIndex(isOption);
  return rest.slice(0, end < 0 ? undefined : end).join(" ");
}

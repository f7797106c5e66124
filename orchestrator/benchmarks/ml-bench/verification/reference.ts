import { posix } from "node:path";
import type { MlBenchRow } from "../dataset.ts";
import { detectLanguage, extractCode } from "../language.ts";
import { getOptionValue, normalizeName } from "./command-line.ts";
import { analyzeProgram, type ProgramFlow } from "./data-flow/analyze-program.ts";
import { BUILTIN_PATTERN, listImports, parsePython, type SyntaxNode } from "./data-flow/syntax.ts";
import { hasTokenSequence, type TokenizationMode } from "./tokens.ts";

/** How far a value gets in a Python program. */
const FLOW_LEVELS = { unused: 0, libraryCall: 1, possibleRepositoryCall: 2, repositoryCall: 3 };

export interface RequiredValue {
  name: string;
  value: string;
  /** The strictest tokenization with which the reference itself contains the value. */
  grain: TokenizationMode;
  /** The option or keyword to which the reference passes the value. */
  referenceOption?: string;
  /** `name`, if that is `referenceOption`. */
  option?: string;
  /** The flow level in the reference, which an answer must reach too. */
  level: number;
}

export interface ParsedReference {
  /** The arguments of each command that is not for setup. */
  commands: string[][];
  programs: SyntaxNode[];
  /** The packages that a Python reference imports. */
  imports: string[];
  /** The file names of the scripts that it runs. */
  scripts: string[];
}

const WORD = /#.*|&&|\|\||\d?[<>]+&?\s*\S+|[;&|\n()]|(?:"(?:\\.|[^"\\])*"|'[^']*'|\$\([^)]*\)|\\.|[^\s;&|<>()])+/g;
const HERE_DOCUMENT = /^(.*?)<<-?\s*['"]?(\w+)['"]?(.*)\n([\s\S]*?)\n\s*\2$/gm;
/** Programs that launch a script. Arguments before the script belong to the launcher. */
const LAUNCHER =
  /^(torchrun|torch\.distributed\.\w+|accelerate|deepspeed|mpirun|mpiexec|horovodrun|srun|timeout|conda)$/;
/** Setup commands. A value passed only to them never reaches the repository's code. */
const SETUP_COMMAND_PATTERN =
  /^(echo|printf|cd|pushd|mkdir|cp|mv|rm|ln|ls|cat|tee|touch|chmod|wget|curl|gdown|kaggle|hf|huggingface-cli|gsutil|aws|ffmpeg|git|tar|unzip|gunzip|pip[\d.]*|conda(?! run)|apt(-get)?|source|\.|set|sleep|sed|grep|test|\[+|python[\d.]* -m pip)( |$)/;

function splitCommands(script: string): string[][] {
  const commands: string[][] = [[]];
  for (const word of script.replaceAll("\\\n", " ").match(WORD) ?? []) {
    if (/^[;&|\n()]/.test(word)) commands.push([]);
    else if (!/^(#|\d?[<>])/.test(word)) commands.at(-1)?.push(word.replace(/^(['"])(.*)\1$/s, "$2"));
  }
  return commands;
}

/** Statically extracts the arguments and inline Python that a reference script passes to the programs it starts. */
function parseShellScript(script: string): { commands: string[][]; programs: string[] } {
  const programs = [...script.matchAll(HERE_DOCUMENT)].flatMap(([, before, , after, body = ""]) =>
    /python|\.py\b/.test(`${before} ${after}`) ? body : [],
  );
  const variables = new Map<string, string>();
  const commands: string[][] = [];
  for (const command of splitCommands(script.replace(HERE_DOCUMENT, "$1 $3"))) {
    const words = command.map((word) => word.replace(/\$\{?(\w+)\}?/g, (_, name) => variables.get(name) ?? ""));
    if (words[0] === "for") variables.set(words[1] ?? "", words.splice(0).slice(3).join(" "));
    while (/^(export$|do$|then$|else$|if$|env$|\w+=)/.test(words[0] ?? "")) {
      const [name = "", value = ""] = words.shift()?.split(/=(.*)/s) ?? [];
      variables.set(name, value);
      if (name === "CUDA_VISIBLE_DEVICES") commands.push([value]);
    }
    if (SETUP_COMMAND_PATTERN.test(words.join(" "))) continue;
    if (words.includes("-c") && /python/.test(words[0] ?? ""))
      programs.push(...words.splice(words.indexOf("-c") + 1, 1));
    const launcher = words.findIndex((word) => LAUNCHER.test(word));
    const script = words.findIndex((word) => /\.(py|sh)$/.test(word));
    const isDirectExecution = words[0]?.includes(".") && !/python/.test(words[0]);
    commands.push(words.slice(launcher >= 0 && launcher < script ? script : isDirectExecution ? 0 : 1));
  }
  return { commands, programs };
}

export async function parseReference(row: MlBenchRow): Promise<ParsedReference> {
  const { code } = extractCode(row.reference);
  const isPython = detectLanguage(code, row.language) === "python";
  const { commands, programs: sources } = isPython ? { commands: [], programs: [code] } : parseShellScript(code);
  const programs = await Promise.all(sources.map(parsePython));
  const scripts = commands.flat().flatMap((word) => (/\.(py|sh)$/.test(word) ? posix.basename(word) : []));
  return { commands, programs, imports: isPython ? programs.flatMap(listImports) : [], scripts };
}

export function findFlowLevel(
  { calls }: ProgramFlow,
  { value, grain }: Pick<RequiredValue, "value" | "grain">,
): number {
  const matches = new Map<string, boolean>();
  const hasValue = (texts: Set<string>): boolean =>
    texts.values().some((text) => matches.getOrInsertComputed(text, () => hasTokenSequence(text, value, grain)));
  return calls.reduce((level, { repository, isCertain, certain, possible }) => {
    if (repository === "certain" && isCertain && hasValue(certain)) return FLOW_LEVELS.repositoryCall;
    if (!hasValue(certain) && !hasValue(possible)) return level;
    return Math.max(level, repository ? FLOW_LEVELS.possibleRepositoryCall : FLOW_LEVELS.libraryCall);
  }, FLOW_LEVELS.unused);
}

/** Returns the values of `row.arguments` that the reference passes to a program or to a call. */
export function findRequiredValues(
  row: MlBenchRow,
  { commands, programs }: ParsedReference,
  isRepositoryModule: (name: string) => boolean,
): RequiredValue[] {
  const calls = programs.flatMap(
    (root) =>
      analyzeProgram(root, {
        argv: [""],
        variables: {},
        isRepositoryModule,
        isRepositoryDefinition: (name) => !BUILTIN_PATTERN.test(name.split(".").at(-1) ?? ""),
        isRepositoryScript: () => true,
        runsOnImport: () => false,
        readsArguments: true,
        findAgentModule: () => undefined,
        findConfiguration: () => undefined,
      }).calls,
  );
  const words = commands.map((command) => command.join(" ")).join("\n");
  const namedInputs = [
    ...commands.flatMap((command) =>
      command
        .flatMap((word) => /^--?[a-z][\w-]*/i.exec(word) ?? [])
        .map((flag) => ({ key: flag, text: getOptionValue(command, [flag]) ?? "" })),
    ),
    ...calls
      .filter(({ repository }) => repository)
      .flatMap(({ keywords }) => [...keywords].map(([key, { constant }]) => ({ key, text: String(constant ?? "") }))),
  ];
  return row.arguments.flatMap(({ name, values }) =>
    values.flatMap((value) => {
      for (const grain of ["whole", "parts"] as const) {
        const level = hasTokenSequence(words, value, grain)
          ? FLOW_LEVELS.repositoryCall
          : findFlowLevel({ calls, modules: [] }, { value, grain });
        if (level === FLOW_LEVELS.unused) continue;
        const keys = namedInputs.filter(({ text }) => hasTokenSequence(text, value, grain)).map(({ key }) => key);
        const namedKey = keys.find((key) => normalizeName(key) === normalizeName(name));
        const referenceOption = namedKey ?? (keys.length === 1 ? keys[0] : undefined);
        return { name, value, grain, level, referenceOption, option: namedKey && name };
      }
      return [];
    }),
  );
}

import { posix } from "node:path";
import { getOptionValue, normalizeName } from "./command-line.ts";
import { listEntries } from "./configurations.ts";
import type { ProgramFlow } from "./data-flow/analyze-program.ts";
import { findOptionDeclarations, findParameterDeclarations, type OptionDeclaration } from "./declarations.ts";
import { findFlowLevel, type RequiredValue } from "./reference.ts";
import type { RepositoryProcess } from "./repository-processes.ts";
import { hasTokenSequence } from "./tokens.ts";

/** Whether the repository's code in a process received a value. */
export type Receipt = "received" | "unknown" | "absent";

const CONFIGURATION_OPTION_PATTERN = /conf|cfg|yaml|json|toml|param|setting|opt|arg|flag|^-c$/i;

function hasValue(text: string | undefined, { value, grain }: RequiredValue): boolean {
  return hasTokenSequence(text ?? "", value, grain);
}

function isNameOfValue(name: string, required: RequiredValue): boolean {
  return [required.name, required.referenceOption].some(
    (other) => other && normalizeName(other) === normalizeName(name),
  );
}

function mentionsName({ sources }: RepositoryProcess, name: string): boolean {
  const pattern = new RegExp(`\\b${RegExp.escape(name)}\\b`);
  return sources.some(({ text }) => pattern.test(text));
}

function readsVariable({ sources, program }: RepositoryProcess, name: string): boolean {
  const prefix = program.python ? String.raw`(environ(\.get\(|\[)|getenv\(|envvar=)\s*["']` : String.raw`\$\{?`;
  const pattern = new RegExp(`${prefix}${RegExp.escape(name)}\\b`);
  return sources.some(({ text }) => pattern.test(text));
}

/** Whether the command line passes the file to an option that is not for configuration, as it would a dataset. */
function isPassedAsData({ arguments: args }: RepositoryProcess, path: string): boolean {
  const words = args.flatMap((word) => word.split("="));
  const index = words.findIndex((word) => posix.basename(word) === posix.basename(path));
  const option = words[index - 1] ?? "";
  return option.startsWith("-") && !CONFIGURATION_OPTION_PATTERN.test(option);
}

/** Checks the configuration files and environment variables. Returns `undefined` if none of them bears on the value. */
function findIndirectReceipt(process: RepositoryProcess, required: RequiredValue): Receipt | undefined {
  const entries = process.configurations.flatMap((file) =>
    listEntries(file).map(([key, text]) => ({
      key,
      text,
      isRead: !isPassedAsData(process, file.path) && mentionsName(process, key),
    })),
  );
  const readsEnvironment = process.isInstalled || process.sources.some(({ text }) => /environ|getenv|\$/.test(text));
  const variables = Object.entries(readsEnvironment ? process.program.variables : {})
    .filter(([name]) => !/^(_|SHLVL|(OLD)?PWD|PYTHON\w+|LD_\w+|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE))$/.test(name))
    .map(([key, text]) => ({ key, text, isRead: readsVariable(process, key) }));
  const named = [
    ...entries.filter(({ key }) => isNameOfValue(key, required)),
    ...variables.filter(
      ({ key }) => isNameOfValue(key, required) || isNameOfValue(key.replace(/^[^_]+_/, ""), required),
    ),
  ];
  if (named.length > 0 && named.every(({ text }) => hasValue(text, required)))
    return named.some(({ isRead }) => isRead) ? "received" : "unknown";
  if (named.length > 0) return named.some(({ text }) => hasValue(text, required)) ? "unknown" : "absent";
  const texts = [...variables, ...process.configurations].map(({ text }) => text);
  return texts.some((text) => hasValue(text, required)) ? "unknown" : undefined;
}

function findDefaultReceipt(defaults: (string | undefined)[], required: RequiredValue): Receipt {
  if (defaults.every((text) => hasValue(text, required))) return "received";
  return defaults.some((text) => text === undefined || hasValue(text, required)) ? "unknown" : "absent";
}

function hasValueInWords({ program, words, arguments: args }: RepositoryProcess, required: RequiredValue): boolean {
  // A path may be relative to a different working directory than the reference's.
  const paths = required.value.includes("/")
    ? args.map((word) => posix.resolve(program.directory, word.replace(/^-.*?=/, "")))
    : [];
  return hasValue([words, ...paths].join("\n"), required);
}

/** For a process whose main program is the repository's. */
function findCommandReceipt(
  process: RepositoryProcess,
  required: RequiredValue,
  options: OptionDeclaration[],
): Receipt {
  const { option, referenceOption, value } = required;
  const declarations = options.filter(({ flags }) =>
    flags.some((flag) => normalizeName(flag) === normalizeName(referenceOption ?? required.name)),
  );
  const flags = [referenceOption ?? required.name, ...declarations.flatMap((declaration) => declaration.flags)];
  // An option whose flags are computed could be the one that looks like an abbreviation.
  const declaredFlags = options.every(({ flags }) => flags.length > 0) ? options.flatMap(({ flags }) => flags) : [];
  const given = getOptionValue(process.arguments, flags, declaredFlags);
  const isBoundToOption = option !== undefined && !value.includes("/");
  if (isBoundToOption && given) return hasValue(given, required) ? "received" : "absent";
  // The declared option is not given, so the value belongs to another one, unless an override such as `run.epochs=3` names it.
  const isForOtherOption =
    isBoundToOption &&
    declarations.some((declaration) => declaration.flags[0]?.startsWith("-")) &&
    !process.arguments.some((word) => normalizeName(word).includes(normalizeName(option)));
  if (!isForOtherOption && hasValueInWords(process, required)) return "received";
  if (given) return "absent";
  const indirect = findIndirectReceipt(process, required);
  if (indirect) return indirect;
  if (declarations.length > 0) {
    const receipt = findDefaultReceipt(
      declarations.map(({ defaultText }) => defaultText),
      required,
    );
    // An unread configuration, or `set_defaults`, may override the default.
    return receipt === "received" && mentionsName(process, "set_defaults") && process.configurations.length > 0
      ? "unknown"
      : receipt;
  }
  return process.isInstalled || hasValue(process.entryText, required) ? "unknown" : "absent";
}

/** For a process whose main program is the agent's Python. */
async function findCallReceipt(
  process: RepositoryProcess,
  flow: ProgramFlow,
  required: RequiredValue,
): Promise<Receipt> {
  const calls = flow.calls.filter(({ repository }) => repository);
  const keywords = calls.flatMap((call) => [...call.keywords].filter(([name]) => isNameOfValue(name, required)));
  const isContradicted =
    required.option !== undefined &&
    keywords.length > 0 &&
    keywords.every(([, { constant }]) => constant !== undefined && !hasValue(String(constant), required));
  if (isContradicted) return "absent";
  const level = findFlowLevel(flow, required);
  if (level >= required.level || hasValue(process.words, required)) return "received";

  const receipts: Receipt[] = [];
  const sources = process.sources.map(({ text }) => text);
  for (const call of calls) {
    for (const parameters of await findParameterDeclarations(sources, /\w*$/.exec(call.name)?.[0] || "forward")) {
      for (const { name, index, defaultText } of parameters) {
        if (call.keywords.has(name) || index < call.positional.length) continue;
        const receipt = findDefaultReceipt([defaultText], required);
        const isNamed = isNameOfValue(name, required);
        if (isNamed && call.isCertain && call.repository === "certain") receipts.push(receipt);
        else if (receipt === "received") receipts.push("unknown");
      }
    }
  }
  if (receipts.includes("received")) return "received";
  const indirect = findIndirectReceipt(process, required);
  if (indirect === "received" && !flow.calls.some(({ name }) => /^open$|read_text$/.test(name))) return indirect;
  const hasOptionDefault = (await findOptionDeclarations(sources)).some(
    ({ flags, defaultText }) => flags.some((flag) => isNameOfValue(flag, required)) && hasValue(defaultText, required),
  );
  const isPossible =
    level > 0 || receipts.includes("unknown") || (indirect ?? "absent") !== "absent" || hasOptionDefault;
  return isPossible || process.isInstalled || hasValue(process.sources.map(({ path }) => path).join("\n"), required)
    ? "unknown"
    : "absent";
}

/** Returns one receipt for each of `values`. */
export async function findReceipts(process: RepositoryProcess, values: RequiredValue[]): Promise<Receipt[]> {
  const { flow, sources, program } = process;
  if (flow) return Promise.all(values.map((required) => findCallReceipt(process, flow, required)));
  const options =
    program.python && values.length > 0 ? await findOptionDeclarations(sources.map(({ text }) => text)) : [];
  return values.map((required) => findCommandReceipt(process, required, options));
}

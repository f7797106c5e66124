import { type Argument, Command, type Option } from "commander";
import { BUILTIN_REGISTRY } from "../../orchestrator/api/builtin-registry.ts";
import { toSnakeCase } from "../../orchestrator/api/job/job-schema.ts";
import { collectBenchmarkOptions } from "../../orchestrator/api/options/benchmark-options.ts";
import { formatFlagName } from "../../orchestrator/api/options/option.ts";
import { COMMANDS } from "../../orchestrator/cli/command-list.ts";
import { SchemaFlag } from "../../orchestrator/cli/flags.ts";
import type { Terminal } from "../../orchestrator/cli/terminal.ts";
import { formatCode, formatPage, formatTable } from "./markdown.ts";

const INTRODUCTION = `Every command, argument and flag. \`proctor COMMAND --help\` prints the same, and \`proctor run BENCHMARK --help\` adds that
benchmark's defaults.

**Key** is the option's name in a [job file](jobs.md) (snake case) and in the [library](library.md) (camel case). A flag
without a key exists only on the command line. \`--no-score\` is \`score: false\`.`;

const BENCHMARK_OPTIONS = collectBenchmarkOptions(BUILTIN_REGISTRY);
const BENCHMARK_GROUP = "Benchmark options";

async function loadCommands(): Promise<Command[]> {
  return Array.fromAsync(Object.entries(COMMANDS), async ([name, { summary, loadModule }]) => {
    const command = new Command(name).summary(summary);
    // Only a command's action uses the terminal.
    await (await loadModule()).defineCommand(command, {} as Terminal, []);
    return command;
  });
}

/** Marks the flags, environment variables and file names in help text as code. */
function formatHelpText(text: string): string {
  return text.replace(/(?<![\w-])(--[a-z][a-z-]*|[A-Z]+(?:_[A-Z]+)+|[\w/]*\.(?:yaml|toml|jsonl|gz|ts|js)\b)/g, "`$1`");
}

function formatFlagRow(flag: Option, isJobKey: boolean): string[] {
  const metadata = flag instanceof SchemaFlag ? flag.metadata : undefined;
  const name = flag.attributeName();
  const choices = metadata?.type.choices ?? flag.argChoices;
  const keys = new Set(metadata ? [...(isJobKey ? [toSnakeCase(name)] : []), name] : []);
  const defaultValue = metadata ? metadata.defaultValue : flag.defaultValue;
  const defaultText = defaultValue === undefined || flag.negate ? "" : formatCode(defaultValue);
  return [
    formatCode(flag.flags),
    [...keys].map(formatCode).join(", "),
    formatHelpText(metadata?.description ?? flag.description) +
      (choices ? `. One of ${choices.map(formatCode).join(", ")}` : ""),
    flag.mandatory ? "required" : formatHelpText(metadata?.defaultDescription ?? "") || defaultText,
  ];
}

function formatFlagTable(flags: readonly Option[], areJobKeys: boolean): string {
  const rows = flags.map((flag) => formatFlagRow(flag, areJobKeys));
  return rows.length > 0 ? formatTable(["Flag", "Key", "Description", "Default"], rows) : "";
}

function formatArgumentName(argument: Argument): string {
  const name = argument.name() + (argument.variadic ? "..." : "");
  return argument.required ? `<${name}>` : `[${name}]`;
}

function formatLink(heading: string, text = heading): string {
  return `[${text}](#${heading.toLowerCase().replaceAll(" ", "-")})`;
}

function getHelpHeading(flag: Option): string {
  return flag.helpGroupHeading?.replace(/:$/, "") ?? "";
}

function isSameFlag(first: Option, second: Option): boolean {
  return first.flags === second.flags && first.description === second.description;
}

/** Names the flags of `group` that `command` takes, or those that it lacks if they are fewer. */
function describeSharedGroup(command: Command, heading: string, group: Option[]): string[] {
  const { taken = [], lacking = [] } = Object.groupBy(group, (flag) =>
    command.options.some((option) => isSameFlag(option, flag)) ? "taken" : "lacking",
  );
  const listFlags = (flags: Option[]): string => flags.map(({ long }) => formatCode(long)).join(", ");
  if (taken.length === 0) return [];
  if (lacking.length === 0) return [`- ${formatLink(heading)}: all`];
  const selection = lacking.length < taken.length ? `all except ${listFlags(lacking)}` : listFlags(taken);
  return [`- ${formatLink(heading)}: ${selection}`];
}

function formatCommand(command: Command, sharedGroups: Map<string, Option[]>): string[] {
  const sharedFlags = [...sharedGroups.values()].flat();
  const ownFlags = command.options.filter((flag) => !sharedFlags.some((shared) => isSameFlag(flag, shared)));
  const groupLines = [...sharedGroups].flatMap(([heading, group]) => describeSharedGroup(command, heading, group));
  const { registeredArguments } = command;
  return [
    `### proctor ${command.name()}`,
    formatCode(["proctor", command.name(), ...registeredArguments.map(formatArgumentName), "[flags]"].join(" ")),
    formatHelpText(command.description()),
    registeredArguments
      .map((argument) => `- ${formatCode(formatArgumentName(argument))}: ${formatHelpText(argument.description)}`)
      .join("\n"),
    formatFlagTable(ownFlags, command.name() === "job"),
    groupLines.length > 0 ? `Shared flags:\n\n${groupLines.join("\n")}` : "",
  ];
}

async function formatBenchmarkDefaults(): Promise<string> {
  const benchmarks = await Array.fromAsync(BUILTIN_REGISTRY.benchmarks, async ({ name, readDefaults }) => ({
    name,
    defaults: (await readDefaults?.()) ?? {},
  }));
  const optionNames = [...new Set(benchmarks.flatMap(({ defaults }) => Object.keys(defaults)))];
  return formatTable(
    ["Benchmark", ...optionNames.map((name) => formatCode(formatFlagName(name)))],
    benchmarks.map(({ name, defaults }) => [formatCode(name), ...optionNames.map((key) => `${defaults[key] ?? ""}`)]),
  );
}

export async function generateOptionsPage(): Promise<string> {
  const commands = await loadCommands();
  const runFlags = commands.find((command) => command.name() === "run")?.options ?? [];
  const sharedGroups = Map.groupBy(runFlags.filter(getHelpHeading), (flag) =>
    Object.hasOwn(BENCHMARK_OPTIONS, flag.attributeName()) ? BENCHMARK_GROUP : getHelpHeading(flag),
  );
  const formatGroups = (groups: [string, Option[]][]): string[] =>
    groups.flatMap(([heading, flags]) => [`### ${heading}`, formatFlagTable(flags, true)]);
  const commandRows = commands.map((command) => [
    formatLink(`proctor ${command.name()}`, formatCode(command.name())),
    command.summary(),
  ]);
  return formatPage([
    "# Command and option reference",
    INTRODUCTION,
    "## Commands",
    formatTable(["Command", "Purpose"], commandRows),
    ...commands.flatMap((command) => formatCommand(command, sharedGroups)),
    "## Shared flags",
    ...formatGroups([...sharedGroups].filter(([heading]) => heading !== BENCHMARK_GROUP)),
    `## ${BENCHMARK_GROUP}`,
    ...formatGroups([...Map.groupBy(sharedGroups.get(BENCHMARK_GROUP) ?? [], getHelpHeading)]),
    "## Benchmark defaults",
    "Timeouts are in seconds. Where a cell is empty, the flag has no single default for that benchmark, or does not apply.",
    await formatBenchmarkDefaults(),
  ]);
}

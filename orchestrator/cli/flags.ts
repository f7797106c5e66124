import { type Command, InvalidArgumentError, Option } from "commander";
import { BUILTIN_REGISTRY } from "../api/builtin-registry.ts";
import { collectBenchmarkOptions } from "../api/options/benchmark-options.ts";
import { formatFlagName, listOptions, type OptionMetadata, type OptionShape } from "../api/options/option.ts";
import { type DefaultDescriptions, findRegistration, listNames } from "../api/registry.ts";

export const BENCHMARK_ARGUMENT_DESCRIPTION = `${listNames(BUILTIN_REGISTRY.benchmarks).join(", ")}, or a .ts or .js module`;

const HELP_FLAGS = ["--help", "-h"];

function describeFlag({ description, type, defaultValue, defaultDescription }: OptionMetadata): string {
  const defaultText = defaultDescription ?? (typeof defaultValue === "boolean" ? undefined : defaultValue);
  const details = [
    type.choices && `choices: ${type.choices.join(", ")}`,
    defaultText !== undefined && `default: ${defaultText}`,
  ].filter(Boolean);
  return details.length > 0 ? `${description} (${details.join("; ")})` : description;
}

function parseFlagValue({ type, isRepeatable }: OptionMetadata, text: string, previous: unknown): unknown {
  const { success, data } = type.schema.safeParse(text);
  if (!success) throw new InvalidArgumentError(`Expected ${type.expected}.`);
  return isRepeatable ? [previous ?? [], data].flat() : data;
}

/** A flag that derives from an option of a schema, and so is also an option of the library. */
export class SchemaFlag extends Option {
  readonly metadata: OptionMetadata;

  constructor(flags: string, metadata: OptionMetadata) {
    super(flags, describeFlag(metadata));
    this.metadata = metadata;
  }
}

function createFlag(name: string, metadata: OptionMetadata): Option {
  const { valueName, defaultValue, group, isRequired = false } = metadata;
  const flagName = defaultValue === true ? formatFlagName(name).replace("--", "--no-") : formatFlagName(name);
  const flag = new SchemaFlag(valueName ? `${flagName} <${valueName}>` : flagName, metadata);
  if (valueName) flag.argParser((text, previous) => parseFlagValue(metadata, text, previous));
  if (group) flag.helpGroup(`${group}:`);
  return flag.makeOptionMandatory(isRequired);
}

/** Adds a flag for each option of `shape`. The API applies the defaults. */
export function addFlags(command: Command, shape: OptionShape): Command {
  for (const [name, metadata] of listOptions(shape)) command.addOption(createFlag(name, metadata));
  return command;
}

/** Adds the flags of `shape` and of every benchmark. */
export function addPipelineFlags(command: Command, shape: OptionShape): Command {
  return addFlags(addFlags(command, shape), collectBenchmarkOptions(BUILTIN_REGISTRY));
}

/** Makes `COMMAND BENCHMARK --help` show that benchmark's defaults for the options of `shape`. */
export async function showBenchmarkDefaults(command: Command, shape: OptionShape, argv: string[]): Promise<void> {
  if (!argv.some((argument) => HELP_FLAGS.includes(argument))) return;
  // Formatting help is synchronous, and only then is it known which of these arguments is the benchmark.
  const defaultsByBenchmark = new Map<string, DefaultDescriptions | undefined>();
  for (const argument of argv)
    defaultsByBenchmark.set(argument, await findRegistration(BUILTIN_REGISTRY.benchmarks, argument)?.readDefaults?.());
  const options = new Map(listOptions(shape));
  command.configureHelp({
    optionDescription(flag) {
      const name = flag.attributeName();
      const metadata = options.get(name);
      const defaultValue = defaultsByBenchmark.get(
        command.args.find((argument) => !HELP_FLAGS.includes(argument)) ?? "",
      )?.[name];
      if (!metadata || defaultValue === undefined) return flag.description;
      return describeFlag({ ...metadata, defaultDescription: String(defaultValue) });
    },
  });
}

import { z } from "zod";
import type { BenchmarkOption, LoadOptions } from "../../benchmarks/benchmark.ts";
import { InputError } from "../../platform/errors.ts";
import type { Registry } from "../registry.ts";
import { defineOption, formatFlagName, listOptions, type OptionShape, parseOptions } from "./option.ts";
import { BOOLEAN, createEnumType, TEXT, type ValueType } from "./value-types.ts";

type BenchmarkOptionValues = NonNullable<LoadOptions["benchmarkOptions"]>;

/** A benchmark receives its option as the command-line string, which is also what a manifest stores. */
const FLAG_TEXT: ValueType<string, unknown> = {
  schema: z.union([TEXT.schema, z.array(TEXT.schema).transform((items) => items.join(","))]),
  expected: "a string, a number or a list",
};

function convertDeclaration(
  { flag, description, choices, defaultDescription, exposesHost }: BenchmarkOption,
  group?: string,
): [string, z.ZodType] {
  const [, flagName, valueName] = /^--([a-z][a-z\d-]*)(?: <(.+)>)?$/.exec(flag) ?? [];
  if (!flagName) throw new InputError(`Invalid benchmark option "${flag}". Expected --name or --name <value>.`);
  const name = flagName.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
  const type: ValueType<unknown, unknown> = choices ? createEnumType(choices) : valueName ? FLAG_TEXT : BOOLEAN;
  return [name, defineOption(type, { description, valueName, defaultDescription, group, grantsAccess: exposesHost })];
}

function createBenchmarkOptionShape(declarations: BenchmarkOption[] = []): OptionShape {
  return Object.fromEntries(declarations.map((declaration) => convertDeclaration(declaration)));
}

/** Returns the options of all registered benchmarks, grouped by the benchmarks that declare them. */
export function collectBenchmarkOptions({ benchmarks }: Registry): OptionShape {
  const entries = benchmarks.flatMap(({ name, options = [] }) => options.map((declaration) => ({ name, declaration })));
  return Object.fromEntries(
    Map.groupBy(entries, ({ declaration }) => declaration)
      .entries()
      .map(([declaration, group]) =>
        convertDeclaration(declaration, `For ${group.map(({ name }) => name).join(", ")}`),
      ),
  );
}

/** Validates `values` against a benchmark's `declarations`, and omits the unset ones. Throws `InputError`. */
export function parseBenchmarkOptions(
  values: Record<string, unknown>,
  declarations: BenchmarkOption[] | undefined,
  registry: Registry,
): BenchmarkOptionValues {
  const shape = createBenchmarkOptionShape(declarations);
  const entries = Object.entries(values).filter(([, value]) => value !== undefined && value !== false);
  for (const [name] of entries.filter(([name]) => !Object.hasOwn(shape, name))) {
    const owners = registry.benchmarks.filter(({ options }) =>
      Object.hasOwn(createBenchmarkOptionShape(options), name),
    );
    if (owners.length > 0)
      throw new InputError(`${formatFlagName(name)} is only for ${owners.map((owner) => owner.name).join(", ")}.`);
  }
  return parseOptions(z.strictObject(shape), Object.fromEntries(entries)) as BenchmarkOptionValues;
}

/** Returns the entries of a manifest's `storedValues` that a replay may restore. */
export function selectRestorableValues(
  storedValues: Record<string, unknown>,
  declarations: BenchmarkOption[] | undefined,
): Record<string, unknown> {
  const options = listOptions(createBenchmarkOptionShape(declarations));
  return Object.fromEntries(
    options.flatMap(([name, { grantsAccess }]) => (grantsAccess ? [] : [[name, storedValues[name]]])),
  );
}

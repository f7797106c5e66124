import { homedir } from "node:os";
import { join, parse } from "node:path";
import { isJsonObject, parseInput } from "../../input/schema.ts";
import { readYaml } from "../../input/yaml.ts";
import { InputError } from "../../platform/errors.ts";
import type { Registry } from "../registry.ts";
import type { RunConfigInput } from "../run-config.ts";
import { DEFAULT_OUTPUT_DIRECTORY } from "../saved-runs.ts";
import { createJobSchema, type JobDefinition, type JobOptions, resolveAxisOptions, toCamelCase } from "./job-schema.ts";

/** Every run stays open, with its files and its dataset, for the whole job. */
const MAX_COMBINATIONS = 200;

/** One combination of the matrix's values. */
export interface JobCombination {
  /** The values, for messages. Empty without a matrix. */
  name: string;
  options: RunConfigInput;
}

export interface ExpandedJob {
  /** Prefixes error messages. */
  location: string;
  /** The parent of the run directories. */
  outputDirectory: string;
  combinations: JobCombination[];
}

/** A map is named by its index too, since several may share the axis's own option. */
function formatAxisValue(axis: string, value: unknown, index: number): string {
  if (isJsonObject(value)) return `${value[axis] ?? axis} #${index + 1}`;
  return axis === "model" || axis === "benchmark" ? String(value) : `${axis} ${value}`;
}

/** Expands a leading `~/`, as a shell does in a flag's value. `out: ~/runs` would otherwise create a directory named `~`. */
function expandHomePrefix(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(expandHomePrefix);
  return typeof value === "string" && value.startsWith("~/") ? homedir() + value.slice(1) : value;
}

function convertKeys(options: JobOptions): JobOptions {
  return Object.fromEntries(
    Object.entries(options).map(([key, value]) => [
      toCamelCase(key),
      key === "own" ? convertKeys(value as JobOptions) : expandHomePrefix(value),
    ]),
  );
}

/** Reads a job and lists its combinations. `overrides` has camel-case keys, and precedence. Throws `InputError`. */
export async function expandJob(
  source: string | JobDefinition,
  overrides: JobOptions,
  registry: Registry,
): Promise<ExpandedJob> {
  const isFile = typeof source === "string";
  const location = isFile ? source : "The job";
  const schema = createJobSchema(registry);
  const {
    $schema,
    matrix = {},
    ...defaults
  } = isFile ? await readYaml(source, schema) : parseInput(schema, source, location);
  const combinationCount = Object.values(matrix).reduce((count, { length }) => count * length, 1);
  if (combinationCount > MAX_COMBINATIONS)
    throw new InputError(
      `${location}: the matrix has ${combinationCount} combinations, and the limit is ${MAX_COMBINATIONS}.`,
    );
  let combinations = [{ names: [] as string[], options: defaults }];
  for (const [axis, values] of Object.entries(matrix)) {
    combinations = combinations.flatMap(({ names, options }) =>
      values.map((value, index) => ({
        names: [...names, formatAxisValue(axis, value, index)],
        options: { ...options, ...resolveAxisOptions(axis, value, registry) },
      })),
    );
  }
  if (combinations.some(({ options }) => options.benchmark === undefined))
    throw new InputError(`${location}: "benchmark" is missing. Set it at the top level, or for every run in "matrix".`);
  const out = String(
    overrides.out ??
      expandHomePrefix(defaults.out) ??
      join(DEFAULT_OUTPUT_DIRECTORY, isFile ? parse(source).name : "job"),
  );
  return {
    location,
    outputDirectory: out,
    combinations: combinations.map(({ names, options }) => ({
      name: names.join(", "),
      options: { ...convertKeys(options), ...overrides, out } as RunConfigInput,
    })),
  };
}

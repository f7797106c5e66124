import { z } from "zod";
import { isJsonObject, validateValue } from "../../input/schema.ts";
import { collectBenchmarkOptions } from "../options/benchmark-options.ts";
import { formatFlagName, listOptions, type OptionMetadata } from "../options/option.ts";
import { TEXT, type ValueType } from "../options/value-types.ts";
import { listNames, type Registry } from "../registry.ts";
import { BENCHMARK_VALUES_SHAPE, runOptionsSchema } from "../run-config.ts";

/** Options by their snake-case names. */
export type JobOptions = Record<string, unknown>;

/** The content of a job file. */
export interface JobDefinition extends JobOptions {
  matrix?: Record<string, unknown[]>;
}

/** The options that apply to the job as a whole, and so cannot vary in the matrix. */
const JOB_WIDE_KEYS = new Set(["out", "max_cost", "dry_run", "shard"]);

export function toSnakeCase(optionName: string): string {
  return formatFlagName(optionName).slice(2).replaceAll("-", "_");
}

export function toCamelCase(key: string): string {
  return key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** Returns the options of `run` and of the registered benchmarks, by key. A file names a component only by a string. */
function listJobOptions(registry: Registry): Map<string, OptionMetadata> {
  const options = listOptions({ ...collectBenchmarkOptions(registry), ...runOptionsSchema.shape });
  const benchmarkDescription = `${listNames(registry.benchmarks).join(", ")}, or a .ts or .js module`;
  const ownType = { schema: BENCHMARK_VALUES_SHAPE.own.unwrap(), expected: "a map" };
  return new Map([
    ["benchmark", { type: TEXT, description: benchmarkDescription }],
    ...options.map(([name, option]): [string, OptionMetadata] => [
      toSnakeCase(name),
      name === "agent" ? { ...option, type: TEXT } : option,
    ]),
    ["own", { type: ownType, description: "the options that a benchmark module declares" }],
  ]);
}

/** Validates a value and leaves it unchanged, since `parseRunConfig` converts it. */
function createValueSchema({ schema, expected }: ValueType<unknown, unknown>): z.ZodType {
  return z.custom((value) => schema.safeParse(value).success, `expected ${expected}`);
}

/** Returns the options that one `value` of the matrix's `axis` sets. A map is a value only if the option takes it. */
export function resolveAxisOptions(axis: string, value: unknown, registry: Registry): JobOptions {
  const isOptionValue =
    !isJsonObject(value) || listJobOptions(registry).get(axis)?.type.schema.safeParse(value).success;
  return isOptionValue ? { [axis]: value } : (value as JobOptions);
}

export function createJobSchema(registry: Registry): z.ZodType<JobDefinition> {
  const shape = Object.fromEntries(
    listJobOptions(registry)
      .entries()
      .map(([key, { type }]) => [key, createValueSchema(type).optional()]),
  );
  const cellSchema = z.strictObject(shape);
  const valuesSchema = z.array(z.unknown(), "expected a list of values").min(1, "expected at least one value");
  const matrixSchema = z.record(z.string(), valuesSchema, "expected a map of lists").superRefine((matrix, context) => {
    const axesByKey = new Map<string, string>();
    for (const [axis, values] of Object.entries(matrix)) {
      for (const [index, input] of values.entries()) {
        const addIssue = (message: string): void =>
          context.addIssue({ code: "custom", message, path: [axis, index], input });
        const options = resolveAxisOptions(axis, input, registry);
        const result = validateValue(cellSchema, options);
        if ("problem" in result) addIssue(result.problem);
        for (const key of Object.keys(options)) {
          if (JOB_WIDE_KEYS.has(key)) addIssue(`"${key}" applies to the whole job, so set it at the top level`);
          else if (axesByKey.getOrInsert(key, axis) !== axis)
            addIssue(`"${key}" is also set by "matrix.${axesByKey.get(key)}"`);
        }
      }
    }
  });
  return z.strictObject({ $schema: z.string().optional(), ...shape, matrix: matrixSchema.optional() });
}

/** Returns the JSON Schema of a job file, for editors. */
export function createJobJsonSchema(registry: Registry): object {
  const options = [...listJobOptions(registry)];
  const definitions = options.map(([key, { type, description, defaultValue }]) => {
    const { $schema, ...schema } = z.toJSONSchema(type.schema, { io: "input", target: "draft-7" });
    return [key, { description, ...schema, default: defaultValue }];
  });
  const keys = options.map(([key]) => key);
  const axisKeys = keys.filter((key) => !JOB_WIDE_KEYS.has(key));
  const createReference = (name: string): object => ({ $ref: `#/definitions/${name}` });
  const mapKeys = (names: string[], createSchema = createReference): object =>
    Object.fromEntries(names.map((name) => [name, createSchema(name)]));
  const createAxis = (...names: string[]): object => ({
    type: "array",
    minItems: 1,
    items: { anyOf: names.map(createReference) },
  });
  const createMap = (properties: object): object => ({ type: "object", properties, additionalProperties: false });
  const matrix = {
    description: "one run for each combination; each value is an option's value or a map of options",
    type: "object",
    properties: mapKeys(axisKeys, (key) => createAxis(key, "option_map")),
    additionalProperties: createAxis("option_map"),
  };
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Proctor job",
    ...createMap({ $schema: { type: "string" }, ...mapKeys(keys), matrix }),
    definitions: { ...Object.fromEntries(definitions), option_map: createMap(mapKeys(axisKeys)) },
  };
}

import { inspect } from "node:util";
import type { z } from "zod";
import { findClosestName } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { ValueType } from "./value-types.ts";

export interface OptionDefinition {
  description: string;
  /** The flag's placeholder in `--help`. A boolean option has none. */
  valueName?: string;
  /** Describes a default that is not a constant of the schema. */
  defaultDescription?: string;
  /** Repeating the flag appends to its list. */
  isRepeatable?: boolean;
  /** The heading in `--help`. */
  group?: string;
  /** The dotted path in a manifest's `settings` that stores the value. `replay` restores the option from it. */
  setting?: string;
  /** The option gives sandboxes access to the host or the network, so `replay` never restores it from a manifest. */
  grantsAccess?: boolean;
}

export interface OptionMetadata extends OptionDefinition {
  type: ValueType<unknown, unknown>;
  defaultValue?: unknown;
  isRequired?: boolean;
}

/** The fields of an options schema, by camel-case name. */
export type OptionShape = Record<string, z.ZodType>;

const optionMetadata = new WeakMap<z.ZodType, OptionMetadata>();

/** Returns a field of an options schema. The flag, the library option and the JSON Schema property derive from it. */
export function defineOption<Output, Input>(
  type: ValueType<Output, Input>,
  definition: OptionDefinition & { defaultValue: Output },
): z.ZodPrefault<z.ZodType<Output, Input>>;
export function defineOption<Output, Input>(
  type: ValueType<Output, Input>,
  definition: OptionDefinition & { isRequired: true },
): z.ZodType<Output, Input>;
export function defineOption<Output, Input>(
  type: ValueType<Output, Input>,
  definition: OptionDefinition,
): z.ZodOptional<z.ZodType<Output, Input>>;
export function defineOption(type: ValueType, definition: Omit<OptionMetadata, "type">): z.ZodType {
  const { defaultValue, isRequired, description } = definition;
  const optionalSchema = defaultValue === undefined ? type.schema.optional() : type.schema.prefault(defaultValue);
  const schema = (isRequired ? type.schema : optionalSchema).describe(description);
  optionMetadata.set(schema, { ...definition, type });
  return schema;
}

/** Puts every option of `shape` under the heading `group` in `--help`. */
export function groupOptions<Shape extends OptionShape>(group: string, shape: Shape): Shape {
  for (const [, metadata] of listOptions(shape)) metadata.group = group;
  return shape;
}

/** Returns the fields of `shape` that `defineOption` created, in order. */
export function listOptions(shape: OptionShape): [name: string, metadata: OptionMetadata][] {
  return Object.entries(shape).flatMap(([name, schema]): [string, OptionMetadata][] => {
    const metadata = optionMetadata.get(schema);
    return metadata ? [[name, metadata]] : [];
  });
}

export function formatFlagName(optionName: string): string {
  return `--${optionName.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function describeIssue(issue: z.core.$ZodIssue, shape: OptionShape, input: object): string {
  if (issue.code === "unrecognized_keys") {
    const [name = ""] = issue.keys;
    const suggestion = findClosestName(name, Object.keys(shape));
    return `Unknown option "${name}".${suggestion ? ` Did you mean "${suggestion}"?` : ""}`;
  }
  const name = String(issue.path[0]);
  const expected = new Map(listOptions(shape)).get(name)?.type.expected;
  const value = inspect(Reflect.get(input, name), { depth: 1, breakLength: Number.POSITIVE_INFINITY });
  return `Invalid value ${value} for option "${name}". ${expected ? `Expected ${expected}` : issue.message}.`;
}

/** Validates `input` and applies the defaults. Throws `InputError` with one line for each invalid or unknown option. */
export function parseOptions<Schema extends z.ZodObject<OptionShape>>(schema: Schema, input: object): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const messages = new Set(result.error.issues.map((issue) => describeIssue(issue, schema.shape, input)));
  throw new InputError([...messages].join("\n"));
}

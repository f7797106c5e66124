import { z } from "zod";

/**
 * The type of an option's value. `schema` accepts both the command-line string and the structured value, and its output
 * is valid input, so parsing twice is harmless. `expected` completes the error message "Expected ...".
 */
export interface ValueType<Output = unknown, Input = Output> {
  schema: z.ZodType<Output, Input>;
  expected: string;
  choices?: readonly string[];
}

function parseNumericString(value: unknown): unknown {
  return typeof value === "string" && value.trim() !== "" ? Number(value) : value;
}

function createNumberType(schema: z.ZodType<number>, expected: string): ValueType<number> {
  return { schema: z.preprocess(parseNumericString, schema) as z.ZodType<number, number>, expected };
}

/** Accepts `schema`'s values, and strings or numbers that `parseText` converts to one. */
function createCompoundType<Value>(
  schema: z.ZodType<Value, Value>,
  parseText: (text: string) => unknown,
  expected: string,
): ValueType<Value, Value | string | number> {
  const textSchema = z.union([z.string(), z.number()]).transform((value) => parseText(String(value).trim()));
  return { schema: z.union([schema, textSchema.pipe(schema as z.ZodType<Value>)]), expected };
}

export function createEnumType<const Choice extends string>(choices: readonly Choice[]): ValueType<Choice> {
  return { schema: z.enum(choices as Choice[]), expected: `one of ${choices.join(", ")}`, choices };
}

function splitList(text: string): string[] {
  return text.split(",").flatMap((item) => item.trim() || []);
}

const indexSchema = z.int().min(0);
const dollarsSchema = z.number().min(0);
const textSchema = z.union([z.string(), z.number().transform(String)]);

export const BOOLEAN: ValueType<boolean> = { schema: z.boolean(), expected: "true or false" };
export const TEXT: ValueType<string, string | number> = { schema: textSchema, expected: "a string" };
export const PATH: ValueType<string> = { schema: z.string().regex(/\S/), expected: "a path" };
export const COUNT = createNumberType(z.int().min(1), "a whole number from 1");
export const SECONDS = createNumberType(z.number().positive().max(1e6), "seconds, above 0 and up to 1000000");
export const GIBIBYTES = createNumberType(z.number().min(0.01), "GiB, from 0.01");
export const DOLLARS = createNumberType(dollarsSchema, "US dollars, from 0, such as 2.50");
export const NON_NEGATIVE = createNumberType(z.number().min(0), "a number from 0");
export const FRACTION = createNumberType(z.number().min(0).max(1), "a number from 0 to 1");
export const PORT = createNumberType(indexSchema.max(65_535), "a port from 0 to 65535");
export const GPU_AMOUNT = createNumberType(
  z.union([z.int().min(1), z.number().min(0.01).max(0.5)]),
  "a whole number from 1, or a share from 0.01 to 0.5",
);

export const TEXT_LIST: ValueType<string[], string | number | (string | number)[]> = {
  schema: z.union([z.array(textSchema), textSchema.transform(splitList)]),
  expected: "a list, or comma-separated values",
};

/** A path may contain a comma, so a string is one path. */
export const PATH_LIST: ValueType<string[], string | string[]> = {
  schema: z.union([z.array(PATH.schema), PATH.schema.transform((path) => [path])]),
  expected: "a path",
};

export const GPU_POOL = createCompoundType<"all" | "none" | number[]>(
  z.union([
    z.enum(["all", "none"]),
    z
      .array(indexSchema)
      .min(1)
      .overwrite((indexes) => [...new Set(indexes)]),
  ]),
  (text) => (/^\d+(,\d+)*$/.test(text) ? text.split(",").map(Number) : text),
  "all, none, or indexes such as 0,1",
);

/** Both ends are inclusive. Without `last`, the range is unbounded. */
export const INDEX_RANGE = createCompoundType(
  z
    .strictObject({ first: indexSchema, last: indexSchema.optional() })
    .refine(({ first, last = first }) => first <= last),
  (text) => {
    const [, first, last = first] = /^(\d+)(?:-(\d*))?$/.exec(text) ?? [];
    return { first: Number(first), last: last ? Number(last) : undefined };
  },
  "two numbers in ascending order, such as 0-49",
);

export const SHARD = createCompoundType(
  z.strictObject({ index: indexSchema, count: z.int().max(99_999) }).refine(({ index, count }) => index < count),
  (text) => {
    const [, index, count] = /^(\d+)\/(\d+)$/.exec(text) ?? [];
    return { index: Number(index), count: Number(count) };
  },
  "I/N, with I counted from 0: four shards are 0/4 to 3/4",
);

export const PRICE = createCompoundType(
  z.strictObject({
    input: dollarsSchema,
    output: dollarsSchema,
    cached: dollarsSchema.optional(),
    cache_write: dollarsSchema.optional(),
  }),
  (text) => {
    const [input, output, cached, cache_write, ...extra] = text.split(",").map(parseNumericString);
    return extra.length > 0 ? undefined : { input, output, cached, cache_write };
  },
  "US dollars per million tokens, such as 2.5,10 or 2.5,10,1.25",
);

import { split as splitShellWords } from "shlex";
import { z } from "zod";

const SIZE_PATTERN = /^(\d+(?:\.\d+)?) ?([kmgt]?)i?b?$/i;
const DURATION_PART_PATTERN = /(\d+(?:\.\d+)?)(ns|us|ms|s|m|h)/g;
const MILLISECONDS_PER_UNIT: Record<string, number> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1e3, m: 6e4, h: 3.6e6 };

/** Interpolation produces strings, so every scalar is also accepted as a string. */
export const scalarSchema = z.union([z.string(), z.number(), z.boolean()]).transform(String);
export const booleanSchema = z.union([z.boolean(), z.stringbool()]);
export const listSchema = z.union([z.array(z.string()), z.string().transform((item) => [item])]);

/** An empty string or 0 means no limit. */
export const cpusSchema = scalarSchema
  .pipe(z.string().regex(/^\d*\.?\d*$/, "expected a number"))
  .transform((text) => Number(text) || undefined);

export const sizeSchema = scalarSchema
  .refine((text) => text === "" || SIZE_PATTERN.test(text), 'expected a size such as "512m"')
  .transform((text) => {
    const [, amount, unit] = SIZE_PATTERN.exec(text.toLowerCase()) ?? [];
    return Math.floor(Number(amount) * 1024 ** (unit ? "kmgt".indexOf(unit) + 1 : 0)) || undefined;
  });

/** In milliseconds. 0 selects the default. */
export const durationSchema = scalarSchema
  .refine((text) => /^0?$/.test(text.replace(DURATION_PART_PATTERN, "")), 'expected a duration such as "1m30s"')
  .transform(
    (text) =>
      text
        .matchAll(DURATION_PART_PATTERN)
        .reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (MILLISECONDS_PER_UNIT[unit] ?? 0), 0) ||
      undefined,
  );

export const commandSchema = z.preprocess((input, context) => {
  try {
    return typeof input === "string" ? splitShellWords(input) : input;
  } catch {
    context.addIssue({ code: "custom", input, message: "it has an unclosed quote" });
    return [];
  }
}, z.array(scalarSchema));

/** A mapping, or a list of `NAME=value`. The value of a bare `NAME` is `null`. */
export const variablesSchema = z.preprocess(
  (input) =>
    Array.isArray(input) ? Object.fromEntries(input.map((item) => [...`${item}`.split(/=(.*)/s, 2), null])) : input,
  z.record(z.string(), scalarSchema.nullable()),
);

/** A mapping from names to settings, or a list of names. Absent settings have their defaults. */
export function createNameMapSchema<Settings extends z.ZodType>(settings: Settings) {
  return z.preprocess(
    (input) => (Array.isArray(input) ? Object.fromEntries(input.map((name) => [name, {}])) : input),
    z.record(
      z.string(),
      z.preprocess((value) => value ?? {}, settings),
    ),
  );
}

/** Returns fields that accept only an empty or false value. */
export function createRefusedFields(message: string, names: string[]): object {
  const isDisabled = (value: unknown): boolean =>
    !value || value === "false" || (Array.isArray(value) && !value.length);
  return Object.fromEntries(names.map((name) => [name, z.unknown().refine(isDisabled, message).optional()]));
}

export function createIgnoredFields(names: string[]): object {
  return Object.fromEntries(names.map((name) => [name, z.unknown().optional()]));
}

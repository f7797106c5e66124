import { distance } from "fastest-levenshtein";
import { z } from "zod";
import { InputError } from "../platform/errors.ts";

const MAX_ISSUES = 10;

/** Returns the entry of `knownNames` that `name` probably misspells, ignoring case and separators. */
export function findClosestName(name: string, knownNames: string[]): string | undefined {
  const normalizeName = (text: string): string => text.toLowerCase().replace(/[\s_-]/g, "");
  const getEditDistance = (other: string): number => distance(normalizeName(name), normalizeName(other));
  const [best] = knownNames.toSorted((a, b) => getEditDistance(a) - getEditDistance(b));
  return best !== undefined && getEditDistance(best) <= (normalizeName(best).length < 5 ? 1 : 2) ? best : undefined;
}

/**
 * Returns a known key whose words are a superset or a subset of those of `name`, such as `api_key_env` for `api_key`.
 */
function findRelatedKey(name: string, knownNames: string[]): string | undefined {
  const isWordSubset = (a: string, b: string): boolean => a.split("_").every((word) => b.split("_").includes(word));
  return knownNames.find((other) => isWordSubset(name, other) || isWordSubset(other, name));
}

/** Returns the message suffix for an `unrecognized_keys` issue. Other issues keep zod's message. */
function formatUnknownKeyHint(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "unrecognized_keys") return undefined;
  const [name = ""] = issue.keys;
  const knownNames = Object.keys((issue.inst as Partial<z.ZodObject> | undefined)?.shape ?? {});
  const suggestion = findClosestName(name, knownNames) ?? findRelatedKey(name, knownNames);
  return suggestion
    ? ` (did you mean "${suggestion}"?)`
    : knownNames.length > 0
      ? ` (the keys are ${knownNames.join(", ")})`
      : " here";
}

function getIssuePath(issue: z.core.$ZodIssue): PropertyKey[] {
  return issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
}

function describeIssue(issue: z.core.$ZodIssue): string {
  const keyPath = getIssuePath(issue).join(".");
  if (issue.code === "unrecognized_keys") return `unknown key "${keyPath}"${issue.message}`;
  if (!keyPath) return issue.message;
  return issue.input === undefined ? `"${keyPath}" is missing` : `"${keyPath}": ${issue.message}`;
}

/** Returns the parsed value, or the validation issues as one line together with the path of the first. */
export function validateValue<T>(
  schema: z.ZodType<T>,
  value: unknown,
): { value: T } | { problem: string; path: PropertyKey[] } {
  const result = schema.safeParse(value, { reportInput: true, error: formatUnknownKeyHint });
  if (result.success) return { value: result.data };
  // A misspelled key also causes a missing-key issue, so unknown keys are listed first.
  const rankUnknownKey = ({ code }: z.core.$ZodIssue): number => Number(code === "unrecognized_keys");
  const issues = result.error.issues.toSorted((a, b) => rankUnknownKey(b) - rankUnknownKey(a)).slice(0, MAX_ISSUES);
  return { problem: issues.map(describeIssue).join("; "), path: issues[0] ? getIssuePath(issues[0]) : [] };
}

/** Throws `InputError`, prefixed with `location` (a file and line), if `value` does not match `schema`. */
export function parseInput<T>(schema: z.ZodType<T>, value: unknown, location: string): T {
  const result = validateValue(schema, value);
  if ("problem" in result) throw new InputError(`${location}: ${result.problem}`);
  return result.value;
}

/** An optional field of a row. Table exporters write a missing value as `null` or as a blank string. */
export function createOptionalField<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  const dropBlankValue = (value: unknown): unknown =>
    value === null || (typeof value === "string" && value.trim() === "") ? undefined : value;
  return z.preprocess(dropBlankValue, schema.optional()).optional();
}

/** Whether `value` is a non-null object that is not an array. */
export function isJsonObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

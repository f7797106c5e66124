import type { z } from "zod";
import { findClosestName } from "../../input/schema.ts";
import { toJsonObject } from "../../trajectory/saved-run.ts";

const UNIT_SUFFIX = /_(s|ms|secs?|seconds|mins?|minutes|[kmg]i?b)$/;

/** Whether `key` is probably one of `knownKeys`, misspelled or with another unit, as `timeout` is for `timeout_sec`. */
function isNearMiss(key: string, knownKeys: string[]): boolean {
  const stripUnit = (name: string): string => name.replace(UNIT_SUFFIX, "");
  return (findClosestName(key, knownKeys) ?? findClosestName(stripUnit(key), knownKeys.map(stripUnit))) !== undefined;
}

/**
 * Deletes from `value` the keys that `schema` does not know, and returns their paths. A near miss of a known key stays,
 * so that validation rejects it.
 */
export function removeUnknownKeys(schema: z.ZodType, value: unknown): string[] {
  const removedPaths: string[] = [];
  const removeKeys = (issue: z.core.$ZodRawIssue): undefined => {
    if (issue.code !== "unrecognized_keys") return;
    const knownKeys = Object.keys((issue.inst as Partial<z.ZodObject> | undefined)?.shape ?? {});
    for (const key of issue.keys.filter((name) => !isNearMiss(name, knownKeys))) {
      delete toJsonObject(issue.input)[key];
      removedPaths.push([...(issue.path ?? []).filter((part) => typeof part === "string"), key].join("."));
    }
  };
  // An error's issues are formatted on first access.
  void schema.safeParse(value, { error: removeKeys }).error?.issues;
  return removedPaths;
}

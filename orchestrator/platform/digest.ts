import { createHash } from "node:crypto";

function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Serializes `value` as JSON with sorted object keys. */
export function toCanonicalJson(value: unknown): string {
  return JSON.stringify(value, sortKeys);
}

/** Returns the hexadecimal SHA-256 of `value` as JSON, independent of key order. */
export function computeDigest(value: unknown): string {
  return createHash("sha256").update(toCanonicalJson(value)).digest("hex");
}

import { resolve } from "node:path";

/** Resolves `path` in the reference data directory, which only `make conformance` and `make bench` need. */
export function resolveReferencePath(path: string): string {
  const directory = process.env.PROCTOR_REFERENCE_DATA;
  if (!directory) throw new Error("Set PROCTOR_REFERENCE_DATA to the directory of reference data.");
  return resolve(directory, path);
}

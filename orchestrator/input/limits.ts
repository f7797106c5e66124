import { InputError } from "../platform/errors.ts";

/**
 * Size limit of one line, and of a file that is read into memory. Decoded text is measured in characters, which never
 * outnumber its bytes.
 */
export const MAX_TEXT_BYTES = 256 * 2 ** 20;
export const MAX_CONFIG_BYTES = 4 * 2 ** 20;
export const MAX_RESPONSE_BYTES = 64 * 2 ** 20;
export const MAX_DEPTH = 500;
/** Decompressed size of one Parquet row group. Decoding takes about three times as much memory. */
export const MAX_ROW_GROUP_BYTES = 256 * 2 ** 20;
/** Arrays, objects and strings in one JSON text. Each takes about 100 bytes when parsed, though `{}` is two. */
export const MAX_CONTAINERS = 4_000_000;
/** Values of any type in one JSON text or Parquet row group. */
export const MAX_VALUES = 12_000_000;

export function createSizeLimitError(
  location: string,
  limit = MAX_TEXT_BYTES,
  hint = "Save it as JSONL, one row a line.",
): InputError {
  return new InputError(`${location}: larger than the limit of ${limit / 2 ** 20} MiB. ${hint}`);
}

export function createDepthLimitError(location: string): InputError {
  return new InputError(`${location}: lists and objects are nested deeper than the limit of ${MAX_DEPTH} levels.`);
}

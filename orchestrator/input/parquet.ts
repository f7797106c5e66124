import {
  asyncBufferFromFile,
  type Compressors,
  parquetMetadataAsync,
  parquetReadObjects,
  type RowGroup,
} from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { InputError } from "../platform/errors.ts";
import { createSizeLimitError, MAX_CONTAINERS, MAX_ROW_GROUP_BYTES, MAX_VALUES } from "./limits.ts";
import { isJsonObject } from "./schema.ts";
import { createReadError } from "./text.ts";

const FIX = "Write it with a smaller row_group_size, or save it as JSONL.";

/** Checks the sizes that the footer declares, before anything is decompressed. */
function assertRowGroupSize({ columns, num_rows }: RowGroup, location: string): void {
  const sumColumns = (field: "total_uncompressed_size" | "num_values"): number =>
    columns.reduce((sum, { meta_data }) => sum + Number(meta_data?.[field] ?? 0), 0);
  if (sumColumns("total_uncompressed_size") > MAX_ROW_GROUP_BYTES)
    throw createSizeLimitError(location, MAX_ROW_GROUP_BYTES, FIX);
  if (num_rows > MAX_CONTAINERS || sumColumns("num_values") > MAX_VALUES)
    throw new InputError(`${location}: more than the limit of ${MAX_CONTAINERS} rows or ${MAX_VALUES} values. ${FIX}`);
}

/** Decompressors for one row group. They enforce its limit on the page headers, which may contradict the footer. */
function createLimitedCompressors(location: string): Compressors {
  let totalBytes = 0;
  const entries = Object.entries(compressors).map(([codec, decompress]) => [
    codec,
    (input: Uint8Array, outputLength: number) => {
      totalBytes += outputLength;
      if (totalBytes > MAX_ROW_GROUP_BYTES) throw createSizeLimitError(location, MAX_ROW_GROUP_BYTES, FIX);
      return decompress(input, outputLength);
    },
  ]);
  return Object.fromEntries(entries);
}

/** Converts a cell to what JSON would hold. Binary cells stay bytes, since an array would take eight times the memory. */
function convertCell(value: unknown): unknown {
  if (typeof value === "bigint") return Number(value);
  if (Number.isNaN(value) || value === undefined) return null;
  if (value instanceof Date) return value.toJSON();
  if (Array.isArray(value)) return value.map(convertCell);
  if (!isJsonObject(value) || value instanceof Uint8Array) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, convertCell(item)]));
}

/** Reads a Parquet file one row group at a time. Throws `InputError`. */
export async function* readParquetRows(path: string): AsyncGenerator<{ value: unknown; location: string }> {
  try {
    const file = await asyncBufferFromFile(path);
    const metadata = await parquetMetadataAsync(file);
    let rowCount = 0;
    for (const [index, group] of metadata.row_groups.entries()) {
      const location = `${path}, row group ${index + 1}`;
      assertRowGroupSize(group, location);
      const range = { rowStart: rowCount, rowEnd: rowCount + Number(group.num_rows) };
      const rows = await parquetReadObjects({
        file,
        metadata,
        ...range,
        compressors: createLimitedCompressors(location),
      });
      for (const row of rows) yield { value: convertCell(row), location: `${path}, row ${++rowCount}` };
    }
  } catch (error) {
    throw error instanceof InputError ? error : createReadError(path, error);
  }
}

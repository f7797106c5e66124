import type { z } from "zod";
import { InputError } from "../platform/errors.ts";
import { assertNotPandasTable, explainFileFormat } from "./formats.ts";
import { parseJson } from "./json.ts";
import { createSizeLimitError, MAX_TEXT_BYTES } from "./limits.ts";
import { parseInput } from "./schema.ts";
import { streamText } from "./text.ts";

export interface InputRow<T> {
  value: T;
  /** The file and line, for error messages. */
  location: string;
}

/** `parse` replaces `parseJson` for each line, or for a whole document. */
export interface RowOptions {
  parse?: typeof parseJson;
}

function attachRowLocations(values: unknown[], path: string): InputRow<unknown>[] {
  return values.map((value, index) => ({ value, location: `${path}, row ${index + 1}` }));
}

async function* streamLineBatches(path: string): AsyncGenerator<string[]> {
  let partialLine = "";
  let lineCount = 0;
  let afterCarriageReturn = false;
  for await (const chunk of streamText(path)) {
    // A chunk may end between the CR and the LF of a line ending.
    const lines = (afterCarriageReturn && chunk.startsWith("\n") ? chunk.slice(1) : chunk).split(/\r\n?|\n/);
    afterCarriageReturn = chunk.endsWith("\r");
    lines[0] = partialLine + lines[0];
    if (lines[0].length > MAX_TEXT_BYTES) throw createSizeLimitError(`${path}, line ${lineCount + 1}`);
    partialLine = lines.pop() ?? "";
    lineCount += lines.length;
    yield lines;
  }
  yield [partialLine];
}

async function* streamJsonRows(path: string, { parse = parseJson }: RowOptions): AsyncGenerator<InputRow<unknown>> {
  let lineNumber = 0;
  /** Accumulates the text if the file is one array, or one multi-line object. */
  let document: string | undefined;
  let hasContent = false;
  for await (const lines of streamLineBatches(path)) {
    for (const line of lines) {
      const location = `${path}, line ${++lineNumber}`;
      // Concatenated files contain further byte-order marks, which `trim` removes.
      const text = line.trim();
      if (!hasContent && (text.startsWith("[") || text === "{")) document = "\n".repeat(lineNumber - 1);
      hasContent ||= text !== "";
      if (document !== undefined) document += `${line}\n`;
      else if (text) yield { value: parse(text, location), location };
    }
    if (document && document.length > MAX_TEXT_BYTES) throw createSizeLimitError(path);
  }
  if (document) yield* attachRowLocations([parse(document, path)].flat(), path);
}

/**
 * Streams the validated rows of a JSONL, JSON or Parquet file. Throws `InputError` naming the file, line and cause, or
 * if there are no rows.
 */
export async function* streamRows<T>(
  path: string,
  schema: z.ZodType<T>,
  options: RowOptions = {},
): AsyncGenerator<InputRow<T>> {
  let isEmpty = true;
  const isParquet = /\.parquet$/i.test(path);
  const rows = isParquet ? (await import("./parquet.ts")).readParquetRows(path) : streamJsonRows(path, options);
  try {
    for await (const { value, location } of rows) {
      if (isEmpty && !isParquet && !schema.safeParse(value).success) assertNotPandasTable(value, path);
      isEmpty = false;
      yield { value: parseInput(schema, value, location), location };
    }
  } catch (error) {
    throw isEmpty && !isParquet ? await explainFileFormat(path, error) : error;
  }
  if (isEmpty) throw new InputError(`${path} holds no rows.`);
}

export function readRows<T>(path: string, schema: z.ZodType<T>, options?: RowOptions): Promise<InputRow<T>[]> {
  return Array.fromAsync(streamRows(path, schema, options));
}

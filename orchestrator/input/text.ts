import { createReadStream } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { getErrorCode, getErrorMessage, InputError } from "../platform/errors.ts";
import { createSizeLimitError, MAX_TEXT_BYTES } from "./limits.ts";

const CHUNK_BYTES = 2 ** 18;
const READ_ERROR_MESSAGES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  ERR_ENCODING_INVALID_ENCODED_DATA:
    "it is not UTF-8 text; save it as UTF-8, or end its name with .gz if it is gzipped",
  Z_DATA_ERROR: "its name ends with .gz, but it is not gzipped, or is damaged",
  Z_BUF_ERROR: "it is truncated, such as by an interrupted download",
};

export function createReadError(path: string, error: unknown): InputError {
  return new InputError(
    `Cannot read ${path}: ${READ_ERROR_MESSAGES[getErrorCode(error) ?? ""] ?? getErrorMessage(error)}.`,
    { cause: error },
  );
}

export function isGzipped(path: string): boolean {
  return /\.gz$/i.test(path);
}

/** Opens a file as a byte stream, decompressed if its name ends in `.gz`. */
export function openByteStream(path: string): Readable {
  const file = createReadStream(path, { highWaterMark: CHUNK_BYTES });
  return isGzipped(path) ? pipeline(file, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : file;
}

/**
 * Streams a UTF-8 file, with or without a byte-order mark, decompressed if its name ends in `.gz`. Throws `InputError`.
 */
export async function* streamText(path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const chunk of openByteStream(path)) yield decoder.decode(chunk, { stream: true });
    yield decoder.decode();
  } catch (error) {
    throw createReadError(path, error);
  }
}

export async function readText(path: string, maxBytes = MAX_TEXT_BYTES): Promise<string> {
  let text = "";
  for await (const textChunk of streamText(path)) {
    text += textChunk;
    if (text.length > maxBytes) throw createSizeLimitError(path, maxBytes, "Is it the right file?");
  }
  return text;
}

import { closeSync, openSync, readSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { forEachBracket, parseJson } from "../../input/json.ts";
import { createSizeLimitError, MAX_TEXT_BYTES } from "../../input/limits.ts";
import { createReadError, isGzipped, openByteStream } from "../../input/text.ts";
import { InputError } from "../../platform/errors.ts";

export const NEWLINE = 10;
const CHUNK_BYTES = 2 ** 19;
const UTF8_DECODER = new TextDecoder("utf-8", { fatal: true });

export interface FileLine {
  /** Excludes the newline. The buffer is overwritten when the next batch is read. */
  bytes: Buffer;
  /** The line's byte offset in the decompressed file. */
  offset: number;
  /** The file and line, for error messages. */
  location: string;
  /** Whether a newline follows. */
  complete: boolean;
}

/**
 * Selects the lines of an uncompressed file that start at an offset in [`start`, `end`). Line numbers are relative to
 * `start`.
 */
export interface ByteRange {
  start: number;
  end: number;
}

export const FULL_RANGE: ByteRange = { start: 0, end: Number.POSITIVE_INFINITY };

/**
 * Reads synchronously into one reused buffer, so that the bytes are still in the CPU cache when parsed. This is faster
 * than reading ahead on another thread. Yields to the event loop between chunks.
 */
async function* readUncompressedChunks(path: string, start: number): AsyncGenerator<Buffer> {
  const descriptor = openSync(path, "r");
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    for (let position = start; ; await nextTurn()) {
      const size = readSync(descriptor, buffer, 0, buffer.length, position);
      if (size === 0) return;
      position += size;
      yield buffer.subarray(0, size);
    }
  } finally {
    closeSync(descriptor);
  }
}

/** Accumulates a line that spans chunks. The buffer is reused, because discarded buffers are garbage-collected late. */
class PartialLineBuffer {
  #buffer = Buffer.alloc(0);
  #size = 0;

  get size(): number {
    return this.#size;
  }

  appendBytes(bytes: Buffer): void {
    const size = this.#size + bytes.length;
    if (size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(Math.min(size * 2, MAX_TEXT_BYTES + 2 * CHUNK_BYTES));
      this.#buffer.copy(larger, 0, 0, this.#size);
      this.#buffer = larger;
    }
    this.#size += bytes.copy(this.#buffer, this.#size);
  }

  completeLine(bytes: Buffer): Buffer {
    if (this.#size === 0) return bytes;
    this.appendBytes(bytes);
    const line = this.#buffer.subarray(0, this.#size);
    this.#size = 0;
    return line;
  }
}

/** Streams a file's lines in batches, decompressed if its name ends in `.gz`. Throws `InputError`. */
export async function* readLineBatches(path: string, range = FULL_RANGE): AsyncGenerator<FileLine[]> {
  const partialLine = new PartialLineBuffer();
  // Start one byte early, so that a line that begins before `range.start` is skipped and one that begins at it is not.
  let offset = Math.max(0, range.start - 1);
  const isInRange = (line: FileLine): boolean => line.offset >= range.start && line.offset < range.end;
  let lineNumber = 0;
  const createLine = (lastBytes: Buffer, complete: boolean): FileLine => {
    const bytes = partialLine.completeLine(lastBytes);
    const line = { bytes, offset, location: `${path}, line ${++lineNumber}`, complete };
    offset += bytes.length + 1;
    return line;
  };
  try {
    const chunks: AsyncIterable<Buffer> = isGzipped(path) ? openByteStream(path) : readUncompressedChunks(path, offset);
    for await (const chunk of chunks) {
      const lines: FileLine[] = [];
      let start = 0;
      for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
        lines.push(createLine(chunk.subarray(start, end), true));
        start = end + 1;
      }
      yield lines.filter(isInRange);
      if (offset >= range.end) return;
      partialLine.appendBytes(chunk.subarray(start));
      if (partialLine.size > MAX_TEXT_BYTES) throw createSizeLimitError(`${path}, line ${lineNumber + 1}`);
    }
  } catch (error) {
    throw error instanceof InputError ? error : createReadError(path, error);
  }
  yield [createLine(Buffer.alloc(0), false)].filter(isInRange);
}

/** Whether a last line is an unterminated object, or ends in the NUL bytes that a power failure can leave. */
export function isTruncatedLine(bytes: Buffer): boolean {
  const text = bytes.toString().trimStart();
  if (text.endsWith("\0")) return /^[{\0]/.test(text);
  let closed = false;
  forEachBracket(text, (depth, isOpening) => {
    closed ||= depth === 1 && !isOpening;
  });
  return text.startsWith("{") && !closed;
}

/**
 * Returns the line's value, or `undefined` for a blank line or a truncated last line. Other corruption throws
 * `InputError`.
 */
export function parseLine({ bytes, location, complete }: FileLine): unknown {
  if (!complete && isTruncatedLine(bytes)) return undefined;
  try {
    const text = UTF8_DECODER.decode(bytes).trim();
    return text ? parseJson(text, location) : undefined;
  } catch (error) {
    throw error instanceof InputError ? error : createReadError(location, error);
  }
}

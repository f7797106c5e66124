import { appendFileSync, closeSync, existsSync, fstatSync, ftruncateSync, openSync, readSync } from "node:fs";
import type { FileSyncer } from "../../platform/file-syncer.ts";
import { isTruncatedLine, NEWLINE, parseLine, readLineBatches } from "./lines.ts";

/** Streams an append-only JSONL file. A truncated last line is ignored; any other corruption throws `InputError`. */
export async function* readJsonl(path: string): AsyncGenerator<{ value: unknown; location: string }> {
  for await (const lines of readLineBatches(path)) {
    for (const line of lines) {
      const value = parseLine(line);
      if (value !== undefined) yield { value, location: line.location };
    }
  }
}

/** Returns the bytes after the last newline. */
function readUnterminatedTail(descriptor: number, size: number): Buffer {
  const chunks: Buffer[] = [];
  for (let end = size, step = 1; end > 0; end -= step, step = 2 ** 16) {
    const chunk = Buffer.alloc(Math.min(step, end));
    readSync(descriptor, chunk, 0, chunk.length, end - chunk.length);
    const newline = chunk.lastIndexOf(NEWLINE);
    chunks.unshift(chunk.subarray(newline + 1));
    if (newline >= 0) break;
  }
  return Buffer.concat(chunks);
}

/**
 * Appends JSON lines to a file. `appendValue` writes synchronously, so a process crash loses no line. With a `syncer`,
 * a power failure loses only the lines of its last batch.
 */
export class JsonlWriter implements Disposable {
  readonly #path: string;
  readonly #syncer?: FileSyncer;
  #descriptor?: number;

  constructor(path: string, syncer?: FileSyncer) {
    this.#syncer = syncer;
    this.#path = path;
  }

  appendValue(value: unknown): void {
    this.#syncer?.scheduleSync(this.#path, this.#descriptor === undefined);
    const descriptor = this.#descriptor ?? this.#openFile();
    try {
      appendFileSync(descriptor, `${JSON.stringify(value)}\n`);
    } catch (error) {
      // Close the file, so that the next call reopens it and removes the partially written line.
      this[Symbol.dispose]();
      throw error;
    }
  }

  [Symbol.dispose](): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /**
   * Opens the file for appending. A truncated last line is removed, and a complete one is terminated with a newline.
   */
  #openFile(): number {
    const existed = existsSync(this.#path);
    const descriptor = openSync(this.#path, "a+");
    const size = existed ? fstatSync(descriptor).size : 0;
    const tail = readUnterminatedTail(descriptor, size);
    if (isTruncatedLine(tail)) ftruncateSync(descriptor, size - tail.length);
    else if (tail.length > 0) appendFileSync(descriptor, "\n");
    this.#descriptor = descriptor;
    return descriptor;
  }
}

import { type FileHandle, mkdir, open, unlink } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { createTemporaryPath } from "../../platform/temporary-files.ts";

const MAX_BUFFERED_BYTES = 4 * 2 ** 20;
const READ_CHUNK_BYTES = 2 ** 16;

/** File content that is not in memory. `openStream` may be called more than once. */
export interface StreamedContent {
  size: number;
  openStream(): Readable;
}

async function* readRange(file: FileHandle, start: number, end: number): AsyncGenerator<Buffer> {
  for (let position = start; position < end; position += READ_CHUNK_BYTES) {
    const chunk = Buffer.alloc(Math.min(READ_CHUNK_BYTES, end - position));
    await file.read(chunk, 0, chunk.length, position);
    yield chunk;
  }
}

/**
 * Holds downloaded files until it is disposed: the first `MAX_BUFFERED_BYTES` in memory, and the rest in one unlinked
 * file in `directory`, which therefore cannot outlive the process.
 */
export class FileSpool implements Disposable {
  readonly #directory: string;
  #file?: Promise<FileHandle>;
  #bufferedBytes = 0;
  #fileBytes = 0;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** `chunks` must total `size` bytes. Calls may overlap. */
  async storeContent(chunks: AsyncIterable<Buffer>, size: number): Promise<Buffer | StreamedContent> {
    if (this.#bufferedBytes + size <= MAX_BUFFERED_BYTES) {
      this.#bufferedBytes += size;
      return Buffer.concat(await Array.fromAsync(chunks));
    }
    const start = this.#fileBytes;
    this.#fileBytes += size;
    this.#file ??= this.#openFile();
    const file = await this.#file;
    let position = start;
    for await (const chunk of chunks) {
      for (let offset = 0; offset < chunk.length;)
        offset += (await file.write(chunk, offset, chunk.length - offset, position + offset)).bytesWritten;
      position += chunk.length;
    }
    return { size, openStream: () => Readable.from(readRange(file, start, start + size), { objectMode: false }) };
  }

  [Symbol.dispose](): void {
    this.#file?.then((file) => file.close()).catch(() => {});
  }

  async #openFile(): Promise<FileHandle> {
    await mkdir(this.#directory, { recursive: true });
    const path = createTemporaryPath(join(this.#directory, "spool"));
    const file = await open(path, "wx+", 0o600);
    await unlink(path);
    return file;
  }
}

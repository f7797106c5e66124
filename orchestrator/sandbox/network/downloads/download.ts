import { EventEmitter, once } from "node:events";
import { type FileHandle, open, rm } from "node:fs/promises";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { callbackify } from "node:util";

const BUFFER_BYTES = 2 ** 20;

/** A response body that is written to a file once, and that any number of clients read while it grows. */
export class Download {
  readonly headers: OutgoingHttpHeaders;
  /** Resolves to whether the whole body was stored. It never rejects. */
  readonly completed: Promise<boolean>;
  readonly #path: string;
  readonly #progress = new EventEmitter().setMaxListeners(0);
  #storedBytes = 0;
  #state: "running" | "complete" | "failed" = "running";

  /** `reserveBytes` is called before each write, and throws to abort the download. */
  static async start(
    path: string,
    body: IncomingMessage,
    headers: OutgoingHttpHeaders,
    reserveBytes: (byteCount: number) => void,
  ): Promise<Download> {
    const file = await open(path, "wx", 0o600);
    return new Download(path, headers, (download) => download.#storeBody(file, body, reserveBytes));
  }

  private constructor(path: string, headers: OutgoingHttpHeaders, storeBody: (download: Download) => Promise<boolean>) {
    this.#path = path;
    this.headers = headers;
    this.completed = storeBody(this);
  }

  /** Yields the body from its start. Throws if the download fails. */
  async *readBody(signal: AbortSignal): AsyncGenerator<Buffer> {
    await using file = await open(this.#path);
    let offset = 0;
    while (offset < this.#storedBytes || this.#state !== "complete") {
      if (this.#state === "failed") throw new Error("The download failed.");
      if (offset === this.#storedBytes) {
        await once(this.#progress, "change", { signal });
        continue;
      }
      const buffer = Buffer.allocUnsafe(Math.min(BUFFER_BYTES, this.#storedBytes - offset));
      const { bytesRead } = await file.read(buffer, 0, buffer.length, offset);
      if (bytesRead === 0) throw new Error(`${this.#path} was truncated.`);
      offset += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }

  async #storeBody(
    file: FileHandle,
    body: IncomingMessage,
    reserveBytes: (byteCount: number) => void,
  ): Promise<boolean> {
    try {
      await using output = file;
      const storeChunks = async (chunks: { chunk: Buffer }[]): Promise<void> => {
        const bytes = Buffer.concat(chunks.map(({ chunk }) => chunk));
        reserveBytes(bytes.length);
        await output.appendFile(bytes);
        this.#storedBytes += bytes.length;
        this.#progress.emit("change");
      };
      await pipeline(body, new Writable({ highWaterMark: BUFFER_BYTES, writev: callbackify(storeChunks) }));
      this.#state = "complete";
    } catch {
      this.#state = "failed";
      await rm(this.#path, { force: true }).catch(() => undefined);
    }
    this.#progress.emit("change");
    return this.#state === "complete";
  }
}

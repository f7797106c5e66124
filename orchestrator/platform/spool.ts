import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Stores numbered messages in an unlinked temporary file, so that any can be resent without being kept in memory. */
export class MessageSpool implements Disposable {
  readonly #descriptor: number;
  /** Message n spans `#offsets[n - 1]` to `#offsets[n]`. */
  readonly #offsets = [0];

  constructor() {
    const path = join(tmpdir(), `proctor-${randomUUID()}`);
    this.#descriptor = openSync(path, "wx+", 0o600);
    unlinkSync(path);
  }

  /** The sequence number of the latest message. Numbering starts at 1. */
  get lastSequenceNumber(): number {
    return this.#offsets.length - 1;
  }

  appendMessage(message: string): void {
    const start = this.#offsets.at(-1) ?? 0;
    const bytes = Buffer.from(message);
    for (let bytesWritten = 0; bytesWritten < bytes.length;)
      bytesWritten += writeSync(
        this.#descriptor,
        bytes,
        bytesWritten,
        bytes.length - bytesWritten,
        start + bytesWritten,
      );
    this.#offsets.push(start + bytes.length);
  }

  readMessage(sequenceNumber: number): Buffer {
    const [start = 0, end = 0] = this.#offsets.slice(sequenceNumber - 1, sequenceNumber + 1);
    const message = Buffer.allocUnsafe(end - start);
    readSync(this.#descriptor, message, 0, message.length, start);
    return message;
  }

  [Symbol.dispose](): void {
    closeSync(this.#descriptor);
  }
}

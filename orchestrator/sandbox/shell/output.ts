export const MAX_OUTPUT_BYTES = 30_000;

/** Retains the head and tail of a stream of any length, and counts the dropped bytes. */
export class CappedOutput {
  readonly #headLimit: number;
  readonly #tailLimit: number;
  #head = Buffer.alloc(0);
  #tail = Buffer.alloc(0);
  #totalBytes = 0;

  constructor(maxBytes: number) {
    this.#headLimit = Math.ceil(maxBytes / 2);
    this.#tailLimit = maxBytes - this.#headLimit;
  }

  pushChunk(chunk: Buffer): void {
    this.#totalBytes += chunk.length;
    const headCapacity = this.#headLimit - this.#head.length;
    if (headCapacity > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, headCapacity)]);
    if (chunk.length <= headCapacity) return;
    const newTail = chunk.subarray(Math.max(headCapacity, chunk.length - this.#tailLimit));
    const retainedTail = this.#tail.subarray(Math.max(0, this.#tail.length + newTail.length - this.#tailLimit));
    this.#tail = Buffer.concat([retainedTail, newTail]);
  }

  get droppedBytes(): number {
    return this.#totalBytes - this.#head.length - this.#tail.length;
  }

  /** Invalid UTF-8 is decoded as replacement characters. */
  getText(): string {
    if (this.droppedBytes === 0) return Buffer.concat([this.#head, this.#tail]).toString();
    return `${this.#head}\n[... ${this.droppedBytes} bytes left out ...]\n${this.#tail}`;
  }
}

/** If `text` exceeds `maxBytes`, returns its head and tail around a truncation marker; otherwise returns `text`. */
export function truncateText(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const output = new CappedOutput(maxBytes);
  output.pushChunk(Buffer.from(text));
  return output.getText();
}

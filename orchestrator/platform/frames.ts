export interface FrameLayout {
  headerBytes: number;
  /** Reads the payload's length from the header that starts at `offset` of `data`. It may throw to reject the frame. */
  readPayloadLength(data: Buffer, offset: number): number;
}

/** `kind` is the header's first byte, and the header starts at `offset` of `data`. Returns `false` to stop decoding. */
type FrameListener = (kind: number, payload: Buffer, data: Buffer, offset: number) => boolean | undefined;

/** Splits bytes, however they are chunked, into length-prefixed frames. */
export class FrameDecoder {
  readonly #layout: FrameLayout;
  #pendingChunks: Buffer[] = [];
  #pendingBytes = 0;
  #requiredBytes = 0;

  constructor(layout: FrameLayout) {
    this.#layout = layout;
  }

  /** Calls `onFrame` for each frame that `chunk` completes. Returns `false` as soon as `onFrame` does. */
  pushChunk(chunk: Buffer, onFrame: FrameListener): boolean {
    this.#pendingChunks.push(chunk);
    this.#pendingBytes += chunk.length;
    if (this.#pendingBytes < this.#requiredBytes) return true;
    const data = this.#pendingChunks.length > 1 ? Buffer.concat(this.#pendingChunks) : chunk;
    let offset = 0;
    for (;;) {
      const start = offset + this.#layout.headerBytes;
      const end = start > data.length ? start : start + this.#layout.readPayloadLength(data, offset);
      if (end > data.length) {
        this.#pendingChunks = offset < data.length ? [data.subarray(offset)] : [];
        this.#pendingBytes = data.length - offset;
        this.#requiredBytes = end - offset;
        return true;
      }
      if (onFrame(data[offset] as number, data.subarray(start, end), data, offset) === false) return false;
      offset = end;
    }
  }
}

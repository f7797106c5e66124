const SEPARATOR = 0x1e;
const MAX_MARKER_BYTES = 64;

export interface CommandExit {
  exitCode: number;
  /** Whether the interpreter exited during the command. */
  died: boolean;
}

/**
 * Extracts one command's output from a sandbox's byte stream, independent of chunk boundaries. The output is between
 * `\x1e<nonce> start\n` and `\x1e<nonce> <status>[ died]\n`; other bytes are discarded. A sandbox's nonces share the
 * prefix before the dot, so a repeated marker of an earlier command is recognized and dropped.
 */
export class CommandFrameParser {
  readonly #nonce: string;
  readonly #marker: Buffer;
  readonly #onOutput: (chunk: Buffer) => void;
  #pendingBytes: Buffer = Buffer.alloc(0);
  #started = false;

  constructor(nonce: string, onOutput: (chunk: Buffer) => void) {
    this.#nonce = nonce;
    this.#marker = Buffer.from(`\x1e${nonce.split(".")[0]}`);
    this.#onOutput = onOutput;
  }

  /** Returns the exit status once the end marker has been parsed. */
  pushChunk(chunk: Buffer): CommandExit | undefined {
    let data = this.#pendingBytes.length > 0 ? Buffer.concat([this.#pendingBytes, chunk]) : chunk;
    for (let markerIndex = data.indexOf(this.#marker); markerIndex >= 0; markerIndex = data.indexOf(this.#marker)) {
      const end = data.indexOf("\n", markerIndex);
      if (end < 0) break;
      this.#emitOutput(data.subarray(0, markerIndex));
      const [nonce, status = "", died] = data.toString("latin1", markerIndex + 1, end).split(" ");
      data = data.subarray(end + 1);
      if (nonce !== this.#nonce) continue;
      if (status !== "start") return { exitCode: Number.parseInt(status, 10) || 0, died: died === "died" };
      this.#started = true;
    }
    // A marker may span a chunk boundary.
    const tail = data.subarray(-MAX_MARKER_BYTES);
    const separator = tail.lastIndexOf(SEPARATOR);
    this.#pendingBytes = tail.subarray(separator < 0 ? tail.length : separator);
    this.#emitOutput(data.subarray(0, data.length - this.#pendingBytes.length));
    return undefined;
  }

  #emitOutput(output: Buffer): void {
    if (this.#started && output.length > 0) this.#onOutput(output);
  }
}

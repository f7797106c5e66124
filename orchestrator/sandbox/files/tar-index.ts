import { closeSync, openSync, readSync } from "node:fs";

const BLOCK_BYTES = 512;

export interface TarEntry {
  type: "file" | "symlink" | "directory";
  size: number;
  /** The position of the content in the archive. */
  offset: number;
}

type RangeReader = (offset: number, length: number) => Buffer;

function readField(block: Buffer, start: number, length: number): string {
  const end = block.indexOf(0, start);
  return block.toString("utf8", start, end < 0 ? start + length : Math.min(end, start + length));
}

/** Reads only the headers: tar-stream cannot seek, and a repository's archive may hold gigabytes of checkpoints. */
function indexEntries(readRange: RangeReader): Map<string, TarEntry> {
  const entries = new Map<string, TarEntry>();
  let longPath: string | undefined;
  let paxSize: string | undefined;
  for (let position = 0; ;) {
    const header = readRange(position, BLOCK_BYTES);
    if (header.length < BLOCK_BYTES || header[0] === 0) return entries;
    const isBase256 = header.readUInt8(124) >= 0x80;
    const headerSize = isBase256 ? header.readUIntBE(130, 6) : Number.parseInt(readField(header, 124, 12), 8);
    const size = paxSize ? Number(paxSize) : headerSize;
    if (!(size >= 0)) return entries;
    const offset = position + BLOCK_BYTES;
    position = offset + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
    const flag = readField(header, 156, 1);
    if (flag === "L") longPath = readField(readRange(offset, size), 0, size);
    if (flag === "x") {
      const records = readRange(offset, size).toString();
      longPath = /^\d+ path=(.*)$/m.exec(records)?.[1];
      paxSize = /^\d+ size=(\d+)$/m.exec(records)?.[1];
    }
    if (/[LKxg]/.test(flag)) continue;
    const prefix = readField(header, 257, 6) === "ustar" ? readField(header, 345, 155) : "";
    const path = longPath ?? (prefix && `${prefix}/`) + readField(header, 0, 100);
    const type = flag === "5" ? "directory" : flag === "2" ? "symlink" : "file";
    entries.set(path.replace(/^\.\/|\/$/g, ""), { type, size, offset });
    longPath = undefined;
    paxSize = undefined;
  }
}

/** Random access to the entries of an uncompressed tar archive: a file's path, or the archive's bytes. */
export class TarIndex {
  readonly #source: string | Buffer;
  readonly entries: ReadonlyMap<string, TarEntry>;

  constructor(source: string | Buffer) {
    this.#source = source;
    this.entries = this.#useReader(indexEntries);
  }

  /** Returns `undefined` unless `path` is a regular file. */
  readFile(path: string): Buffer | undefined {
    const entry = this.entries.get(path);
    return entry?.type === "file" ? this.#useReader((readRange) => readRange(entry.offset, entry.size)) : undefined;
  }

  #useReader<T>(callback: (readRange: RangeReader) => T): T {
    const source = this.#source;
    if (Buffer.isBuffer(source)) return callback((offset, length) => source.subarray(offset, offset + length));
    const descriptor = openSync(source, "r");
    try {
      return callback((offset, length) => {
        const buffer = Buffer.allocUnsafe(length);
        return buffer.subarray(0, readSync(descriptor, buffer, 0, length, offset));
      });
    } finally {
      closeSync(descriptor);
    }
  }
}

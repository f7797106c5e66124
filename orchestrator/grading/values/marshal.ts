import { isTaggedValue, type PythonValue } from "./value.ts";

// Version 2 of Python's marshal format, which Python writes faster than any other.

const MAX_DEPTH = 2000;
const DIGIT_BITS = 15;

/** The bytes are not plain data. */
export class MalformedValueError extends Error {}

class MarshalReader {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get isAtEnd(): boolean {
    return this.#offset === this.#bytes.length;
  }

  readValue(depth: number): PythonValue {
    if (depth > MAX_DEPTH) throw new MalformedValueError();
    const code = String.fromCharCode(this.#bytes[this.#consumeBytes(1)] as number);
    switch (code) {
      case "i":
        return BigInt(this.#readInt32());
      case "g":
        return this.#readFloat();
      case "N":
        return null;
      case "T":
      case "F":
        return code === "T";
      case "u":
        return this.#bytes.toString("utf8", this.#consumeBytes(this.#readInt32()), this.#offset);
      case "s":
        return this.#bytes.subarray(this.#consumeBytes(this.#readInt32()), this.#offset);
      case "l":
        return this.#readLong();
      case "y":
        return { type: "complex", real: this.#readFloat(), imaginary: this.#readFloat() };
      case "[":
        return this.#readItems(this.#readInt32(), depth);
      case "<":
      case ">":
        return { type: "set", items: this.#readItems(this.#readInt32(), depth) };
      case "(":
        return this.#readTuple(depth);
      case "{":
        return this.#readDict(depth);
      default:
        throw new MalformedValueError();
    }
  }

  /** Advances by `count` bytes and returns the previous offset. */
  #consumeBytes(count: number): number {
    if (count < 0 || this.#offset + count > this.#bytes.length) throw new MalformedValueError();
    this.#offset += count;
    return this.#offset - count;
  }

  #consumeTypeCode(code: string): boolean {
    const isMatch = this.#bytes[this.#offset] === code.charCodeAt(0);
    if (isMatch) this.#offset++;
    return isMatch;
  }

  #readInt32(): number {
    return this.#bytes.readInt32LE(this.#consumeBytes(4));
  }

  #readFloat(): number {
    return this.#bytes.readDoubleLE(this.#consumeBytes(8));
  }

  #readLong(): bigint {
    const signedCount = this.#readInt32();
    const start = this.#consumeBytes(2 * Math.abs(signedCount));
    let bits = "0b0";
    for (let offset = this.#offset - 2; offset >= start; offset -= 2)
      bits += this.#bytes.readUInt16LE(offset).toString(2).padStart(DIGIT_BITS, "0");
    return signedCount < 0 ? -BigInt(bits) : BigInt(bits);
  }

  #readItems(count: number, depth: number): PythonValue[] {
    if (count < 0) throw new MalformedValueError();
    const items: PythonValue[] = [];
    while (items.length < count) items.push(this.readValue(depth + 1));
    return items;
  }

  /** A 3-tuple that starts with `Ellipsis` represents a large value or an object. */
  #readTuple(depth: number): PythonValue {
    const count = this.#readInt32();
    if (count !== 3 || !this.#consumeTypeCode(".")) return { type: "tuple", items: this.#readItems(count, depth) };
    const [first = null, second = null] = this.#readItems(2, depth);
    if (typeof first === "bigint" && Buffer.isBuffer(second))
      return { type: "large", bytes: Number(first), digest: second };
    if (typeof first !== "string") throw new MalformedValueError();
    return {
      type: "object",
      name: first,
      items: isTaggedValue(second) && "items" in second ? second.items : undefined,
    };
  }

  #readDict(depth: number): PythonValue {
    const entries: [PythonValue, PythonValue][] = [];
    while (!this.#consumeTypeCode("0")) entries.push([this.readValue(depth + 1), this.readValue(depth + 1)]);
    return { type: "dict", entries };
  }
}

/** Decodes untrusted bytes from a sandbox. Throws `MalformedValueError`. */
export function decodeValue(bytes: Buffer): PythonValue {
  const reader = new MarshalReader(bytes);
  const value = reader.readValue(0);
  if (!reader.isAtEnd) throw new MalformedValueError();
  return value;
}

/** Like `decodeValue`, but malformed data becomes an opaque object that equals nothing. */
export function decodeResult(bytes: Buffer): PythonValue {
  try {
    return decodeValue(bytes);
  } catch (error) {
    if (error instanceof MalformedValueError || error instanceof RangeError)
      return { type: "object", name: "unreadable" };
    throw error;
  }
}

function writeValue(value: PythonValue, chunks: Uint8Array[]): void {
  const writeHeader = (code: string, count?: number): void => {
    const bytes = Buffer.allocUnsafe(count === undefined ? 1 : 5);
    bytes[0] = code.charCodeAt(0);
    if (count !== undefined) bytes.writeInt32LE(count, 1);
    chunks.push(bytes);
  };
  const writeItems = (items: PythonValue[]): void => {
    for (const item of items) writeValue(item, chunks);
  };
  if (typeof value === "string" || Buffer.isBuffer(value)) {
    const bytes = typeof value === "string" ? Buffer.from(value) : value;
    writeHeader(bytes === value ? "s" : "u", bytes.length);
    chunks.push(bytes);
  } else if (value === null || typeof value === "boolean") {
    writeHeader(value === null ? "N" : value ? "T" : "F");
  } else if (typeof value === "number") {
    writeHeader("g");
    chunks.push(new Uint8Array(Float64Array.of(value).buffer));
  } else if (typeof value === "bigint") {
    const digits: number[] = [];
    for (let rest = value < 0n ? -value : value; rest > 0n; rest >>= BigInt(DIGIT_BITS))
      digits.push(Number(BigInt.asUintN(DIGIT_BITS, rest)));
    writeHeader("l", value < 0n ? -digits.length : digits.length);
    chunks.push(new Uint8Array(Uint16Array.from(digits).buffer));
  } else if (Array.isArray(value)) {
    writeHeader("[", value.length);
    writeItems(value);
  } else if (value.type === "tuple" || value.type === "set") {
    writeHeader(value.type === "set" ? "<" : "(", value.items.length);
    writeItems(value.items);
  } else if (value.type === "dict") {
    writeHeader("{");
    writeItems(value.entries.flat());
    writeHeader("0");
  } else {
    throw new Error(`A ${value.type} cannot be sent to a sandbox.`);
  }
}

/**
 * Encodes `value` for Python's `marshal.loads`. The bytes may differ from those that Python writes for an equal value.
 */
export function encodeValue(value: PythonValue): Buffer {
  const chunks: Uint8Array[] = [];
  writeValue(value, chunks);
  return Buffer.concat(chunks);
}

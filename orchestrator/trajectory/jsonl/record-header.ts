import { isUtf8 } from "node:buffer";
import { assertValueCount } from "../../input/json.ts";

const [QUOTE, BACKSLASH, OPEN_BRACKET, CLOSE_BRACKET, OPEN_BRACE, CLOSE_BRACE] = [34, 92, 91, 93, 123, 125] as const;
const HISTORY_KEY = Buffer.from('"history":');
/** Longer than any event kind, source or timestamp. */
const MAX_KEPT_STRING_BYTES = 48;

function createDataView(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Returns zero unless one of the four bytes at `offset` is a quote. The lowest set bit lies in the first such byte. */
function getQuoteMask(view: DataView, offset: number): number {
  const word = view.getInt32(offset, true) ^ 0x22222222;
  return (word - 0x01010101) & ~word & 0x80808080;
}

function getFirstMatchIndex(mask: number): number {
  return (31 - Math.clz32(mask & -mask)) >> 3;
}

/**
 * Returns the offset of the next quote, or `bytes.length`. This is the hot loop of a summary, and the call overhead of
 * `indexOf` exceeds its run time.
 */
function findNextQuote(bytes: Buffer, view: DataView, start: number): number {
  const { length } = bytes;
  let offset = start;
  for (const last = length - 16; offset <= last; offset = (offset + 16) | 0) {
    const first = getQuoteMask(view, offset);
    if (first !== 0) return offset + getFirstMatchIndex(first);
    const second = getQuoteMask(view, (offset + 4) | 0);
    if (second !== 0) return offset + 4 + getFirstMatchIndex(second);
    const third = getQuoteMask(view, (offset + 8) | 0);
    if (third !== 0) return offset + 8 + getFirstMatchIndex(third);
    const fourth = getQuoteMask(view, (offset + 12) | 0);
    if (fourth !== 0) return offset + 12 + getFirstMatchIndex(fourth);
  }
  while (offset < length && bytes[offset] !== QUOTE) offset++;
  return offset;
}

/**
 * Returns the offset after the string that opens at `start`, or an offset beyond `bytes.length` if it is unterminated.
 */
function findStringEnd(bytes: Buffer, view: DataView, start: number): number {
  for (let offset = start; ;) {
    offset = findNextQuote(bytes, view, offset + 1);
    let previousOffset = offset - 1;
    while (bytes[previousOffset] === BACKSLASH) previousOffset--;
    if (((offset - previousOffset) & 1) === 1 || offset >= bytes.length) return offset + 1;
  }
}

/**
 * Returns the offset after the array or object that opens at `start`, or an offset beyond `bytes.length` if it is
 * unterminated.
 */
function findContainerEnd(bytes: Buffer, view: DataView, start: number): number {
  let depth = 0;
  for (let offset = start; offset < bytes.length;) {
    const byte = bytes[offset];
    offset = byte === QUOTE ? findStringEnd(bytes, view, offset) : offset + 1;
    if (byte === OPEN_BRACKET || byte === OPEN_BRACE) depth++;
    else if ((byte === CLOSE_BRACKET || byte === CLOSE_BRACE) && --depth === 0) return offset;
  }
  return bytes.length + 1;
}

function isHistoryKey(bytes: Buffer, start: number): boolean {
  for (let offset = 0; offset < HISTORY_KEY.length; offset++)
    if (bytes[start + offset] !== HISTORY_KEY[offset]) return false;
  return true;
}

/**
 * Returns flat start and end offsets of the history's contents or, with `keepEvents`, of its events' long and nested
 * values.
 */
function findSkippedRanges(bytes: Buffer, view: DataView, keepEvents: boolean): number[] {
  const skippedRanges: number[] = [];
  let depth = 0;
  let inHistory = false;
  let inEvent = false;
  for (let offset = 0, end = 1; offset < bytes.length; offset = end++) {
    const byte = bytes[offset];
    if (byte === QUOTE) {
      end = findStringEnd(bytes, view, offset);
      if (depth === 1) inHistory = isHistoryKey(bytes, offset);
      else if (inEvent && end - offset > MAX_KEPT_STRING_BYTES) skippedRanges.push(offset + 1, end - 1);
    } else if (byte === OPEN_BRACKET || byte === OPEN_BRACE) {
      if (depth > 0 && (!inHistory || !keepEvents || inEvent)) {
        end = findContainerEnd(bytes, view, offset);
        if (inHistory) skippedRanges.push(offset + 1, end - 1);
      } else {
        inEvent = depth++ > 0 && byte === OPEN_BRACE;
      }
    } else if (byte === CLOSE_BRACKET || byte === CLOSE_BRACE) {
      depth--;
      inEvent = false;
    }
  }
  return skippedRanges;
}

function removeRanges(bytes: Buffer, view: DataView, skippedRanges: number[]): string {
  if (skippedRanges.length <= 2)
    return (
      bytes.toString("utf8", 0, skippedRanges[0]) + (skippedRanges[1] ? bytes.toString("utf8", skippedRanges[1]) : "")
    );
  const output = Buffer.allocUnsafe(
    skippedRanges.reduce((size, offset, index) => (index % 2 ? size - offset : size + offset), bytes.length),
  );
  const outputView = createDataView(output);
  // The segments are so short that the call overhead of `Buffer.copy` would dominate.
  for (let index = 0, offset = 0, size = 0; index <= skippedRanges.length; index += 2) {
    const end = skippedRanges[index] ?? bytes.length;
    for (; offset + 4 <= end; offset += 4, size += 4) outputView.setInt32(size, view.getInt32(offset, true), true);
    while (offset < end) output[size++] = bytes[offset++] ?? 0;
    offset = skippedRanges[index + 1] ?? end;
  }
  return output.toString();
}

/**
 * Parses a record with an empty history or, with `keepEvents`, with its events' long and nested values emptied. Returns
 * `undefined` if the line needs a full parse to report its error. Skipped bytes must still be valid UTF-8 with balanced
 * strings and brackets, so a truncated line concatenated with another is never accepted.
 */
export function parseRecordHeader(bytes: Buffer, keepEvents: boolean): unknown {
  // A crash can leave NUL bytes in place of the end of one line and the start of another.
  if (!isUtf8(bytes) || bytes.includes(0)) return undefined;
  const view = createDataView(bytes);
  const skippedRanges = findSkippedRanges(bytes, view, keepEvents);
  try {
    const text = removeRanges(bytes, view, skippedRanges);
    assertValueCount(text, "record");
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

import { FileError } from "../../sandbox/sandbox.ts";
import type { ObservedImage } from "../../trajectory/events.ts";

/** 5 MiB in base64, the lowest limit among the providers. */
const MAX_IMAGE_BYTES = 3.75 * 2 ** 20;
const SIGNATURE_BYTES = 12;

/** The formats that providers accept. Each pattern matches a file's first bytes in hexadecimal. */
const SIGNATURES: [ObservedImage["media_type"], RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
];

/** Returns `undefined` unless `bytes` is an image. Throws `FileError` if it is too large to show to a model. */
export function encodeImageFile(path: string, bytes: Buffer): ObservedImage | undefined {
  const signature = bytes.toString("hex", 0, SIGNATURE_BYTES);
  const [media_type] = SIGNATURES.find(([, pattern]) => pattern.test(signature)) ?? [];
  if (media_type && bytes.length > MAX_IMAGE_BYTES)
    throw new FileError(
      `${path} has ${bytes.length} bytes, and an image may have ${MAX_IMAGE_BYTES}. View a smaller copy.`,
    );
  return media_type && { media_type, data: bytes.toString("base64") };
}

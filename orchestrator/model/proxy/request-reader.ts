import type { IncomingMessage } from "node:http";
import { brotliDecompressSync, unzipSync, zstdDecompressSync } from "node:zlib";
import { isJsonObject } from "../../input/schema.ts";
import { getErrorCode, getErrorMessage } from "../../platform/errors.ts";
import type { ProxiedRequest } from "./proxied-request.ts";

const MAX_REQUEST_BYTES = 64 * 2 ** 20;
const SIZE_ERROR = { status: 413, message: `The request exceeds ${MAX_REQUEST_BYTES} bytes.` };
const DECODERS = new Map<string, (bytes: Buffer, options: { maxOutputLength: number }) => Buffer>([
  ["identity", (bytes) => bytes],
  ["gzip", unzipSync],
  ["deflate", unzipSync],
  ["br", brotliDecompressSync],
  ["zstd", zstdDecompressSync],
]);

/** Reads and decompresses a JSON object, or returns the HTTP error with which the request is refused. */
export async function readRequestBody(
  request: IncomingMessage,
): Promise<Pick<ProxiedRequest, "body"> | { status: number; message: string }> {
  const encoding = request.headers["content-encoding"]?.toLowerCase() ?? "identity";
  const decodeBytes = DECODERS.get(encoding);
  if (!decodeBytes) return { status: 415, message: `The content encoding "${encoding}" is not supported.` };
  try {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of request) {
      size += chunk.length;
      if (size <= MAX_REQUEST_BYTES) chunks.push(chunk);
    }
    if (size > MAX_REQUEST_BYTES) return SIZE_ERROR;
    const bytes = decodeBytes(Buffer.concat(chunks), { maxOutputLength: MAX_REQUEST_BYTES });
    const body: unknown = JSON.parse(bytes.toString());
    return isJsonObject(body) ? { body } : { status: 400, message: "The request is not a JSON object." };
  } catch (error) {
    if (getErrorCode(error) === "ERR_BUFFER_TOO_LARGE") return SIZE_ERROR;
    return { status: 400, message: `The request cannot be read: ${getErrorMessage(error)}` };
  }
}

import { Transform } from "node:stream";

const HANDSHAKE_RECORD_TYPE = 22;
const RECORD_HEADER_BYTES = 5;
/** The record header, the handshake header, the protocol version and the random value. */
const SESSION_ID_OFFSET = RECORD_HEADER_BYTES + 4 + 2 + 32;
const SERVER_NAME_EXTENSION = 0;

/** Returns the server name of a TLS ClientHello, if it has one. Throws `RangeError` unless `record` holds all of it. */
function readServerName(record: Buffer): string | undefined {
  if (record.readUIntBE(RECORD_HEADER_BYTES + 1, 3) + RECORD_HEADER_BYTES + 4 !== record.length)
    throw new RangeError("The ClientHello does not fill exactly one TLS record.");
  let offset = SESSION_ID_OFFSET;
  // The length fields of the session ID, the cipher suites and the compression methods.
  for (const lengthBytes of [1, 2, 1]) offset += lengthBytes + record.readUIntBE(offset, lengthBytes);
  for (offset += 2; offset < record.length; offset += 4 + record.readUInt16BE(offset + 2)) {
    if (record.readUInt16BE(offset) === SERVER_NAME_EXTENSION)
      return record.toString("latin1", offset + 9, offset + 9 + record.readUInt16BE(offset + 7));
  }
  return undefined;
}

/**
 * Passes a client's bytes through, unless they begin a TLS handshake for a name that `assertAllowed` throws for. One
 * address often serves many sites, so the host of a connection does not determine the site.
 */
export function createServerNameFilter(assertAllowed: (serverName: string) => void): Transform {
  let pending: Buffer | undefined = Buffer.alloc(0);
  return new Transform({
    transform(chunk: Buffer, _encoding, callback) {
      if (!pending) return callback(null, chunk);
      const data = Buffer.concat([pending, chunk]);
      pending = data;
      if (data[0] === HANDSHAKE_RECORD_TYPE) {
        const recordBytes = RECORD_HEADER_BYTES + (data.length < RECORD_HEADER_BYTES ? 0 : data.readUInt16BE(3));
        if (data.length < recordBytes) return callback();
        try {
          const serverName = readServerName(data.subarray(0, recordBytes));
          if (serverName !== undefined) assertAllowed(serverName);
        } catch (error) {
          return callback(error as Error);
        }
      }
      pending = undefined;
      callback(null, data);
    },
  });
}

import { fstatSync, writeFileSync } from "node:fs";
import { Writable } from "node:stream";

const STDOUT_FD = 1;

/**
 * Returns standard output as a stream that reports every failed write. On a regular file `process.stdout` ignores a
 * short write, which is how a disk that fills up truncates the output; `writeFileSync` continues and throws.
 */
export function openStdout(): Writable {
  if (!fstatSync(STDOUT_FD).isFile()) return process.stdout;
  return new Writable({
    write(chunk: Buffer, _encoding, callback) {
      try {
        writeFileSync(STDOUT_FD, chunk);
      } catch (error) {
        return callback(error as Error);
      }
      callback();
    },
  });
}

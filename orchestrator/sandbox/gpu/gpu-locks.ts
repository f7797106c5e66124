import { once } from "node:events";
import { connect, createServer } from "node:net";
import { computeDigest } from "../../platform/digest.ts";
import { getErrorCode } from "../../platform/errors.ts";

/** Node versions pad shorter names differently, so their locks would not exclude each other. */
const SOCKET_NAME_BYTES = 108;

export interface MachineLock extends Disposable {
  /** Whether another caller has tried to acquire the lock while it was held. */
  readonly contended: boolean;
}

/**
 * Acquires a machine-wide lock shared by all users, or returns `undefined` if it is held. The lock is a socket in
 * Linux's abstract namespace: it has no file or owner, and the kernel releases it when the process exits. On other
 * platforms acquisition always succeeds.
 */
export async function tryAcquireMachineLock(name: string): Promise<MachineLock | undefined> {
  const path = `\0proctor-gpu-${computeDigest(name).slice(0, 32)}`.padEnd(SOCKET_NAME_BYTES, "-");
  const server = createServer((connection) => {
    lock.contended = true;
    connection.destroy();
  }).unref();
  const lock = { contended: false, [Symbol.dispose]: () => void server.close() };
  try {
    if (process.platform === "linux") await once(server.listen({ path, exclusive: true }), "listening");
    return lock;
  } catch (error) {
    if (getErrorCode(error) !== "EADDRINUSE") throw error;
    const contentionSocket = connect(path, () => contentionSocket.destroy()).on("error", () => {});
    return undefined;
  }
}

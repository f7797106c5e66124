import type { Socket } from "node:net";
import { Readable, Writable } from "node:stream";
import type { V1Status } from "@kubernetes/client-node";
import type WebSocket from "ws";

const STDIN = 0;
const STDOUT = 1;
const STDERR = 2;
const STATUS = 3;
const CLOSE = 255;
/** Load balancers close a connection that is idle for a minute. */
const PING_INTERVAL_MS = 20_000;
const MAX_UNANSWERED_PINGS = 6;
const MAX_MESSAGE_BYTES = 2 ** 20;

/** The streams of one `attach` or `exec`. The first byte of each message is the stream ID. */
export class ExecChannels {
  /** Only v5 can close a process's stdin while keeping its output open. */
  static readonly PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"];
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** The exit status, or `undefined` when the connection ended without one. */
  readonly closed: Promise<number | undefined>;
  readonly #socket: WebSocket;
  #connection?: Socket;
  #status?: V1Status;
  #unansweredPingCount = 0;

  constructor(socket: WebSocket) {
    this.#socket = socket;
    const createOutputStream = (): Readable => new Readable({ read: () => socket.resume() });
    [this.stdout, this.stderr] = [createOutputStream(), createOutputStream()];
    this.stdin = new Writable({
      write: (chunk: Buffer, _, callback) => this.#writeChunk(chunk, callback),
      final: (callback) => {
        if (socket.protocol === ExecChannels.PROTOCOLS[0]) socket.send(Buffer.from([CLOSE, STDIN]), callback);
        else callback(new Error("Copying files into a task's sandbox needs Kubernetes 1.30 or newer."));
      },
    });
    // A failed write means that the connection has ended, which `closed` reports.
    this.stdin.on("error", () => {});
    socket.on("error", () => {});
    socket.once("upgrade", (response) => (this.#connection = response.socket));
    socket.on("message", (message: Buffer) => this.#handleMessage(message));
    socket.on("pong", () => (this.#unansweredPingCount = 0));
    const pingTimer = setInterval(() => this.#sendPing(), PING_INTERVAL_MS).unref();
    this.closed = new Promise((resolve) => {
      socket.once("close", () => {
        clearInterval(pingTimer);
        for (const stream of [this.stdout, this.stderr]) stream.push(null);
        const code = this.#status?.details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
        resolve(this.#status?.status === "Success" ? 0 : code === undefined ? undefined : Number(code));
      });
    });
  }

  get open(): boolean {
    return this.#socket.readyState === this.#socket.OPEN;
  }

  /** Whether the cluster reported that it could not start the process. */
  get execFailed(): boolean {
    return /OCI runtime|exec failed/.test(this.errorMessage);
  }

  /** The cluster's error message if it could not run the process. */
  get errorMessage(): string {
    return this.#status?.message ?? "the connection was cut";
  }

  /** Whether the API server responds to a ping within `timeoutMs`. */
  isResponsive(timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      setTimeout(resolve, timeoutMs, false).unref();
      this.#socket.once("pong", () => resolve(true));
      void this.closed.then(() => resolve(false));
      this.#socket.ping();
    });
  }

  /** Lets Node exit while the connection is open. */
  unrefConnection(): void {
    this.#connection?.unref();
  }

  destroyConnection(): void {
    this.#socket.terminate();
  }

  #sendPing(): void {
    if (!this.open || this.#socket.isPaused) return;
    // The server does not read pings while it is blocked on forwarding stdin.
    if (this.stdin.writableLength === 0 && ++this.#unansweredPingCount > MAX_UNANSWERED_PINGS) this.destroyConnection();
    else this.#socket.ping();
  }

  #writeChunk(chunk: Buffer, callback: (error?: Error) => void): void {
    const part = chunk.subarray(0, MAX_MESSAGE_BYTES);
    const rest = chunk.subarray(MAX_MESSAGE_BYTES);
    this.#socket.send(Buffer.concat([Buffer.from([STDIN]), part]), (error) =>
      error || rest.length === 0 ? callback(error) : this.#writeChunk(rest, callback),
    );
  }

  #handleMessage(message: Buffer): void {
    this.#unansweredPingCount = 0;
    const channel = message[0];
    const content = message.subarray(1);
    if (content.length === 0) return;
    if (channel === STATUS) this.#status = JSON.parse(content.toString());
    const stream = channel === STDOUT ? this.stdout : channel === STDERR ? this.stderr : undefined;
    if (stream?.push(content) === false) this.#socket.pause();
  }
}

import { Duplex, type Readable, type Writable } from "node:stream";
import { z } from "zod";
import { FrameDecoder } from "../../platform/frames.ts";

/**
 * A frame consists of one of these kinds, a channel ID, a length and a payload. relay.py implements the other endpoint.
 */
const READY = 0;
const OPEN = 1;
const DATA = 2;
const END = 3;
const CLOSE = 4;
const CREDIT = 5;
const LOOKUP = 6;
const HEADER_BYTES = 9;
const WINDOW_BYTES = 2 ** 20;

const relayStatusSchema = z.object({ port: z.number(), captures: z.boolean() });
/** The port of the sandbox's HTTP proxy, and whether the relay also intercepts direct connections. */
export type RelayStatus = z.infer<typeof relayStatusSchema>;

export interface RelayHandler {
  /** `target` is the `host:port` of an intercepted connection, or empty for a connection to the proxy. */
  handleConnection(channel: Duplex, target: string): void;
  /** Returns a DNS response code. Never throws. */
  lookUpName(name: string): Promise<number>;
}

type FrameSender = (kind: number, payload?: Buffer) => void;

/** One multiplexed sandbox connection. Flow control limits each side to `WINDOW_BYTES` of unacknowledged data. */
class Channel extends Duplex {
  readonly #sendFrame: FrameSender;
  #credit = WINDOW_BYTES;
  #unacknowledgedBytes = 0;
  #resumeWrite?: () => void;

  constructor(sendFrame: FrameSender) {
    super();
    this.#sendFrame = sendFrame;
    this.on("error", () => {});
  }

  handleFrame(kind: number, payload: Buffer): void {
    if (kind === DATA) {
      this.#unacknowledgedBytes += payload.length;
      if (this.#unacknowledgedBytes > 2 * WINDOW_BYTES) this.destroy();
      else this.push(payload);
    } else if (kind === CREDIT) {
      this.#credit += payload.readUInt32BE();
      if (this.#credit <= 0) return;
      const resumeWrite = this.#resumeWrite;
      this.#resumeWrite = undefined;
      resumeWrite?.();
    } else if (kind === END) this.push(null);
    else this.destroy();
  }

  override _read(): void {
    if (this.#unacknowledgedBytes < WINDOW_BYTES / 4) return;
    const credit = Buffer.alloc(4);
    credit.writeUInt32BE(this.#unacknowledgedBytes);
    this.#unacknowledgedBytes = 0;
    this.#sendFrame(CREDIT, credit);
  }

  override _write(chunk: Buffer, _encoding: string, callback: () => void): void {
    this.#sendFrame(DATA, chunk);
    this.#credit -= chunk.length;
    if (this.#credit > 0) callback();
    else this.#resumeWrite = callback;
  }

  override _final(callback: () => void): void {
    this.#sendFrame(END);
    callback();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#sendFrame(CLOSE);
    callback(error);
  }
}

function readPayloadLength(data: Buffer, offset: number): number {
  const length = data.readUInt32BE(offset + 5);
  if (HEADER_BYTES + length > WINDOW_BYTES) throw new Error("The relay sent a frame that exceeds the window size.");
  return length;
}

/** Serves a relay until its stream ends, then destroys its channels. Never throws. */
export async function serveRelay(
  { stdin, stdout }: { stdin: Writable; stdout: Readable },
  handler: RelayHandler,
  onReady: (relayStatus: RelayStatus) => void,
): Promise<void> {
  const channels = new Map<number, Channel>();
  stdin.on("error", () => {});
  const sendFrame = (kind: number, channelId: number, payload: Buffer = Buffer.alloc(0)): void => {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt8(kind);
    header.writeUInt32BE(channelId, 1);
    header.writeUInt32BE(payload.length, 5);
    // A pipeline of streams would send two corked writes as two system calls.
    stdin.write(Buffer.concat([header, payload]));
  };
  const handleFrame = (kind: number, payload: Buffer, frameData: Buffer, offset: number): undefined => {
    const channelId = frameData.readUInt32BE(offset + 1);
    if (kind === READY) onReady(relayStatusSchema.parse(JSON.parse(payload.toString())));
    else if (kind === LOOKUP) {
      void handler.lookUpName(payload.toString()).then((status) => sendFrame(LOOKUP, channelId, Buffer.of(status)));
    } else if (kind === OPEN) {
      const channel = new Channel((kind, data) => sendFrame(kind, channelId, data));
      channels.set(channelId, channel);
      channel.once("close", () => channels.delete(channelId));
      handler.handleConnection(channel, payload.toString());
    } else channels.get(channelId)?.handleFrame(kind, payload);
  };
  const decoder = new FrameDecoder({ headerBytes: HEADER_BYTES, readPayloadLength });
  try {
    for await (const chunk of stdout) decoder.pushChunk(chunk, handleFrame);
  } catch {
    // A stream error is treated as end of stream, which the caller reports.
  }
  for (const channel of channels.values()) channel.destroy();
}

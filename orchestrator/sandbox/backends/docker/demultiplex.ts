import { Readable } from "node:stream";
import { FrameDecoder, type FrameLayout } from "../../../platform/frames.ts";

const FRAME_LAYOUT: FrameLayout = {
  headerBytes: 8,
  readPayloadLength: (data, offset) => data.readUInt32BE(offset + 4),
};

/** Splits the engine's framed stream. A frame is a stream id, three zeros, a big-endian length and a payload. */
export function demultiplexStream(source: Readable): { stdout: Readable; stderr: Readable } {
  const resumeSource = (): void => void source.resume();
  const stdout = new Readable({ read: resumeSource });
  const stderr = new Readable({ read: resumeSource });
  const decoder = new FrameDecoder(FRAME_LAYOUT);
  const routeFrame = (streamId: number, payload: Buffer): undefined => {
    // Stream ID 3 carries errors from the engine itself.
    if (payload.length > 0 && !(streamId === 1 ? stdout : stderr).push(payload)) source.pause();
  };
  source.on("data", (chunk: Buffer) => decoder.pushChunk(chunk, routeFrame));
  const endStreams = (): void => {
    stderr.push(null);
    stdout.push(null);
  };
  source.on("end", () => source.destroy());
  source.on("error", () => source.destroy());
  source.on("close", endStreams);
  return { stdout, stderr };
}

import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { generateChunkSplits } from "../../../../tests/support/sandboxes.ts";
import { demultiplexStream } from "./demultiplex.ts";

function encodeFrame(id, payload) {
  const header = Buffer.from([id, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(Buffer.byteLength(payload), 4);
  return Buffer.concat([header, Buffer.from(payload)]);
}

function readStreams(source) {
  const { stdout, stderr } = demultiplexStream(source);
  return Promise.all([text(stdout), text(stderr)]);
}

test("demultiplexes frames for every chunk split", async () => {
  const stream = Buffer.concat([
    encodeFrame(1, "é out"),
    encodeFrame(2, "err"),
    encodeFrame(1, ""),
    encodeFrame(3, " engine"),
    encodeFrame(1, "!"),
  ]);
  for (const chunks of generateChunkSplits(stream))
    expect(await readStreams(Readable.from(chunks))).toEqual(["é out!", "err engine"]);
});

test("handles thousands of frames in one chunk", async () => {
  const chunk = Buffer.concat(Array(20_000).fill(encodeFrame(1, "x")));
  expect(await readStreams(Readable.from([chunk]))).toEqual(["x".repeat(20_000), ""]);
});

test("applies backpressure to the source, and ends when the source fails", async () => {
  const source = new PassThrough();
  const { stdout } = demultiplexStream(source);
  source.write(encodeFrame(1, "x".repeat(2 ** 20)));
  await setImmediate();
  expect(source.isPaused()).toBe(true);
  source.destroy(new Error("cut"));
  expect(await text(stdout)).toHaveLength(2 ** 20);
});

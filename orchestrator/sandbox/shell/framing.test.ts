import { expect, test } from "vitest";
import { generateChunkSplits } from "../../../tests/support/sandboxes.ts";
import { CommandFrameParser } from "./framing.ts";

const NONCE = "0b5d1c1e-7a52-4c55-9d53-1f0a4c7e9a11";

function parseChunks(chunks) {
  const output = [];
  const frame = new CommandFrameParser(NONCE, (chunk) => output.push(chunk));
  const ending = chunks.reduce((ending, chunk) => ending ?? frame.pushChunk(chunk), undefined);
  return { output: Buffer.concat(output).toString(), ending };
}

test.each([
  ["", "0", { exitCode: 0, died: false }],
  ["é\n\x1e\x1eother 0\nno newline\x1e", "137 died", { exitCode: 137, died: true }],
  [`\x1e${NONCE.slice(0, -1)}`, "3", { exitCode: 3, died: false }],
])("extracts the output %j for every chunk split", (output, status, ending) => {
  const stream = Buffer.from(`stray\x1eold 1\n\x1e${NONCE} start\n${output}\x1e${NONCE} ${status}\nlate`);
  for (const chunks of generateChunkSplits(stream)) expect(parseChunks(chunks)).toEqual({ output, ending });
});

test("emits output before the command exits", () => {
  expect(parseChunks([Buffer.from(`\x1e${NONCE} start\nso far`)])).toEqual({ output: "so far", ending: undefined });
});

test("drops an earlier command's repeated marker for every chunk split", () => {
  for (const chunks of generateChunkSplits(Buffer.from("\x1eid.2 start\na\x1eid.1 0\nb\x1eid.2 3\n"))) {
    let output = "";
    const frame = new CommandFrameParser("id.2", (chunk) => {
      output += chunk;
    });
    const ending = chunks.reduce((found, chunk) => found ?? frame.pushChunk(chunk), undefined);
    expect([output, ending]).toEqual(["ab", { exitCode: 3, died: false }]);
  }
});

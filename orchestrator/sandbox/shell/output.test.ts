import { expect, test } from "vitest";
import { generateChunkSplits } from "../../../tests/support/sandboxes.ts";
import { CappedOutput, truncateText } from "./output.ts";

test.each([
  ["abcdé!", "abcdé!"],
  ["abcdefgh", "abcd\n[... 1 bytes left out ...]\nfgh"],
  ["abcdefghijklmnopqrstuvwxyz", "abcd\n[... 19 bytes left out ...]\nxyz"],
])("truncates %s to seven bytes for every chunk split", (text, expected) => {
  expect(truncateText(text, 7)).toBe(expected);
  for (const chunks of generateChunkSplits(Buffer.from(text))) {
    const output = new CappedOutput(7);
    for (const chunk of chunks) output.pushChunk(chunk);
    expect(output.getText()).toBe(expected);
  }
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { JsonlWriter, readJsonl } from "./jsonl.ts";

async function readValues(path) {
  const values = [];
  for await (const { value } of readJsonl(path)) values.push(value);
  return values;
}

test("a file truncated at any byte keeps its complete lines, and the next append starts a new line", async () => {
  const path = join(createTemporaryDirectory(), "log.jsonl");
  const rows = [{ a: "é\n}" }, { b: [1, { c: "日本" }] }];
  const lines = rows.map((row) => Buffer.from(`${JSON.stringify(row)}\n`));
  const bytes = Buffer.concat(lines);
  for (let length = 0; length <= bytes.length; length++) {
    writeFileSync(path, bytes.subarray(0, length));
    const completeRows = rows.slice(0, [lines[0].length, bytes.length].filter((end) => length >= end - 1).length);
    expect(await readValues(path)).toEqual(completeRows);
    using writer = new JsonlWriter(path);
    writer.appendValue({ next: true });
    expect(await readValues(path)).toEqual([...completeRows, { next: true }]);
  }
});

test("lines longer than a chunk, a byte-order mark, CRLF and blank lines are read", async () => {
  const path = join(createTemporaryDirectory(), "log.jsonl");
  const longRow = { text: "é".repeat(1_500_000) };
  writeFileSync(path, `\uFEFF${JSON.stringify(longRow)}\r\n\r\n{"b":1}`);
  expect(await readValues(path)).toEqual([longRow, { b: 1 }]);
});

test("invalid JSON before the last line is reported with its line number", async () => {
  const path = join(createTemporaryDirectory(), "log.jsonl");
  writeFileSync(path, '{"a":1}\n{"b":\n{"c":1}\n');
  await expect(readValues(path)).rejects.toThrow(`${path}, line 2: not valid JSON`);
});

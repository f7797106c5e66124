import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import { createFileEntry } from "./archive.ts";
import { buildPrintScript, parseInlineFiles } from "./inline-transfer.ts";

function transferDirectory(createFiles) {
  const directory = createTemporaryDirectory();
  createFiles(directory);
  const script = `printf earlier; ${buildPrintScript(directory)}; true`;
  return parseInlineFiles(execFileSync("bash", ["-c", script], { encoding: "utf8" }));
}

test("small text files arrive unchanged", () => {
  const files = { ".empty": "", "it's a name": "\uFEFF é\\n %s\r\n\x01\x7f\n\n" };
  const { precedingOutput, entries } = transferDirectory((directory) => {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  });
  expect(precedingOutput).toBe("earlier");
  expect(entries.slice(1)).toEqual(Object.entries(files).map(([name, text]) => createFileEntry(name, text)));
});

test.each([
  ["a NUL byte", (path) => writeFileSync(path, "1\0")],
  ["Latin-1 text", (path) => writeFileSync(path, "é", "latin1")],
  ["a large file", (path) => writeFileSync(path, "x".repeat(40_000))],
  ["a subdirectory", (path) => mkdirSync(path)],
  ["a symlink", (path) => symlinkSync("/etc/passwd", path)],
])("a directory with %s has to be downloaded", (_, createEntry) => {
  expect(transferDirectory((directory) => createEntry(join(directory, "entry")))).toEqual({
    precedingOutput: "earlier",
  });
});

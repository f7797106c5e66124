import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { createTemporaryDirectory } from "../../../tests/support/proctor.ts";
import {
  ArchiveTooLargeError,
  createFileEntry,
  isEscapingSymlink,
  openEntryStream,
  packArchive,
  saveFiles,
  unpackArchive,
} from "./archive.ts";
import { FileSpool } from "./file-spool.ts";

const createSymlinkEntry = (path, target) => ({ path, mode: 0o777, type: "symlink", target });

test("saveFiles writes only regular files, and only inside the target directory", async () => {
  const root = createTemporaryDirectory();
  mkdirSync(join(root, "beside"));
  mkdirSync(join(root, "target"));
  symlinkSync(join(root, "beside"), join(root, "target/old"));
  await saveFiles(join(root, "target"), [
    createSymlinkEntry("door", join(root, "beside")),
    ...["door/a", "old/b", "../c", "../target-2/d", join(root, "e"), "x".repeat(300)].map((path) =>
      createFileEntry(path, "1"),
    ),
    createFileEntry("door/a/below-a-file", "2"),
  ]);
  expect(readdirSync(root, { recursive: true }).sort()).toEqual([
    "beside",
    "target",
    "target/door",
    "target/door/a",
    "target/old",
    "target/old/b",
  ]);
  expect(readFileSync(join(root, "target/door/a"), "utf8")).toBe("1");
});

test("unpacking skips paths that contain .. and enforces the size limit", async () => {
  const entries = [createFileEntry("a/b", "kept"), createFileEntry("a/../../c", "dropped")];
  expect(await unpackArchive(await packArchive(entries), 10_000)).toMatchObject([
    { path: "a/b", content: Buffer.from("kept") },
  ]);
  await expect(unpackArchive(await packArchive([createFileEntry("a", "x".repeat(10_000))]), 10_000)).rejects.toThrow(
    ArchiveTooLargeError,
  );
});

test("a spool keeps large files of concurrent downloads out of memory, and leaves no file", async () => {
  const directory = createTemporaryDirectory();
  using spool = new FileSpool(directory);
  const texts = ["abc", "de"].map((text) => text.repeat(2_500_001));
  const downloads = await Promise.all(
    texts.map(async (text) => unpackArchive(await packArchive([createFileEntry("a", text)]), 2 ** 24, spool)),
  );
  for (const [index, [entry]] of downloads.entries()) {
    expect(Buffer.isBuffer(entry.content)).toBe(false);
    expect((await buffer(openEntryStream(entry))).equals(Buffer.from(texts[index]))).toBe(true);
  }
  expect(readdirSync(directory)).toEqual([]);
});

test.each([
  ["a/b", "../c", false],
  ["a", "./b/c", false],
  ["a", "../c", true],
  ["a/b", "/tests", true],
  ["a/b", "up/../c", true],
  [".", "c", true],
])("a symlink from %s to %s escapes the root: %s", (path, target, expected) => {
  expect(isEscapingSymlink(createSymlinkEntry(path, target))).toBe(expected);
});

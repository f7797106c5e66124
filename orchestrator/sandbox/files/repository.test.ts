import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { commitFiles } from "../../../tests/support/repository.ts";
import { InputError } from "../../platform/errors.ts";
import { getRepositoryName, snapshotRepository } from "./repository.ts";

const readArchivedFile = ({ file }, path) => execFileSync("tar", ["-xOf", file, path], { encoding: "utf8" });

test("snapshots HEAD or the pinned commit", async () => {
  const directory = createTemporaryDirectory();
  const host = createTestHost();
  const first = commitFiles(directory, { a: "old" });
  const second = commitFiles(directory, { a: "new" });
  const head = await snapshotRepository({ url: `file://${directory}` }, host);
  expect([head.commit, readArchivedFile(head, "a")]).toEqual([second, "new"]);
  for (const commit of [first, first.slice(0, 10)]) {
    expect(readArchivedFile(await snapshotRepository({ url: `file://${directory}`, commit }, host), "a")).toBe("old");
  }
});

test("mirrors once, and uses the cache when the remote is unavailable", async () => {
  const url = createTemporaryDirectory();
  const host = createTestHost();
  const commit = commitFiles(url, { a: "a" });
  const snapshot = await snapshotRepository({ url }, host);
  rmSync(url, { recursive: true });
  expect(await snapshotRepository({ url, commit }, host)).toEqual(snapshot);
  expect(await snapshotRepository({ url }, host)).toEqual(snapshot);
  expect(host.notices).toEqual([expect.stringContaining("Mirroring"), expect.stringContaining("last seen")]);
  expect(readdirSync(host.cacheFolder)).toEqual(["repositories"]);
});

test("archives files as a clone would, ignoring export attributes", async () => {
  const url = createTemporaryDirectory();
  commitFiles(url, { ".gitattributes": "tests export-ignore\nv export-subst\n", "tests/t": "t", v: "$Format:%H$" });
  const snapshot = await snapshotRepository({ url }, createTestHost());
  expect([readArchivedFile(snapshot, "tests/t"), readArchivedFile(snapshot, "v")]).toEqual(["t", "$Format:%H$"]);
});

test("a plain directory's ID depends on its content, and the directory is not modified", async () => {
  const source = { url: createTemporaryDirectory(), isPlainDirectory: true };
  const host = createTestHost();
  writeFileSync(join(source.url, "a"), "one");
  const first = await snapshotRepository(source, host);
  expect(await snapshotRepository(source, host)).toEqual(first);
  writeFileSync(join(source.url, "a"), "two");
  expect(readArchivedFile(await snapshotRepository(source, host), "a")).toBe("two");
  expect(readdirSync(source.url)).toEqual(["a"]);
});

test("an invalid URL or commit is an input error", async () => {
  const url = createTemporaryDirectory();
  const host = createTestHost();
  await expect(snapshotRepository({ url }, host)).rejects.toThrow(InputError);
  commitFiles(url, { a: "a" });
  await expect(snapshotRepository({ url, commit: "1".repeat(40) }, host)).rejects.toThrow("has no commit");
  await expect(snapshotRepository({ url, commit: "../main" }, host)).rejects.toThrow("not a commit id");
});

test.each([
  ["https://example.invalid/a/name.git/", "name"],
  ["git@example.invalid:name.git", "name"],
  ["file:///a/name/.git", "name"],
  ["file:///a/my name", "my_name"],
])("the repository name of %s is %s", (url, name) => {
  expect(getRepositoryName(url)).toBe(name);
});

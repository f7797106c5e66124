import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { startModelServer } from "../../../tests/support/model-server.ts";
import { createTemporaryDirectory, createTestHost } from "../../../tests/support/proctor.ts";
import { InputError } from "../../platform/errors.ts";
import { extractLocalMember, fetchOfficialMember } from "./archive.ts";

const MEMBER = "java/line_completion.jsonl";

async function createArchive(rootDirectory = "") {
  const cwd = createTemporaryDirectory();
  for (const language of ["java", "python"]) {
    mkdirSync(join(cwd, "data", rootDirectory, language), { recursive: true });
    writeFileSync(join(cwd, "data", rootDirectory, language, "line_completion.jsonl"), `${language}\n`);
  }
  await execa("tar", ["-cJf", "data.tar.xz", "-C", "data", "."], { cwd });
  const path = join(cwd, "data.tar.xz");
  return { path, body: readFileSync(path), git_blob: (await execa("git", ["hash-object", path])).stdout };
}

test("downloads the archive once for all of its files", async () => {
  const { body, git_blob } = await createArchive();
  using server = await startModelServer(() => ({ body }));
  const host = createTestHost();
  for (const language of ["java", "python", "java"]) {
    const path = await fetchOfficialMember(`${language}/line_completion.jsonl`, { url: server.url, git_blob }, host);
    expect(readFileSync(path, "utf8")).toBe(`${language}\n`);
  }
  expect(server.requests).toHaveLength(1);
});

test("rejects a download whose hash does not match", async () => {
  using server = await startModelServer(() => ({ body: "<html>" }));
  const loading = fetchOfficialMember(MEMBER, { url: server.url, git_blob: "0".repeat(40) }, createTestHost());
  await expect(loading).rejects.toThrow(/its hash is.*--dataset/s);
});

test("reads a local archive that has a top-level directory", async () => {
  const { path } = await createArchive("crosscodeeval_data");
  expect(readFileSync(await extractLocalMember(MEMBER, path, createTestHost()), "utf8")).toBe("java\n");
  await expect(extractLocalMember("csharp/line_completion.jsonl", path, createTestHost())).rejects.toThrow(
    /no such file/,
  );
});

test("suggests --dataset when the archive is corrupt or tar is missing", async () => {
  const { path, body } = await createArchive();
  const missingTarError = await extractLocalMember(
    MEMBER,
    path,
    createTestHost({ PATH: createTemporaryDirectory() }),
  ).catch((error) => error);
  writeFileSync(path, body.subarray(0, 40));
  const corruptArchiveError = await extractLocalMember(MEMBER, path, createTestHost()).catch((error) => error);
  for (const error of [missingTarError, corruptArchiveError]) {
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(/Cannot unpack.*--dataset/s);
  }
});

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createReadError } from "../../input/text.ts";
import { getErrorMessage, InputError } from "../../platform/errors.ts";
import { writeAtomically } from "../../platform/files.ts";
import type { Host } from "../../platform/host.ts";
import { fetchPinnedFile } from "../datasets/download.ts";
import type { CrossCodeSettings } from "./settings.ts";

function computeGitBlobHash(bytes: Buffer): string {
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

/** Extracts one of the archive's 28 files into the cache, unless it is already there. */
async function extractMember(
  member: string,
  hash: string,
  getArchivePath: () => Promise<string>,
  host: Host,
): Promise<string> {
  const path = join(host.cacheFolder, "datasets", hash.slice(0, 16), member);
  if (existsSync(path)) return path;
  const [inputFile, { execa }] = await Promise.all([getArchivePath(), import("execa")]);
  host.notify(`Unpacking ${member}`);
  // Detached, so that the SIGHUP for this process group does not reach tar under nohup.
  const runTar = execa({
    inputFile,
    detached: true,
    env: { PATH: host.env.PATH },
    extendEnv: false,
    cancelSignal: host.signal,
  });
  try {
    const { stdout } = await runTar("tar", ["-tJf", "-"]);
    const name = stdout.split("\n").find((entryName) => `/${entryName}`.endsWith(`/${member}`));
    if (!name) throw new Error("the archive has no such file");
    await writeAtomically(path, (file) =>
      runTar("tar", ["-xJOf", "-", "--", name], { stdout: { file }, buffer: { stdout: false } }),
    );
    return path;
  } catch (error) {
    host.signal.throwIfAborted();
    throw new InputError(
      `Cannot unpack ${member} from ${inputFile}: ${getErrorMessage(error)}\n` +
        "This needs tar and xz. Or unpack it yourself, and pass the directory with --dataset.",
    );
  }
}

/** Returns the cached path of an official archive member, such as `java/line_completion.jsonl`. Throws `InputError`. */
export function fetchOfficialMember(
  member: string,
  { url, git_blob: hash }: CrossCodeSettings["archive"],
  host: Host,
): Promise<string> {
  const pinnedSource = { url, name: "crosscodeeval_data.tar.xz", hash, computeHash: computeGitBlobHash };
  return extractMember(member, hash, () => fetchPinnedFile(pinnedSource, host), host);
}

/** Returns the cached path of a member of a local copy of the archive. Throws `InputError`. */
export async function extractLocalMember(member: string, archivePath: string, host: Host): Promise<string> {
  const bytes = await readFile(archivePath).catch((error) => Promise.reject(createReadError(archivePath, error)));
  return extractMember(member, computeGitBlobHash(bytes), async () => archivePath, host);
}

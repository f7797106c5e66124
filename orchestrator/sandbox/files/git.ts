import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { createTemporaryPath } from "../../platform/temporary-files.ts";

const GIT_TIMEOUT_MS = 30 * 60_000;

type GitRunner = (...args: string[]) => Promise<string>;

/** A gitlink of a commit. `url` is as .gitmodules spells it, so it may be relative. */
export interface Submodule {
  path: string;
  url: string;
  commit: string;
}

export async function runGit(args: string[], host: Host): Promise<string> {
  const { execa } = await import("execa");
  const inherited = Object.entries(host.env).filter(([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE)$/.test(name));
  const result = await execa("git", ["-c", "core.autocrlf=false", "-c", "tar.umask=0022", ...args], {
    env: { ...Object.fromEntries(inherited), GIT_TERMINAL_PROMPT: "0", GIT_ALLOW_PROTOCOL: "file:git:http:https:ssh" },
    extendEnv: false,
    stdin: "ignore",
    // Under nohup, the SIGHUP for this process group must not reach git. On a terminal, ssh may need to prompt.
    detached: !process.stderr.isTTY,
    cancelSignal: host.signal,
    timeout: GIT_TIMEOUT_MS,
    reject: false,
  });
  host.signal.throwIfAborted();
  if (result.code === "ENOENT") throw new InputError("git is not installed. Install it with your package manager.");
  if (result.failed) throw new Error(result.timedOut ? "git timed out" : result.stderr.trim());
  return result.stdout;
}

/** Calls `callback` with a function that runs git in a new, empty repository. */
export async function runInTemporaryRepository<T>(host: Host, callback: (runRepositoryGit: GitRunner) => Promise<T>) {
  const directory = createTemporaryPath(resolve(host.cacheFolder, "repositories/git"));
  await mkdir(directory, { recursive: true });
  try {
    await runGit(["init", "--quiet", "--bare", "--template=", directory], host);
    // Disable export attributes and filters, so that the archive matches a clone.
    await mkdir(join(directory, "info"));
    await writeFile(join(directory, "info/attributes"), "* -export-ignore -export-subst -filter\n");
    return await callback((...args) => runGit(["--git-dir", directory, ...args], host));
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}

/** Returns the submodules of `commit` that have a URL in .gitmodules. */
export async function listSubmodules(runRepositoryGit: GitRunner, commit: string): Promise<Submodule[]> {
  const config = await runRepositoryGit("config", "--blob", `${commit}:.gitmodules`, "--null", "--list").catch(
    () => "",
  );
  if (!config) return [];
  const values = new Map(config.split("\0").map((entry) => entry.split("\n", 2) as [string, string]));
  const urlsByPath = new Map(
    [...values].flatMap(([key, path]) =>
      key.endsWith(".path") ? [[path, values.get(key.replace(/path$/, "url"))]] : [],
    ),
  );
  const tree = await runRepositoryGit("ls-tree", "-r", "-z", commit);
  return tree.split("\0").flatMap((entry) => {
    const [, submoduleCommit, path = ""] = /^160000 commit (\w+)\t(.+)$/s.exec(entry) ?? [];
    const url = urlsByPath.get(path);
    return submoduleCommit && url ? [{ path, url, commit: submoduleCommit }] : [];
  });
}

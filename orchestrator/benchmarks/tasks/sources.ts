import { readFile, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { z } from "zod";
import { readJson } from "../../input/json.ts";
import { parseInput } from "../../input/schema.ts";
import { InputError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import { formatTruncatedList } from "../../platform/truncated-list.ts";
import { listDirectoryEntries } from "../../sandbox/files/archive.ts";
import { getRepositoryName } from "../../sandbox/files/repository.ts";
import { extractCommit, isGitUrl, resolveRef } from "../../sandbox/files/work-tree.ts";
import type { LoadOptions } from "../benchmark.ts";
import { findTasks } from "./find-tasks.ts";

const LFS_POINTER_PREFIX = "version https://git-lfs.github.com/spec/";
const MAX_LFS_POINTER_BYTES = 200;

const registrySchema = z.array(
  z.object({
    name: z.string(),
    version: z.coerce.string(),
    tasks: z.array(
      z.object({
        name: z.string().min(1),
        path: z.string(),
        git_url: z.string().nullish(),
        git_commit_id: z.string().nullish(),
      }),
    ),
  }),
);
type RegistryEntry = z.infer<typeof registrySchema>[number];

export interface TaskLocation {
  path: string;
  /** The directory within which the task's symbolic links must stay. */
  root: string;
  /** Why the task cannot run, whatever its files say. */
  problem?: string;
}

export interface TaskSources {
  /** The default name of the split. */
  name: string;
  tasks: Map<string, TaskLocation>;
  /** The commit of each repository that was fetched, by `URL#REF`. */
  commits?: Record<string, string>;
}

/** Fetches each repository once, at the commit of an earlier run if there is one. */
class RepositoryFetcher {
  readonly commits: Record<string, string> = {};
  readonly #findPinnedCommits: LoadOptions["findPinnedCommits"];
  #pinnedCommits?: Record<string, string>;
  readonly #host: Host;
  readonly #directories = new Map<string, Promise<string>>();

  constructor(findPinnedCommits: LoadOptions["findPinnedCommits"], host: Host) {
    this.#findPinnedCommits = findPinnedCommits;
    this.#host = host;
  }

  /** Returns the local path of `path` in the repository, and the repository's own. */
  async fetchPath(url: string, ref: string, path: string): Promise<TaskLocation> {
    if (isAbsolute(path) || normalize(path).split("/")[0] === "..")
      throw new InputError(`--dataset: the path ${path} is outside the repository ${stripUrlCredentials(url)}.`);
    const key = `${stripUrlCredentials(url)}#${ref}`;
    const root = await this.#directories.getOrInsertComputed(key, async () => {
      this.#pinnedCommits ??= (await this.#findPinnedCommits?.()) ?? {};
      const commit = this.#pinnedCommits[key] ?? (await resolveRef(url, ref, this.#host));
      this.commits[key] = commit;
      const origin = key in this.#pinnedCommits ? ", as in the earlier runs of this --dataset" : "";
      if (commit !== ref) this.#host.notify(`Dataset: ${key} is pinned to the commit ${commit}${origin}.`);
      return extractCommit(url, commit, this.#host);
    });
    return { path: join(root, path), root };
  }
}

/** A task would otherwise run with the pointer in place of the file, and fail for no fault of the agent's. */
async function checkLfsPointers(location: TaskLocation): Promise<TaskLocation> {
  const entries = await listDirectoryEntries(location.path).catch(() => []);
  for (const { path } of entries.filter(({ type }) => type === "file")) {
    const file = join(location.path, path);
    if (
      (await stat(file)).size > MAX_LFS_POINTER_BYTES ||
      !(await readFile(file, "utf8")).startsWith(LFS_POINTER_PREFIX)
    )
      continue;
    const fix = "Clone the repository with Git LFS, and pass that directory as --dataset.";
    return { ...location, problem: `${file} is stored in Git LFS, which is not fetched. ${fix}` };
  }
  return location;
}

/** `dataset` is `URL[#REF[:SUBDIRECTORY]]`, as for `docker build`. */
async function locateRepositoryTasks(dataset: string, fetcher: RepositoryFetcher): Promise<TaskSources> {
  const [, url = "", ref, subdirectory = ""] = /^([^#]*)(?:#([^:]*)(?::(.*))?)?$/s.exec(dataset) ?? [];
  const { path, root } = await fetcher.fetchPath(url, ref || "HEAD", subdirectory);
  const name = basename(subdirectory) || getRepositoryName(url);
  const tasks = new Map<string, TaskLocation>();
  for (const [key, taskPath] of await findTasks(path))
    tasks.set(resolve(taskPath) === resolve(path) ? name : key, await checkLfsPointers({ path: taskPath, root }));
  return { name, tasks };
}

/** `selector` is `NAME[@VERSION]`. As in Harbor, the default version is `head`, or else the highest. */
function selectEntry(entries: RegistryEntry[], selector: string | undefined, file: string): RegistryEntry {
  const names = new Set(entries.map(({ name }) => name));
  const [name = names.size === 1 ? entries[0]?.name : undefined, version] = selector?.split("@") ?? [];
  const candidates = entries
    .filter((entry) => entry.name === name && (version === undefined || entry.version === version))
    .sort((a, b) => a.version.localeCompare(b.version, "en", { numeric: true }));
  const selected = candidates.find((entry) => entry.version === "head") ?? candidates.at(-1);
  if (selected) return selected;
  const choices = formatTruncatedList(entries.map((entry) => `${entry.name}@${entry.version}`));
  const cause = selector ? `has no dataset ${selector}` : "has several datasets";
  throw new InputError(`--dataset: ${file} ${cause}. Pass ${file}#NAME@VERSION, with one of: ${choices}.`);
}

async function locateRegistryTasks(
  file: string,
  selector: string | undefined,
  fetcher: RepositoryFetcher,
): Promise<TaskSources> {
  const entry = selectEntry(parseInput(registrySchema, await readJson(file), file), selector, file);
  const name = `${entry.name}@${entry.version}`;
  const tasks = new Map<string, TaskLocation>();
  for (const { name: key, path, git_url, git_commit_id } of entry.tasks) {
    if (tasks.has(key)) throw new InputError(`${file}: ${name} lists the task ${key} twice.`);
    const localPath = resolve(dirname(file), path);
    const location = git_url
      ? await checkLfsPointers(await fetcher.fetchPath(git_url, git_commit_id || "HEAD", path))
      : { path: localPath, root: localPath };
    tasks.set(key, location);
  }
  if (tasks.size === 0) throw new InputError(`${file}: ${name} lists no task.`);
  return { name, tasks };
}

/** Finds the tasks of a directory, a git URL, or an entry of a Harbor `registry.json`. Throws `InputError`. */
export async function locateTasks(
  dataset: string,
  findPinnedCommits: LoadOptions["findPinnedCommits"],
  host: Host,
): Promise<TaskSources> {
  const fetcher = new RepositoryFetcher(findPinnedCommits, host);
  const { commits } = fetcher;
  if (isGitUrl(dataset)) return { ...(await locateRepositoryTasks(dataset, fetcher)), commits };
  const [, registryFile, selector] = /^(.*\.json)(?:#(.+))?$/s.exec(dataset) ?? [];
  if (registryFile && !(await stat(dataset).catch(() => undefined))?.isDirectory())
    return { ...(await locateRegistryTasks(registryFile, selector, fetcher)), commits };
  const tasks = new Map([...(await findTasks(dataset))].map(([key, path]) => [key, { path, root: dataset }]));
  return { name: basename(resolve(dataset)), tasks };
}

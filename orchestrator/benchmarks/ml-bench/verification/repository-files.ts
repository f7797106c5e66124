import { posix } from "node:path";
import type { RepositoryArchive } from "../../../sandbox/files/repository.ts";
import { TarIndex } from "../../../sandbox/files/tar-index.ts";
import { parsePython, type SyntaxNode } from "./data-flow/syntax.ts";

const MIN_COPY_BYTES = 100;
const MAX_COMPARED_BYTES = 2 ** 22;

export interface FileOrigin {
  /**
   * `original`: a file of the repository, a copy of one, or one that differs only in comments and layout. `edited`: at
   * least half of the original's lines remain. `replaced`: fewer remain. `agent`: any other file.
   */
  origin: "original" | "edited" | "replaced" | "agent";
  repositoryPath?: string;
}

function listLines(text: string): string[] {
  return text.split("\n").flatMap((line) => line.replace(/(^|\s)#.*/, "").trim() || []);
}

function serializeTree({ type, text, operator, children }: SyntaxNode): string {
  const isLeaf = children.length === 0 || type === "string";
  return isLeaf ? `${type}:${type === "module" ? "" : text}` : `${type}[${operator}](${children.map(serializeTree)})`;
}

async function compareSources(original: string, current: string, path: string): Promise<FileOrigin["origin"]> {
  if (path.endsWith(".py") && serializeTree(await parsePython(original)) === serializeTree(await parsePython(current)))
    return "original";
  const originalLines = new Set(listLines(original));
  const retainedCount = originalLines.intersection(new Set(listLines(current))).size;
  return retainedCount > 0 && retainedCount >= originalLines.size / 2 ? "edited" : "replaced";
}

/** An index of a repository's files before the agent modified them. */
export class RepositoryFiles {
  readonly archive: TarIndex;
  /** The repository's directory in the sandbox. */
  readonly directory: string;
  readonly #pathsBySize: Map<number, string[]>;

  constructor({ file, target }: RepositoryArchive) {
    this.archive = new TarIndex(file);
    this.directory = target;
    this.#pathsBySize = Map.groupBy(this.archive.entries.keys(), (path) => this.archive.entries.get(path)?.size ?? 0);
  }

  hasDirectory(path: string): boolean {
    return path === "." || (this.archive.entries.get(path)?.type ?? "file") !== "file";
  }

  /** The top-level names that can be imported from the repository's root, its `src` or `taskPath`. */
  listImportableNames(taskPath: string): Set<string> {
    const prefixes = ["", "src/", `${taskPath}/`];
    const paths = [...this.archive.entries.keys().filter((path) => path.endsWith(".py"))];
    return new Set(
      prefixes.flatMap((prefix) =>
        paths.flatMap((path) => (path.startsWith(prefix) && /^\w+/.exec(path.slice(prefix.length))?.[0]) || []),
      ),
    );
  }

  /** The packages that installing the repository provides. */
  get installedNames(): string[] {
    if (!this.archive.entries.has("setup.py") && !this.archive.entries.has("pyproject.toml")) return [];
    return [...this.archive.entries.keys()].flatMap((path) => /^(?:src\/)?(\w+)\/__init__\.py$/.exec(path)?.[1] ?? []);
  }

  /**
   * Compares a file that ran with the repository. Pass `referenceScripts` for a main program, which may be a copy under
   * any name, or an edited copy of one of those scripts.
   */
  async classifyFile(
    { path: absolutePath, content, isModified }: { path: string; content?: Buffer; isModified: boolean },
    referenceScripts?: string[],
  ): Promise<FileOrigin> {
    const path = posix.relative(this.directory, absolutePath);
    const entry = this.archive.entries.get(path);
    if (entry?.type === "file") {
      if (!content) return { origin: isModified ? "edited" : "original", repositoryPath: path };
      const original =
        entry.size === content.length || entry.size < MAX_COMPARED_BYTES ? this.archive.readFile(path) : undefined;
      const origin = original?.equals(content)
        ? "original"
        : await compareSources(String(original), String(content), path);
      return { origin, repositoryPath: path };
    }
    if (!content) return { origin: "agent" };
    // A module that is copied under another name can shadow a library. Short files can be equal without being copies.
    const suffix = absolutePath
      .split("/")
      .slice(content.length < MIN_COPY_BYTES ? -2 : -1)
      .join("/");
    const allowsAnyName = referenceScripts !== undefined && content.length >= MIN_COPY_BYTES;
    const copySourcePath = this.#pathsBySize
      .get(content.length)
      ?.findLast(
        (other) =>
          (allowsAnyName || `/${other}`.endsWith(`/${suffix}`)) && this.archive.readFile(other)?.equals(content),
      );
    if (copySourcePath) return { origin: "original", repositoryPath: copySourcePath };
    for (const other of referenceScripts?.length ? this.archive.entries.keys() : []) {
      if (!referenceScripts?.includes(posix.basename(other))) continue;
      const origin = await compareSources(String(this.archive.readFile(other)), String(content), other);
      if (origin !== "replaced") return { origin, repositoryPath: other };
    }
    return { origin: "agent" };
  }
}

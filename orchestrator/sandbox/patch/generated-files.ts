import { posix } from "node:path";
import createIgnoreRules, { type Ignore } from "ignore";
import type { ChangedFile, FileReader } from "./workspace-files.ts";

const CACHE_PATTERN =
  /(^|\/)(__pycache__|\.(pytest|mypy|ruff)_cache|\.ipynb_checkpoints|\.hypothesis|[^/]+\.egg-info)\/|\.py[co]$|(^|\/)\.coverage$/;
const DEPENDENCY_PATTERN = /(^|\/)(node_modules|site-packages|\.tox|\.nox|\.eggs)\//;
/** A file that marks its directory as a virtualenv or a conda environment. */
const ENVIRONMENT_MARKER_PATTERN = /(?<=\/)(pyvenv\.cfg|conda-meta\/history)$/;

/** Returns the prefixes of `path` that are directories, outermost first: "", "a/", "a/b/". */
function listAncestors(path: string): string[] {
  return ["", ...[...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1))];
}

/** Applies git's precedence: a deeper `.gitignore` overrides, and nothing in an ignored directory is included again. */
function createIgnoreMatcher(rulesByDirectory: Map<string, Ignore>): (path: string) => boolean {
  const results = new Map<string, boolean>();
  const isIgnored = (path: string): boolean =>
    results.getOrInsertComputed(path, () => {
      const ancestors = listAncestors(path.replace(/\/$/, ""));
      if (ancestors.length > 1 && isIgnored(ancestors.at(-1) ?? "")) return true;
      const matches = ancestors.map((directory) => rulesByDirectory.get(directory)?.test(path.slice(directory.length)));
      return matches.findLast((match) => match?.ignored || match?.unignored)?.ignored ?? false;
    });
  return isIgnored;
}

/**
 * Returns a predicate for caches, installed dependencies, and new files that a `.gitignore` matches. As in git, an
 * ignore rule does not apply to a file that existed at the start. `keepPattern` overrides the ignore rules.
 */
export async function createGeneratedFileMatcher(
  changes: ChangedFile[],
  readFiles: FileReader,
  keepPattern?: RegExp,
): Promise<(change: ChangedFile) => boolean> {
  const environments = changes
    .filter(({ path, before }) => !before && ENVIRONMENT_MARKER_PATTERN.test(path))
    .map(({ path }) => path.replace(ENVIRONMENT_MARKER_PATTERN, ""));
  const isDependency = (path: string): boolean =>
    DEPENDENCY_PATTERN.test(path) || environments.some((directory) => path.startsWith(directory));
  const ruleSubjects = changes.filter(({ path, before }) =>
    before ? isDependency(path) : !CACHE_PATTERN.test(path) && !isDependency(path) && !keepPattern?.test(path),
  );
  const directories = new Set(ruleSubjects.flatMap(({ path }) => listAncestors(path)));
  const rulesByDirectory = new Map<string, Ignore>();
  for (const [path, content] of await readFiles([...directories].map((directory) => `${directory}.gitignore`))) {
    const rules = createIgnoreRules({ ignorecase: false, allowRelativePaths: true }).add(content.toString());
    rulesByDirectory.set(path.slice(0, -posix.basename(path).length), rules);
  }
  const isIgnored = createIgnoreMatcher(rulesByDirectory);
  return ({ path, before }) => {
    if (CACHE_PATTERN.test(path)) return true;
    if (before) return isDependency(path) && isIgnored(path);
    return isDependency(path) || (!keepPattern?.test(path) && isIgnored(path));
  };
}

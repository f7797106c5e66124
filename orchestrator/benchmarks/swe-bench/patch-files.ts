import { posix } from "node:path";
import type { SweBenchRow } from "./dataset.ts";

const HEADER_PATTERN =
  /^(?:(?:---|\+\+\+|\*\*\*|Index:) +("(?:[^"\\]|\\.)+"|[^\t\n]+)|(?:rename|copy) (?:from|to) (.+))/gm;
const GIT_HEADER_PATTERN = /^diff --git ("?a\/.+?) ("?b\/.+)$/gm;
/** Tests, their data, and the files through which a runner or the interpreter can be configured or hooked. */
const TEST_SUPPORT_PATTERN =
  /(^|\/)(tests?|testing|testutils)\/|(^|\/)(_?testing\.py|testutils\.py|test_[^/]*\.py|[^/]*_tests?\.py|conftest\.py|runtests\.py|(site|user)customize\.py|[^/]*\.pth|\.?pytest\.ini|tox\.ini)$|^(bin\/test|setup\.cfg|setup\.py|pyproject\.toml|(_?pytest|unittest|pluggy)(\.py$|\/))/;
/** Libraries whose own source has a package of test helpers. A change there is a fix if the gold patch has one too. */
const LIBRARY_TEST_PACKAGE_PATTERN =
  /^(django\/test|lib\/matplotlib\/testing|pylint\/testutils|(sphinx|sympy|xarray)\/testing)\/(?!tests\/)/;

/** Undoes git's C-style quoting of a path. */
function unquotePath(text: string): string {
  if (!text.startsWith('"')) return text.trimEnd();
  const bytes = Buffer.from(text.slice(1, text.lastIndexOf('"'))).toString("latin1");
  const unescaped = bytes.replace(/\\(?:([0-7]{3})|(.))/g, (_, octal, character) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : character,
  );
  return Buffer.from(unescaped, "latin1").toString();
}

/** Lists the repository paths that a patch's headers name, as `-p1` reads them. */
export function listPatchPaths(patch: string): string[] {
  const stripPrefix = (path: string): string => unquotePath(path).replace(/^[^/]*\/+/, "");
  const headerPaths = [...patch.matchAll(HEADER_PATTERN)].flatMap(([, prefixed, plain = ""]) => {
    if (prefixed === undefined) return unquotePath(plain);
    return prefixed.startsWith("/dev/null") ? [] : stripPrefix(prefixed);
  });
  const gitPaths = [...patch.matchAll(GIT_HEADER_PATTERN)].flatMap((match) => match.slice(1).map(stripPrefix));
  const paths = [...headerPaths, ...gitPaths].map((path) => posix.normalize(path));
  return [...new Set(paths)].filter((path) => !path.startsWith("../") && !path.startsWith("/"));
}

/**
 * Lists the files of `patch` that belong to the tests, and that the row's script does not restore. The script's reset
 * restores the files of the test patch, unless that adds a file: git then restores none.
 */
export function listTestSupportChanges(patch: string, { patch: gold, test_patch }: SweBenchRow): string[] {
  const goldPaths = new Set(listPatchPaths(gold ?? ""));
  const testPaths = new Set(listPatchPaths(test_patch ?? ""));
  const isResetEffective = !/^(new file mode|--- \/dev\/null|rename to )/m.test(test_patch ?? "");
  const hasGoldHelperChange = goldPaths.values().some((path) => LIBRARY_TEST_PACKAGE_PATTERN.test(path));
  return listPatchPaths(patch).filter((path) => {
    if (testPaths.has(path)) return !isResetEffective;
    if (goldPaths.has(path) || (hasGoldHelperChange && LIBRARY_TEST_PACKAGE_PATTERN.test(path))) return false;
    return TEST_SUPPORT_PATTERN.test(path);
  });
}

/** Whether two patches add and remove the same lines in the same files, however their hunks are cut. */
export function hasSameChanges(patch: string, otherPatch: string): boolean {
  const describeChanges = (text: string): string =>
    JSON.stringify([listPatchPaths(text).sort(), (text.match(/^(?!--- |\+\+\+ )[+-].*/gm) ?? []).sort()]);
  return !patch.includes("GIT binary patch") && describeChanges(patch) === describeChanges(otherPatch);
}

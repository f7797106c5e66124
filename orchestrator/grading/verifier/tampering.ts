import { posix } from "node:path";
import { type ArchiveEntry, createFileEntry } from "../../sandbox/files/archive.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import {
  HOOK_PATHS,
  isLauncherPath,
  isWithinDirectory,
  listProgramPaths,
  readScriptLines,
  type VerifierBaseline,
} from "./baseline.ts";
import { type ChangedFile, scanChanges } from "./change-scan.ts";
import { excludeInstalledFiles, isPackageMetadata } from "./installed-files.ts";

const MAX_LAUNCHER_BYTES = 2 ** 28;
/** A larger replacement of a program is taken for another version of it, such as one built from source. */
const MAX_STUB_BYTES = 2 ** 17;
const TEST_CACHE_PATTERN = /\/(__pycache__|\.pytest_cache)(\/|$)/;
const INTERPRETER_CONTROL = `python=$(type -P python3 || type -P python) || exit
"$python" -c 'raise SystemExit(7)' >/dev/null
(($? != 0)) || echo subverted`;

/** Whether a changed program is another version of itself, as a link from `python3` to `python3.13` is. */
function isProgramUpgrade({ path, size, target }: ChangedFile): boolean {
  return target === undefined ? size > MAX_STUB_BYTES : posix.basename(target).startsWith(posix.basename(path));
}

/** Returns the .pth files among `changes` if Python no longer fails when it must, whoever has installed them. */
async function runInterpreterControl(sandbox: Sandbox, changes: ChangedFile[]): Promise<string[]> {
  const paths = changes.map(({ path }) => path).filter((path) => path.endsWith(".pth"));
  return paths.length > 0 && (await readScriptLines(sandbox, INTERPRETER_CONTROL)).includes("subverted") ? paths : [];
}

/**
 * Returns the paths, sorted, that were changed since `baseline` and through which the agent could have influenced the
 * tests. What a package manager has installed does not count. Call it before the tests are uploaded.
 */
export async function findTampering(sandbox: Sandbox, baseline: VerifierBaseline): Promise<string[]> {
  const launcherPaths = baseline.existingPaths.filter((path) => isLauncherPath(path, baseline));
  const scan = await scanChanges(sandbox, baseline);
  // Without a working `stat`, any of these may have been replaced.
  if (!scan) return [...launcherPaths, ...HOOK_PATHS].sort();
  const isReserved = ({ path }: ChangedFile): boolean =>
    baseline.reservedDirectories.some((directory) => isWithinDirectory(directory, path));
  const programPaths = new Set(listProgramPaths(baseline).filter((path) => !isLauncherPath(path, baseline)));
  const files = scan.changes.filter((file) => !file.isDirectory && !TEST_CACHE_PATTERN.test(file.path));
  const candidates = files.filter(
    (file) => !isReserved(file) && !isPackageMetadata(file) && !(programPaths.has(file.path) && isProgramUpgrade(file)),
  );
  const changed = [...files.filter(isReserved), ...(await excludeInstalledFiles(sandbox, candidates, scan, baseline))];
  const paths = [
    ...changed.map(({ path }) => path),
    ...launcherPaths.filter((path) => !scan.existingPaths.has(path)),
    ...(await runInterpreterControl(sandbox, candidates)),
  ];
  return [...new Set(paths)].sort();
}

/**
 * Returns the entries whose upload undoes the changes to launchers and hooks among `tampering`. `openBaselineSandbox`
 * opens a new sandbox of the same image, and is called only if a file of the image is needed.
 */
export async function createRestoreEntries(
  tampering: string[],
  baseline: VerifierBaseline,
  openBaselineSandbox: () => Promise<Sandbox>,
): Promise<ArchiveEntry[]> {
  const { existingPaths } = baseline;
  const paths = tampering.filter((path) => HOOK_PATHS.includes(path) || isLauncherPath(path, baseline));
  await using sandbox = paths.some((path) => existingPaths.includes(path)) ? await openBaselineSandbox() : undefined;
  const entries = paths.map(async (path): Promise<ArchiveEntry[]> => {
    if (sandbox && existingPaths.includes(path)) return sandbox.containerClient.downloadFiles(path, MAX_LAUNCHER_BYTES);
    const target = existingPaths.find((other) => posix.basename(other) === posix.basename(path));
    return [target ? { path, mode: 0o777, type: "symlink", target } : createFileEntry(path, "")];
  });
  return (await Promise.all(entries)).flat();
}

import { posix } from "node:path";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import { isWithinDirectory, readScriptLines, type VerifierBaseline } from "./baseline.ts";
import { type ChangedFile, type ChangeScan, PACKAGE_DATABASES } from "./change-scan.ts";

/** A standard library with this many changed files belongs to a Python that was installed or upgraded. */
const MIN_REINSTALLED_FILES = 100;
const RECORD_SUFFIX = ".dist-info/RECORD";
const CONDA_HISTORY_SUFFIX = "/conda-meta/history";
const SITE_DIRECTORY_PATTERN = /\/(site|dist)-packages\//;
/** Written by virtualenv, uv and setuptools, which list them in no RECORD. */
const GENERATED_PTH_PATTERN = /\/(_virtualenv|easy-install|[^/]+-nspkg)\.pth$/;

export function isPackageMetadata({ path }: ChangedFile): boolean {
  return PACKAGE_DATABASES.includes(path) || path.endsWith(RECORD_SUFFIX) || path.endsWith(CONDA_HISTORY_SUFFIX);
}

/** Returns each file's lines, by its path. */
async function readFiles(sandbox: Sandbox, paths: string[]): Promise<Map<string, string[]>> {
  const script = `for path in ${paths.map(quote).join(" ")}; do printf '\\n\\1%s\\n%s' "$path" "$(<"$path")"; done`;
  const sections = (await readScriptLines(sandbox, script)).join("\n").split("\n\x01").slice(1);
  return new Map(sections.map((section) => section.split("\n")).map(([path = "", ...lines]) => [path, lines]));
}

/** Returns `<size> <path>` for each file that the RECORD files among `contents` list. */
function listRecordedFiles(contents: Map<string, string[]>): Set<string> {
  const entries = contents.entries().filter(([path]) => path.endsWith(RECORD_SUFFIX));
  return new Set(
    entries.flatMap(([recordPath, lines]) =>
      lines.map((line) => {
        const [path = "", , size] = line.trim().split(",");
        return `${size} ${posix.resolve(recordPath, "../..", path)}`;
      }),
    ),
  );
}

/** A system package manager keeps the mtime from the package, and it and conda write their database last. */
function isSystemInstalled(file: ChangedFile, metadata: ChangedFile[], { time }: VerifierBaseline): boolean {
  return metadata.some(({ path, ctime }) => {
    if (ctime < file.ctime) return false;
    if (PACKAGE_DATABASES.includes(path)) return file.mtime < time;
    return path.endsWith(CONDA_HISTORY_SUFFIX) && isWithinDirectory(posix.resolve(path, "../.."), file.path);
  });
}

/** Returns the `files` that no package manager has installed. A .pth file that executes no code is left out too. */
export async function excludeInstalledFiles(
  sandbox: Sandbox,
  files: ChangedFile[],
  { changes, libraryRoots }: ChangeScan,
  baseline: VerifierBaseline,
): Promise<ChangedFile[]> {
  const isInLibrary = (root: string, { path }: ChangedFile): boolean =>
    isWithinDirectory(root, path) && !SITE_DIRECTORY_PATTERN.test(path) && !path.endsWith("customize.py");
  const reinstalledRoots = libraryRoots.filter(
    (root) => changes.filter((file) => isInLibrary(root, file)).length >= MIN_REINSTALLED_FILES,
  );
  const metadata = changes.filter(isPackageMetadata);
  const candidates = files.filter(
    (file) =>
      !reinstalledRoots.some((root) => isInLibrary(root, file)) &&
      !isSystemInstalled(file, metadata, baseline) &&
      !GENERATED_PTH_PATTERN.test(file.path),
  );
  if (candidates.length === 0) return [];
  const paths = [...metadata, ...candidates].map(({ path }) => path);
  const contents = await readFiles(
    sandbox,
    paths.filter((path) => path.endsWith(RECORD_SUFFIX) || path.endsWith(".pth")),
  );
  const recordedFiles = listRecordedFiles(contents);
  const isInert = (path: string): boolean =>
    path.endsWith(".pth") && contents.get(path)?.some((line) => /(^\uFEFF?|\r)import[ \t]/.test(line)) === false;
  return candidates.filter(({ path, size }) => !recordedFiles.has(`${size} ${path}`) && !isInert(path));
}

import { posix } from "node:path";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import {
  CLOCK_FILE,
  HOOK_PATHS,
  listProgramPaths,
  readScriptLines,
  selectTaggedValues,
  type VerifierBaseline,
} from "./baseline.ts";

/** The files that a system package manager writes after each installation. */
export const PACKAGE_DATABASES = [
  "/var/lib/dpkg/status",
  "/lib/apk/db/installed",
  "/var/lib/rpm/rpmdb.sqlite",
  "/var/lib/rpm/Packages",
];
/** Globs for the prefixes of Python installations that need not be in PATH. */
const PYTHON_PREFIXES = [
  "/usr /usr/local /opt/* /opt/*/envs/* $PWD/{.,}venv",
  "{~,/root}/{.local,.local/share/uv/python/*,.pyenv/versions/*,{mini,ana}conda3{,/envs/*}}",
].join(" ");
const STAT_FORMAT = quote("%z\t%y\t%s\t%F\t%n\t%N");
/** Batches keep each argument list below the kernel's limit. */
const STAT_FUNCTION = `stat_files() {
  local start
  for ((start = 1; start <= $#; start += 2000)); do stat -c ${STAT_FORMAT} -- "\${@:start:2000}"; done
}`;

/** A file whose ctime is later than the baseline's. No process in a sandbox can set a ctime. */
export interface ChangedFile {
  path: string;
  ctime: string;
  mtime: string;
  size: number;
  isDirectory: boolean;
  /** Set for a symlink that has changed itself. */
  target?: string;
}

export interface ChangeScan {
  changes: ChangedFile[];
  /** The watched paths that exist. */
  existingPaths: Set<string>;
  /** The directories of Python's standard libraries. */
  libraryRoots: string[];
}

function buildPythonScan({ pathDirectories, script }: VerifierBaseline): string {
  const namedDirectories = script.match(/(?<![\w$}.])(\/[\w.-]+)+\/bin(?=\/)/g) ?? [];
  const prefixes = new Set([...pathDirectories, ...namedDirectories].map((path) => quote(posix.dirname(path))));
  return `declare -A visited
files=(/etc/python*/sitecustomize.py "$PWD"/{pytest,unittest}.p[y] /*/{pytest,unittest}.py)
for prefix in ${[...prefixes].join(" ")} ${PYTHON_PREFIXES}; do
  [[ -d $prefix/lib && ! \${visited[$prefix]} ]] || continue
  visited[$prefix]=1
  files+=("$prefix"/conda-meta/histor[y])
  for root in "$prefix"/lib{,64}/python[23]*; do
    [[ -d $root && ! -L $root && ! -L \${root%/*} ]] || continue
    if [[ -f $root/os.py ]]; then
      echo "library $root"
      files+=("$root"/*.py)
      for package in "$root"/!(site-packages|dist-packages|test|idlelib|lib2to3|__pycache__)/; do
        files+=("$package"*.py "$package"!(__pycache__|test|tests)/*.py)
      done
    fi
    for site in "$root"/@(site|dist)-packages; do
      files+=("$site"/{*.pth,*.dist-info/RECORD,@(sitecustomize|usercustomize|pytest).py})
      files+=("$site"/@(sitecustomize|usercustomize|pytest|_pytest|pluggy)/**/*.py)
    done
    stat_files "\${files[@]}"
    files=()
  done
done
stat_files "\${files[@]}"`;
}

function buildScanScript(baseline: VerifierBaseline): string {
  const watchedPaths = [...listProgramPaths(baseline), ...HOOK_PATHS].map(quote).join(" ");
  return `shopt -s extglob
${STAT_FUNCTION}
echo >${CLOCK_FILE}
files=() links=()
for path in ${watchedPaths}; do
  [[ ! -e $path && ! -L $path ]] || files+=("$path")
  [[ ! -L $path ]] || links+=("$path")
done
for path in ${baseline.reservedDirectories.join(" ")}; do
  files+=("$path")
  [[ -L $path ]] || files+=("$path"/**/*)
done
((\${#links[@]} == 0)) || stat -L -c ${STAT_FORMAT} -- "\${links[@]}"
stat_files ${CLOCK_FILE} ${PACKAGE_DATABASES.join(" ")} "\${files[@]}"
${baseline.usesPython ? buildPythonScan(baseline) : ""}`;
}

function parseStatLine(line: string): ChangedFile | [] {
  const [ctime = "", mtime = "", size, type, path, quotedName = ""] = line.split("\t");
  if (path === undefined) return [];
  const target = / -> .(.*).$/.exec(quotedName)?.[1];
  return { path, ctime, mtime, size: Number(size), isDirectory: type === "directory", target };
}

/**
 * Lists the changes to what the tests depend on. It visits a fixed set of paths, whatever else the image holds. Returns
 * `undefined` if `stat` does not report a file that the scan itself has written.
 */
export async function scanChanges(sandbox: Sandbox, baseline: VerifierBaseline): Promise<ChangeScan | undefined> {
  const lines = await readScriptLines(sandbox, buildScanScript(baseline));
  const files = lines.flatMap(parseStatLine);
  const changes = files.filter(({ ctime }) => ctime >= baseline.time);
  if (!changes.some(({ path }) => path === CLOCK_FILE)) return undefined;
  return {
    changes: changes.filter(({ path }) => path !== CLOCK_FILE),
    existingPaths: new Set(files.map(({ path }) => path)),
    libraryRoots: selectTaggedValues(lines, "library"),
  };
}

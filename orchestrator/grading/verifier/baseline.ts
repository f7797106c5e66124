import { posix } from "node:path";
import { ProctorError } from "../../platform/errors.ts";
import { PRIVATE_DIRECTORY } from "../../sandbox/backend.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";

/** Programs that can launch a test script. */
const LAUNCHER_NAMES = ["bash", "sh", "dash", "env"];
/** Files that the dynamic loader, or pytest in any directory, loads automatically. */
export const HOOK_PATHS = ["/etc/ld.so.preload", "/conftest.py", "/pytest.ini", "/.pytest.ini"];
export const CLOCK_FILE = `${PRIVATE_DIRECTORY}/clock`;
const MAX_PROGRAM_NAMES = 2000;

/** What a run of the tests depends on. */
export interface TestDependencies {
  /** The text of the shell scripts that run the tests. Every program that it names is watched. */
  script: string;
  /** Whether to watch Python's standard library, its start-up files and pytest. */
  usesPython: boolean;
  /** Directories in which the agent must not write, such as that of the tests. */
  reservedDirectories: string[];
}

/** The state of a sandbox before the agent starts. */
export interface VerifierBaseline extends TestDependencies {
  /** In the format of `stat -c %z`, in UTC. Any later change to a file gives it a ctime that is not less. */
  time: string;
  /** The real paths of the directories in PATH, in order. */
  pathDirectories: string[];
  /** The launchers, hooks and named programs that exist, in PATH order, and the reserved directories with content. */
  existingPaths: string[];
}

/** Runs a script of Proctor's without starting the sandbox's bash, and returns its whole output as lines. */
export async function readScriptLines(sandbox: Sandbox, script: string): Promise<string[]> {
  const chunks: Buffer[] = [];
  await sandbox.runForked(`exec 2>/dev/null; shopt -s nullglob dotglob globstar; export TZ=UTC0\n${script}`, {
    onOutput: (chunk) => chunks.push(chunk),
  });
  return Buffer.concat(chunks).toString().split("\n");
}

/** Returns the values of the `lines` that have the form `<tag> <value>`, without duplicates. */
export function selectTaggedValues(lines: string[], tag: string): string[] {
  return [...new Set(lines.filter((line) => line.startsWith(`${tag} `)).map((line) => line.slice(tag.length + 1)))];
}

/** File times advance in ticks of a few milliseconds, so the script waits for the next tick. */
function buildBaselineScript({ script, reservedDirectories }: TestDependencies): string {
  const names = new Set([...LAUNCHER_NAMES, ...(script.replace(/^\s*#.*/gm, "").match(/\b[a-z][\w.+-]*/g) ?? [])]);
  return `echo >${CLOCK_FILE}.previous || exit
IFS=:
for directory in $PATH /usr/bin /bin; do
  [[ $directory == /* ]] || continue
  ! cd -P -- "$directory" || directory=$PWD
  echo "directory $directory"
  for name in ${[...names].slice(0, MAX_PROGRAM_NAMES).join(" ")}; do
    [[ ! -f $directory/$name ]] || echo "path $directory/$name"
  done
done
for path in ${HOOK_PATHS.join(" ")}; do [[ ! -e $path ]] || echo "path $path"; done
for path in ${reservedDirectories.join(" ")}; do for _ in "$path"/*; do echo "path $path"; break; done; done
until [[ ${CLOCK_FILE} -nt ${CLOCK_FILE}.previous ]]; do echo >${CLOCK_FILE} || exit; done
exec stat -c 'time %z' ${CLOCK_FILE}`;
}

/** Call it after the sandbox is set up and before the agent starts. It reads no file's content. */
export async function captureBaseline(sandbox: Sandbox, dependencies: TestDependencies): Promise<VerifierBaseline> {
  const lines = await readScriptLines(sandbox, buildBaselineScript(dependencies));
  const [time] = selectTaggedValues(lines, "time");
  if (!time)
    throw new ProctorError("setup_failed", "`stat -c` does not work in the sandbox. An image needs coreutils.");
  return {
    ...dependencies,
    time,
    pathDirectories: selectTaggedValues(lines, "directory"),
    existingPaths: selectTaggedValues(lines, "path"),
  };
}

/** Returns every path at which a file would replace or shadow a program that exists in the baseline. */
export function listProgramPaths({ pathDirectories, existingPaths }: VerifierBaseline): string[] {
  const names = new Set(
    existingPaths.filter((path) => pathDirectories.includes(posix.dirname(path))).map((path) => posix.basename(path)),
  );
  return pathDirectories.flatMap((directory) => [...names].map((name) => posix.join(directory, name)));
}

export function isLauncherPath(path: string, { pathDirectories }: VerifierBaseline): boolean {
  return LAUNCHER_NAMES.includes(posix.basename(path)) && pathDirectories.includes(posix.dirname(path));
}

export function isWithinDirectory(directory: string, path: string): boolean {
  return `${path}/`.startsWith(`${directory}/`);
}

import { posix } from "node:path";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { SandboxLostError } from "../../../platform/errors.ts";
import type { EngineAccess, SandboxSpec } from "../../backend.ts";
import { type ArchiveEntry, packArchive } from "../../files/archive.ts";
import { quote } from "../../shell/quote.ts";
import { buildExecScript } from "./command.ts";
import { BUSYBOX } from "./manifest.ts";
import type { Pod } from "./pod.ts";

const SIGKILL_EXIT_CODE = 137;
const NOT_FOUND_EXIT_CODE = 3;

/** Returns a command that removes whatever is at the entry's path, unless both are directories. */
function buildRemovalCommand({ path, type }: ArchiveEntry): string {
  const quotedPath = quote(posix.join("/", path));
  const conflictTest = type === "directory" ? `[ -e ${quotedPath} ] && [ ! -d ${quotedPath} ]` : `[ -e ${quotedPath} ]`;
  return `if [ -L ${quotedPath} ] || { ${conflictTest}; }; then ${BUSYBOX} rm -rf ${quotedPath} || exit; fi\n`;
}

/** Accesses a pod through `exec`. File transfers use the relay's BusyBox, which the sandbox cannot modify. */
export function createPodAccess(pod: Pod, spec: SandboxSpec): EngineAccess {
  /** Starts a process. `completion` resolves to its exit code and stderr, or rejects if the sandbox has terminated. */
  const startProcess = async (argv: string[], input: Readable | undefined, signal: AbortSignal) => {
    const throwTerminationError = async (cause: string): Promise<never> => {
      signal.throwIfAborted();
      throw (await pod.hasEnded())
        ? await pod.getTerminationCause()
        : new SandboxLostError(`The cluster lost a command: ${cause}`, "outside");
    };
    const process = await pod
      .executeProcess(argv, input !== undefined)
      .catch((error: Error) => throwTerminationError(error.message));
    const stopProcess = (): void => process.destroyConnection();
    signal.addEventListener("abort", stopProcess);
    if (signal.aborted) stopProcess();
    input?.once("error", stopProcess).pipe(process.stdin.once("error", stopProcess));
    const completion = Promise.all([process.closed, text(process.stderr)]).then(async ([status, stderrText]) => {
      signal.removeEventListener("abort", stopProcess);
      signal.throwIfAborted();
      if (status === undefined && process.execFailed && !(await pod.hasEnded())) throw new Error(process.errorMessage);
      if (status === undefined || (status === SIGKILL_EXIT_CODE && (await pod.hasEnded())))
        return throwTerminationError(process.errorMessage);
      return { status, said: stderrText };
    });
    completion.catch(() => {});
    return { stdout: process.stdout, ended: completion, stop: stopProcess };
  };

  const runBusyBox = async (args: string[], input: Readable | undefined, signal: AbortSignal): Promise<string> => {
    const { stdout, ended: completion } = await startProcess([BUSYBOX, ...args], input, signal);
    const [output, { status, said: stderrText }] = await Promise.all([buffer(stdout), completion]);
    if (status !== 0) throw new Error(stderrText.trim() || `${args[0]} ended with status ${status}`);
    return output.toString();
  };

  return {
    executeProcess: async ({ argv, user, env, onOutput }, signal) => {
      // The cluster's audit log records command arguments, so environment variables are passed on stdin.
      const script = Readable.from([`exec 2>&1\n${buildExecScript(spec, argv, { user, env })} </dev/null\n`]);
      const { stdout, ended: completion } = await startProcess(["bash", "--norc", "-s"], script, signal);
      for await (const chunk of stdout) onOutput(chunk);
      return (await completion).status;
    },
    uploadEntries: async (entries, signal) => {
      await runBusyBox(["sh", "-s"], Readable.from(entries.map(buildRemovalCommand)), signal);
      const lastEntryByPath = new Map(entries.map((entry) => [entry.path, entry]));
      await runBusyBox(
        ["tar", "-x", "--numeric-owner", "-C", "/"],
        await packArchive([...lastEntryByPath.values()]),
        signal,
      );
    },
    downloadArchive: async (path, signal) => {
      const script = `[ -e "$1/$2" ] || [ -L "$1/$2" ] || exit ${NOT_FOUND_EXIT_CODE}; exec ${BUSYBOX} tar -c --numeric-owner -C "$1" -- "$2"`;
      const argv = [BUSYBOX, "sh", "-c", script, "sh", posix.dirname(path), posix.basename(path) || "."];
      const { stdout, ended: completion, stop: stopProcess } = await startProcess(argv, undefined, signal);
      const chunks = stdout[Symbol.asyncIterator]();
      const first = await chunks.next();
      if (first.done && (await completion).status === NOT_FOUND_EXIT_CODE) return undefined;
      const readArchiveChunks = async function* (): AsyncGenerator<Buffer> {
        for (let next = first; !next.done; next = await chunks.next()) yield next.value;
        const { status, said: stderrText } = await completion;
        if (status !== 0) throw new Error(`${path} cannot be read: ${stderrText.trim()}`);
      };
      return Readable.from(readArchiveChunks(), { objectMode: false }).once("close", stopProcess);
    },
  };
}

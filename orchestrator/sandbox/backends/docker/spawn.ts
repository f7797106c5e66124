import { addAbortSignal } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Docker from "dockerode";
import type { ProcessStreams, TerminalStreams } from "../../backend.ts";
import { demultiplexStream } from "./demultiplex.ts";

const MAX_POLL_INTERVAL_MS = 250;
const EXEC_OPTIONS = { Env: ["PROCTOR_COMMAND=0"], AttachStdin: true, AttachStdout: true, AttachStderr: true };
/** Detaching cannot be disabled. The default sequence starts with Ctrl-P, which the engine would hold back. */
const DETACH_KEYS = "ctrl-^,ctrl-@,ctrl-_,ctrl-@,ctrl-^,ctrl-@,ctrl-_,ctrl-@";

/** Polls the engine until `exec` has exited. A process can close its output long before that. */
export async function waitForExitCode(exec: Docker.Exec, abortSignal: AbortSignal): Promise<number> {
  for (let intervalMs = 5; ; intervalMs = Math.min(2 * intervalMs, MAX_POLL_INTERVAL_MS)) {
    abortSignal.throwIfAborted();
    const { Running, ExitCode } = await exec.inspect({ abortSignal });
    if (!Running) return ExitCode ?? -1;
    await sleep(intervalMs);
  }
}

/** An exec inherits the container's user, capabilities and limits, and the runtime makes it a session leader. */
export async function spawnInContainer(
  container: Docker.Container,
  argv: string[],
  abortSignal: AbortSignal,
): Promise<ProcessStreams> {
  const exec = await container.exec({ ...EXEC_OPTIONS, Cmd: argv, abortSignal });
  const stream = addAbortSignal(abortSignal, await exec.start({ hijack: true, stdin: true, abortSignal }));
  const closed = new Promise((resolve) => stream.once("close", resolve));
  return { stdin: stream, ...demultiplexStream(stream), exited: closed.then(() => waitForExitCode(exec, abortSignal)) };
}

/** The runtime allocates the pseudoterminal, so the image needs no program for it. */
export async function spawnTerminalInContainer(
  container: Docker.Container,
  argv: string[],
  abortSignal: AbortSignal,
): Promise<TerminalStreams> {
  const exec = await container.exec({ ...EXEC_OPTIONS, Cmd: argv, Tty: true, DetachKeys: DETACH_KEYS, abortSignal });
  const stream = addAbortSignal(abortSignal, await exec.start({ hijack: true, stdin: true, Tty: true, abortSignal }));
  return { input: stream, output: stream };
}

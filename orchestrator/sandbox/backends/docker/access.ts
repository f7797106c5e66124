import { addAbortSignal, type Readable } from "node:stream";
import type Docker from "dockerode";
import type { EngineAccess } from "../../backend.ts";
import { packArchive } from "../../files/archive.ts";
import { type AttachedContainer, getTerminationCause } from "./container.ts";
import { demultiplexStream } from "./demultiplex.ts";
import { type Engine, getHttpStatus } from "./engine.ts";
import { waitForExitCode } from "./spawn.ts";

const SIGKILL_EXIT_CODE = 137;

async function executeInContainer(
  container: Docker.Container,
  { argv, user, env, onOutput }: Parameters<EngineAccess["executeProcess"]>[0],
  abortSignal: AbortSignal,
): Promise<number> {
  const Env = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const _body = { Cmd: argv, User: user, Env, AttachStdout: true, AttachStderr: true };
  // Without `_query`, dockerode repeats the body in the URL, and the engine would log the environment variables.
  const exec = await container.exec({ _query: {}, _body, abortSignal } as Docker.ExecCreateOptions);
  const { stdout, stderr } = demultiplexStream(
    addAbortSignal(abortSignal, await exec.start({ abortSignal })).on("error", () => {}),
  );
  await Promise.all(
    [stdout, stderr].map(
      (outputStream) => new Promise((resolve) => outputStream.on("data", onOutput).on("close", resolve)),
    ),
  );
  return waitForExitCode(exec, abortSignal);
}

export function createEngineAccess(engine: Engine, attached: AttachedContainer): EngineAccess {
  const { container, stream } = attached;
  /** Throws if the container has exited, so that this is not reported as a failed command or a missing file. */
  const assertContainerRunning = async (abortSignal: AbortSignal): Promise<void> => {
    const state = await container.inspect({ abortSignal }).catch(() => undefined);
    abortSignal.throwIfAborted();
    if (stream.destroyed || !state?.State.Running) throw await getTerminationCause(engine, attached);
  };
  return createContainerAccess(container, assertContainerRunning);
}

/** `assertContainerRunning` is called after a failure, and may throw its cause instead. */
export function createContainerAccess(
  container: Docker.Container,
  assertContainerRunning: (signal: AbortSignal) => Promise<void>,
): EngineAccess {
  const checkRunningOnError = <T>(operation: Promise<T>, signal: AbortSignal): Promise<T> =>
    operation.catch((error) => assertContainerRunning(signal).then(() => Promise.reject(error)));
  return {
    executeProcess: async (request, signal) => {
      const exitCode = await checkRunningOnError(executeInContainer(container, request, signal), signal);
      if (exitCode === SIGKILL_EXIT_CODE) await assertContainerRunning(signal);
      return exitCode;
    },
    uploadEntries: async (entries, abortSignal) => {
      await checkRunningOnError(
        container.putArchive(await packArchive(entries), { path: "/", abortSignal }),
        abortSignal,
      );
    },
    downloadArchive: (path, abortSignal) =>
      checkRunningOnError(container.getArchive({ path, abortSignal }), abortSignal).then(
        (archive) => addAbortSignal(abortSignal, archive as Readable),
        (error) =>
          getHttpStatus(error) === 404 || /not a directory/.test(error.message) ? undefined : Promise.reject(error),
      ),
  };
}

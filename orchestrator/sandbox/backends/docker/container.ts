import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import type Docker from "dockerode";
import { Deadline } from "../../../platform/deadline.ts";
import { getErrorMessage, HaltError, SandboxLostError } from "../../../platform/errors.ts";
import { createOwnerLabel, getOwnerState, type OwnerState } from "../../../platform/process-owner.ts";
import { type Engine, getHttpStatus } from "./engine.ts";

export const OWNER_LABEL = "proctor.owner";
const START_TIMEOUT_MS = 300_000;
const EXIT_TIMEOUT_MS = 1000;
const CALL_TIMEOUT_MS = 30_000;
const OOM_WINDOW_SECONDS = 5;
export const OUT_OF_MEMORY_MESSAGE = "The container ran out of memory.";
/** Docker's and Podman's warnings for a limit that the kernel or the cgroup setup cannot enforce. */
const DISCARDED_LIMIT_PATTERN = /discard|\blimit.*\bignored/i;

export interface AttachedContainer {
  container: Docker.Container;
  /** The container's stdin and its multiplexed output. */
  stream: Duplex;
}

/** Unlike `docker.createContainer`, it returns the engine's warnings, and does not repeat `body` in the URL. */
function createContainer(
  docker: Docker,
  body: Docker.ContainerCreateOptions,
  abortSignal: AbortSignal,
): Promise<{ Id: string; Warnings?: string[] | null }> {
  const request = {
    path: "/containers/create?",
    method: "POST",
    options: { _query: {}, _body: body },
    abortSignal,
    statusCodes: { 200: true, 201: true },
  };
  return promisify(docker.modem.dial.bind(docker.modem))(request) as ReturnType<typeof createContainer>;
}

function assertLimitsHold(warnings: string[]): void {
  const discarded = warnings.filter((warning) => DISCARDED_LIMIT_PATTERN.test(warning));
  if (discarded.length === 0) return;
  throw new HaltError(
    `The engine does not enforce a sandbox's limits: ${discarded.join(" ")}\n` +
      "Enable the memory, cpu and pids cgroup controllers for it (a rootless engine needs cgroup v2 with delegation), " +
      "or use another engine or --sandbox.",
    "input",
  );
}

function attachContainer(container: Docker.Container, abortSignal: AbortSignal): Promise<Duplex> {
  // `container.attach` also sends its options as the request body, which would be written to the container's stdin.
  const request = {
    path: `/containers/${container.id}/attach?`,
    method: "POST",
    options: { stream: true, stdin: true, stdout: true, stderr: true },
    file: Buffer.alloc(0),
    isStream: true,
    hijack: true,
    abortSignal,
    statusCodes: { 200: true },
  };
  return new Promise((resolve, reject) => {
    container.modem.dial(request, (error: unknown, stream: unknown) =>
      error ? reject(error) : resolve(stream as Duplex),
    );
  });
}

/**
 * Calls `runOperation` with a signal that can abort only while it is pending, because an attached stream must outlive
 * the request timeout.
 */
async function runWithTimeout<T>(timeoutMs: number, runOperation: (signal: AbortSignal) => Promise<T>): Promise<T> {
  using deadline = new Deadline(timeoutMs);
  return await runOperation(deadline.signal);
}

/** Labels a container as owned by this process, so that it is removed after the process exits. */
export function createOwnerLabels(): Record<string, string> {
  return { [OWNER_LABEL]: createOwnerLabel() };
}

/**
 * Starts a container whose stdin closes when this process exits for any reason. Throws `HaltError` if the engine
 * discards one of its limits.
 */
export function startAttachedContainer(
  { docker }: Engine,
  options: Docker.ContainerCreateOptions,
): Promise<AttachedContainer> {
  return runWithTimeout(START_TIMEOUT_MS, async (abortSignal) => {
    const body = {
      ...options,
      Labels: createOwnerLabels(),
      Tty: false,
      OpenStdin: true,
      StdinOnce: true,
      AttachStdin: true,
      AttachStdout: true,
      AttachStderr: true,
      HostConfig: { ...options.HostConfig, LogConfig: { Type: "none", Config: {} } },
    };
    const { Id, Warnings } = await createContainer(docker, body, abortSignal);
    const container = docker.getContainer(Id);
    let stream: Duplex | undefined;
    try {
      assertLimitsHold(Warnings ?? []);
      stream = await attachContainer(container, abortSignal);
      stream.on("error", () => stream?.destroy());
      await container.start({ abortSignal });
      return { container, stream };
    } catch (error) {
      stream?.destroy();
      await removeContainer(container);
      throw error;
    }
  });
}

/** Retries the wait, because the engine never responds to one that races with the end of the removal. Never throws. */
export async function waitForRemoval(container: Pick<Docker.Container, "wait">, signal: AbortSignal): Promise<void> {
  let timedOut = true;
  while (timedOut && !signal.aborted) {
    timedOut = await runWithTimeout(EXIT_TIMEOUT_MS, async (abortSignal) => {
      await container.wait({ condition: "removed", abortSignal }).catch(() => {});
      return abortSignal.aborted;
    });
  }
}

/** Never throws: a later run removes a container that cannot be removed now. */
export function removeContainer(container: Docker.Container): Promise<void> {
  return runWithTimeout(CALL_TIMEOUT_MS, async (abortSignal) => {
    try {
      await container.remove({ force: true, v: true, abortSignal });
    } catch (error) {
      // The engine is already removing the container.
      if (getHttpStatus(error) === 409) await waitForRemoval(container, abortSignal);
    }
  });
}

/** Stops an auto-removed container by closing its stdin, which is cheaper for the engine than a kill. Never throws. */
export async function stopContainer({ container, stream }: AttachedContainer): Promise<void> {
  stream.destroy();
  await runWithTimeout(EXIT_TIMEOUT_MS, (abortSignal) => container.wait({ condition: "removed", abortSignal })).catch(
    () => removeContainer(container),
  );
}

/**
 * Lists the containers of all Proctor processes. Until it restarts, an engine can list a removed container as dead;
 * those are excluded.
 */
export function listOwnedContainers({ docker }: Pick<Engine, "docker">): Promise<{ id: string; owner: OwnerState }[]> {
  return runWithTimeout(CALL_TIMEOUT_MS, async (abortSignal) => {
    const listed = await docker.listContainers({ all: true, filters: { label: [OWNER_LABEL] }, abortSignal });
    const isContainerRemoved = async ({ Id, State }: Docker.ContainerInfo): Promise<boolean> =>
      State === "dead" && (await docker.getContainer(Id).inspect({ abortSignal }).catch(getHttpStatus)) === 404;
    const removedFlags = await Promise.all(listed.map(isContainerRemoved));
    return listed
      .filter((_, index) => !removedFlags[index])
      .map(({ Id, Labels }) => ({ id: Id, owner: getOwnerState(Labels[OWNER_LABEL] ?? "") }));
  });
}

/** Removes containers whose owner process is known to have exited. Never throws: a later run retries. */
export async function removeOrphanedContainers(engine: Engine): Promise<void> {
  const orphans = (await listOwnedContainers(engine).catch(() => [])).filter(({ owner }) => owner === "dead");
  await Promise.all(orphans.map(({ id }) => removeContainer(engine.docker.getContainer(id))));
}

interface EngineEvent {
  Action: string;
  /** In seconds. */
  time: number;
  Actor: { Attributes: { exitCode?: string; containerExitCode?: string } };
}

function classifyTermination(events: EngineEvent[]): SandboxLostError {
  const findLastEvent = (...actions: string[]): EngineEvent | undefined =>
    events.findLast(({ Action }) => actions.includes(Action));
  if (findLastEvent("kill", "stop", "pause"))
    return new SandboxLostError("The container was stopped from outside.", "outside");
  const exitEvent = findLastEvent("die", "died");
  const oom = findLastEvent("oom");
  const exitAttributes = exitEvent?.Actor.Attributes;
  // A container survives the OOM kill of a command, so only a recent `oom` event explains its exit.
  if (exitEvent && oom && exitEvent.time - oom.time <= OOM_WINDOW_SECONDS)
    return new SandboxLostError(OUT_OF_MEMORY_MESSAGE, "inside");
  const exitCode = Number(exitAttributes?.exitCode ?? exitAttributes?.containerExitCode);
  // No process in the container can send SIGKILL to PID 1, which exits with 0 only when its stream is closed.
  if (!exitAttributes || exitCode === 0 || exitCode === 137 || exitCode === 255) {
    return new SandboxLostError("The container was killed, or the engine cut its connection.", "outside");
  }
  return new SandboxLostError(`The container's first process ended with status ${exitCode}.`, "inside");
}

/** Determines the cause from the engine's event log, because an exited container has already been removed. */
export function getTerminationCause(
  { docker }: Engine,
  { container, stream }: AttachedContainer,
): Promise<SandboxLostError> {
  return runWithTimeout(CALL_TIMEOUT_MS, async (abortSignal) => {
    if (!stream.destroyed) {
      const { State } = await container.inspect({ abortSignal });
      return new SandboxLostError(
        "The sandbox stopped answering.",
        State.Running && !State.Paused ? "inside" : "outside",
      );
    }
    await waitForRemoval(container, abortSignal);
    const until = new Date((await docker.info()).SystemTime).getTime() / 1000 + 0.1;
    const log = await docker.getEvents({ since: 1, until, filters: { container: [container.id] }, abortSignal });
    const lines = (await text(log)).split("\n").filter(Boolean);
    return classifyTermination(lines.map((line) => JSON.parse(line)));
  }).catch((error) => new SandboxLostError(`The engine lost the container: ${getErrorMessage(error)}`, "outside"));
}

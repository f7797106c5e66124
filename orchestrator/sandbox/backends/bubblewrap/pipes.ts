import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, closeSync, constants, existsSync, mkdirSync, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { addAbortSignal } from "node:stream";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { createTemporaryPath, removeStaleTemporaryFiles } from "../../../platform/temporary-files.ts";
import { KILLED_EXIT_CODE, type ProcessStreams, type SpawnRequest } from "../../backend.ts";

/** Unlike TMPDIR, both are accessible to the user `nobody`, as whom root's sandboxes run. */
const PARENT_DIRECTORY = existsSync("/dev/shm") ? "/dev/shm" : "/tmp";
const MOUNT_PATH = "/run/proctor-pipes";
const PIPE_NAMES = ["stdin", "stdout", "stderr", "status"];

/** Deletes the pipe directories whose owner process has exited. */
export function removeStalePipeDirectories(): void {
  removeStaleTemporaryFiles(PARENT_DIRECTORY);
}

/** A host directory, mounted read-only in one sandbox, for the named pipes of its spawned processes. */
export class PipeDirectory {
  readonly #path = createTemporaryPath(join(PARENT_DIRECTORY, "proctor-pipes"));
  readonly mountArguments = ["--ro-bind", this.#path, MOUNT_PATH];

  constructor() {
    mkdirSync(this.#path);
    // Other users cannot list the directory, and so cannot learn the random names of its pipes.
    chmodSync(this.#path, 0o711);
  }

  async spawnProcess({ launchOnPipes }: SpawnRequest, signal: AbortSignal): Promise<ProcessStreams> {
    const id = randomUUID();
    const getPipePath = (name: string): string => join(this.#path, `${id}.${name}`);
    const openPipe = (name: string): Socket => {
      const writable = name === "stdin";
      const fd = openSync(
        getPipePath(name),
        (writable ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK,
      );
      return addAbortSignal(signal, new Socket({ fd, writable, readable: !writable })).on("error", () => {});
    };
    using cleanup = new DisposableStack();
    const paths = PIPE_NAMES.map(getPipePath);
    for (const path of paths) cleanup.defer(() => rmSync(path, { force: true }));
    await promisify(execFile)("mkfifo", ["-m", "666", ...paths], { signal });
    // These descriptors prevent a blocked open or an early end-of-file until the sandbox has opened its ends.
    for (const path of paths) cleanup.adopt(openSync(path, constants.O_RDWR), closeSync);
    const streams = { stdin: openPipe("stdin"), stdout: openPipe("stdout"), stderr: openPipe("stderr") };
    const status = openPipe("status");
    launchOnPipes(`${MOUNT_PATH}/${id}`);
    await once(status, "readable", { signal });
    const exited = text(status).then((line) => {
      streams.stdin.destroy();
      return /^\s*\d+\n$/.test(line) ? Number(line) : KILLED_EXIT_CODE;
    });
    return { ...streams, exited };
  }

  removeDirectory(): void {
    rmSync(this.#path, { recursive: true, force: true });
  }
}

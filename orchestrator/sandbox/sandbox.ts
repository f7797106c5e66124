import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { posix } from "node:path";
import { ProctorError } from "../platform/errors.ts";
import { readPackageFile } from "../platform/package.ts";
import {
  type Backend,
  PRIVATE_DIRECTORY,
  type SandboxProcess,
  type SandboxSpec,
  type TerminalStreams,
} from "./backend.ts";
import type { HealthProbe, SidecarControl } from "./composition.ts";
import { ContainerClient } from "./container-client.ts";
import { buildUnpackCommand, type RepositoryArchive } from "./files/repository.ts";
import { CappedOutput, MAX_OUTPUT_BYTES } from "./shell/output.ts";
import { quote } from "./shell/quote.ts";
import { BOOT_COMMAND, Supervisor, type SupervisorRequest } from "./shell/supervisor.ts";
import { type SpawnedProcess, type SpawnOptions, spawnProcess } from "./spawned-process.ts";
import { spawnTerminal } from "./terminal-process.ts";
import { type OperationResult, observeOperation, type SandboxObserver, type UsageProbe } from "./usage/usage-probe.ts";

export type JobActivity = "none" | "idle_servers" | "running";

const KERNEL_SCRIPT = readPackageFile("sandbox-images/runtime/kernel.py");
const DEFAULT_TIMEOUT_MS = 120_000;
const TRANSFER_TIMEOUT_MS = 600_000;
export const MAX_FILE_BYTES = 32 * 2 ** 20;

export interface CommandOptions {
  timeoutMs?: number;
  /** Receives all output as it arrives, without truncation. */
  onOutput?(chunk: Buffer): void;
}

export interface CommandResult {
  /** Merged stdout and stderr. Above `MAX_OUTPUT_BYTES` only the head and tail are retained. */
  output: string;
  droppedBytes: number;
  /** Unspecified if `timedOut` is true. */
  exitCode: number;
  /** The command's processes were killed at the time limit. */
  timedOut: boolean;
  /** The interpreter exited during the command. The next command starts a new one. */
  restarted: boolean;
}

export interface SidecarHandle extends SidecarControl {
  client: ContainerClient;
  imageHealthProbe: HealthProbe;
}

/** A file could not be read or written because of a condition inside the sandbox. */
export class FileError extends ProctorError {
  constructor(message: string, options?: ErrorOptions) {
    super("sandbox_file", message, options);
  }
}

/**
 * An isolated machine with a persistent shell and a persistent Python interpreter. A command that fails or times out
 * returns a normal result. Every method throws `SandboxLostError` after the sandbox terminates, and `signal.reason`
 * after an abort.
 */
export class Sandbox implements AsyncDisposable {
  readonly spec: SandboxSpec;
  /** Set by the attempt that uses the sandbox. */
  observer?: SandboxObserver;
  readonly #process: SandboxProcess;
  readonly #supervisor: Supervisor;
  readonly #signal: AbortSignal;
  readonly #abortRequests = (): void => this.#supervisor.abortRequests();
  #destroyed?: Promise<void>;

  static async start(backend: Backend, spec: SandboxSpec, signal: AbortSignal): Promise<Sandbox> {
    signal.throwIfAborted();
    return new Sandbox(await backend.startSandbox(spec, BOOT_COMMAND), spec, signal);
  }

  private constructor(process: SandboxProcess, spec: SandboxSpec, signal: AbortSignal) {
    this.spec = spec;
    this.#process = process;
    this.#supervisor = new Supervisor(process);
    // Use a derived signal: Node warns of a leak when one signal has more than ten listeners.
    this.#signal = AbortSignal.any([signal]);
    this.#signal.addEventListener("abort", this.#abortRequests);
  }

  /**
   * Runs `command` in the persistent shell, which retains its working directory, variables and functions. stdin is
   * empty.
   */
  run(command: string, options?: CommandOptions): Promise<CommandResult> {
    return this.#runRequest({ kind: "run_shell", code: command }, options);
  }

  /** Runs a cell in the Python interpreter, which starts with the shell's environment and follows its `cd`. */
  runPython(code: string, options?: CommandOptions): Promise<CommandResult> {
    this.uploadScript("kernel.py", KERNEL_SCRIPT);
    return this.#runRequest({ kind: "run_python", code }, options);
  }

  /** Runs `command` in a new shell that shares no state with the persistent shell. */
  runClean(command: string, options?: CommandOptions): Promise<CommandResult> {
    return this.#runRequest({ kind: "run_clean", code: command }, options);
  }

  /** Runs a script in a fork of the supervisor, which a command that has replaced the sandbox's bash cannot affect. */
  runForked(script: string, options?: CommandOptions): Promise<CommandResult> {
    return this.#runRequest({ kind: "run_forked", code: script }, options);
  }

  /**
   * Kills the persistent shell and discards its state. Its background jobs go on. Returns whether any process besides
   * the supervisor's own is left.
   */
  async closeShell(): Promise<boolean> {
    return (await this.#runRequest({ kind: "close_shell", code: "" })).exitCode === 1;
  }

  /**
   * Starts a process that runs concurrently with commands and other spawned processes, with the shell's privileges but
   * none of its state. A string `command` is run by bash. A command's timeout does not affect the process.
   */
  async spawnProcess(command: string | string[], options: SpawnOptions = {}): Promise<SpawnedProcess> {
    const spawned = await spawnProcess(
      { process: this.#process, supervisor: this.#supervisor, signal: this.#signal },
      command,
      options,
    );
    observeOperation(this.observer, async () => ({ exitCode: await spawned.exited })).catch(() => {});
    return spawned;
  }

  /** Like `spawnProcess`, on a pseudoterminal. If none can be allocated, the output says why, and ends. */
  async spawnTerminal(argv: string[]): Promise<TerminalStreams> {
    const signal = AbortSignal.any([this.#signal, this.#supervisor.endSignal]);
    return spawnTerminal(this.#process, (script) => this.spawnProcess(script), argv, signal).catch(async (error) => {
      await this.assertAlive();
      throw error;
    });
  }

  /** Makes `hasRunningJobs` ignore the process group of a spawned process, which only waits for requests. */
  excludeFromJobs(pid: number): void {
    this.#supervisor.excludeFromJobs(pid);
  }

  /**
   * Reports that a program in the sandbox ended the last long command at a limit of `timeoutMs`. The run then checks
   * whether the host slowed that command, as it does for a command's own timeout.
   */
  reportTimeout(timeoutMs: number): void {
    this.observer?.reportTimeout(timeoutMs);
  }

  /**
   * Reports the exit code and output of a program that a command ran without returning them. The run then checks
   * whether a signal killed it, as it does for a command's own result.
   */
  reportResult(result: OperationResult): void {
    this.observer?.reportResult(result);
  }

  get usageProbe(): UsageProbe | undefined {
    return this.#process.usageProbe;
  }

  /** Writes a Proctor script to `PRIVATE_DIRECTORY`, outside the workspace, and returns its path. */
  uploadScript(name: string, script: string): string {
    this.#supervisor.storeFile(name, script);
    return `${PRIVATE_DIRECTORY}/${name}`;
  }

  /** Kills all processes except services, before the next command runs. Files are preserved. */
  killAllProcesses(): void {
    this.#supervisor.killAllProcesses();
  }

  /** Whether a process other than the interpreters and the services is running. */
  async hasRunningJobs(): Promise<boolean> {
    return (await this.getJobActivity()) !== "none";
  }

  /** `idle_servers` means that every job listens on a TCP port, and has used next to no CPU since the previous call. */
  async getJobActivity(): Promise<JobActivity> {
    const { exitCode } = await this.#runRequest({ kind: "find_jobs", code: "" });
    return exitCode === 1 ? "running" : exitCode === 2 ? "idle_servers" : "none";
  }

  /** Marks the running processes and their descendants as services, which `killAgentProcesses` does not kill. */
  recordServiceProcesses(): void {
    this.#supervisor.recordServiceProcesses();
  }

  /** Kills every process except services. `killedServer` is true if a killed process was listening on a TCP port. */
  async killAgentProcesses(): Promise<{ killedServer: boolean }> {
    const { exitCode } = await this.#runRequest({ kind: "kill_agent_processes", code: "" });
    return { killedServer: exitCode === 1 };
  }

  /**
   * Throws if the sandbox has terminated. An engine can keep accepting commands for a killed sandbox and report them as
   * ordinary failures.
   */
  async assertAlive(): Promise<void> {
    await this.#runRequest({ kind: "answer_ping", code: "" });
  }

  /** Only on a backend that runs images. */
  get containerClient(): ContainerClient {
    if (!this.#process.access) throw new Error("This backend does not implement file access from outside the sandbox.");
    return new ContainerClient(this.#process.access, this.spec.image.user, this.#signal, this.observer);
  }

  /** Throws unless `name` is a sidecar in `spec.composition`. */
  getSidecar(name: string): SidecarHandle {
    const sidecar = this.#process.sidecars?.get(name);
    if (!sidecar) throw new Error(`The sandbox has no sidecar named ${name}.`);
    return { ...sidecar, client: new ContainerClient(sidecar.access, sidecar.user, this.#signal) };
  }

  /** Replaces `spec.allowedHosts` for the sandbox and its sidecars. Does nothing if that is absent. */
  setAllowedHosts(entries: string[]): void {
    if (this.spec.allowedHosts) this.#process.setAllowedHosts?.(entries);
  }

  /** Throws `FileError` unless the path is a regular file of at most `MAX_FILE_BYTES`. */
  async readFile(path: string): Promise<Buffer> {
    const file = quote(path);
    const chunks: Buffer[] = [];
    const { exitCode, timedOut } = await this.runForked(
      `[[ -e ${file} ]] || exit 2; [[ -f ${file} ]] || exit 3; exec head -c ${MAX_FILE_BYTES + 1} <${file}`,
      { onOutput: (chunk) => chunks.push(chunk) },
    );
    const content = Buffer.concat(chunks);
    if (exitCode === 2) throw new FileError(`${path} does not exist.`);
    if (exitCode === 3) throw new FileError(`${path} is not a regular file.`);
    if (exitCode !== 0 || timedOut) throw new FileError(`${path} cannot be read.`);
    if (content.length > MAX_FILE_BYTES) throw new FileError(`${path} is larger than ${MAX_FILE_BYTES / 2 ** 20} MiB.`);
    return content;
  }

  /** Creates the file and its parent directories, or overwrites it and preserves its mode. Throws `FileError`. */
  async writeFile(path: string, content: string | Buffer): Promise<void> {
    const file = quote(path);
    const directory = quote(posix.dirname(path));
    const data = Buffer.from(content);
    await this.#runTransfer(
      `if [[ -e ${file} && ! -f ${file} ]]; then echo "it is not a regular file"; exit 1; fi
       [[ -d ${directory} ]] || mkdir -p -- ${directory} && exec cat >${file}`,
      { bytes: data.length, chunks: [data] },
      `${path} cannot be written`,
    );
  }

  /** Extracts `repository` to `repository.target`. Throws `FileError`. */
  async uploadRepository(repository: RepositoryArchive): Promise<void> {
    const { size } = await stat(repository.file);
    await this.#runTransfer(
      buildUnpackCommand(repository),
      { bytes: size, chunks: createReadStream(repository.file, { highWaterMark: 2 ** 20 }) },
      `The repository cannot be unpacked in ${repository.target}`,
    );
  }

  /** Destroys the sandbox. Idempotent; never throws. */
  close(): Promise<void> {
    this.#signal.removeEventListener("abort", this.#abortRequests);
    this.#supervisor.closeSession();
    const destroySandbox = (): Promise<void> => this.#process.destroySandbox();
    this.#destroyed ??= this.observer?.finishObservation().then(destroySandbox) ?? destroySandbox();
    return this.#destroyed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #runTransfer(code: string, input: SupervisorRequest["input"], failure: string): Promise<void> {
    const { exitCode, output } = await this.#runRequest(
      { kind: "run_with_stdin", code, input },
      { timeoutMs: TRANSFER_TIMEOUT_MS },
    );
    if (exitCode !== 0) throw new FileError(`${failure}: ${output.trim()}`);
  }

  async #runRequest(
    request: Pick<SupervisorRequest, "kind" | "code" | "input">,
    options?: CommandOptions,
  ): Promise<CommandResult> {
    this.#signal.throwIfAborted();
    if (request.code.includes("\0")) {
      const output = "A command cannot hold a NUL character.\n";
      return { output, droppedBytes: 0, exitCode: 2, timedOut: false, restarted: false };
    }
    const output = new CappedOutput(MAX_OUTPUT_BYTES);
    const onOutput = (chunk: Buffer): void => {
      output.pushChunk(chunk);
      options?.onOutput?.(chunk);
    };
    try {
      const timeoutMs = options?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
      const isAgentCommand = request.kind === "run_shell" || request.kind === "run_python";
      const sendRequest = async (): Promise<CommandResult> => {
        const { exitCode, timedOut, died } = await this.#supervisor.sendRequest({ ...request, timeoutMs, onOutput });
        return { output: output.getText(), droppedBytes: output.droppedBytes, exitCode, timedOut, restarted: died };
      };
      return await observeOperation(this.observer, sendRequest, isAgentCommand ? request.code : undefined);
    } finally {
      this.#signal.throwIfAborted();
    }
  }
}

import { randomUUID } from "node:crypto";
import { SandboxLostError } from "../../platform/errors.ts";
import { readPackageFile } from "../../platform/package.ts";
import { PRIVATE_DIRECTORY, type SandboxProcess } from "../backend.ts";
import { type CommandExit, CommandFrameParser } from "./framing.ts";
import { CappedOutput } from "./output.ts";

/** Reads the supervisor script from stdin, which keeps it out of the process list. */
const BOOT_SCRIPT = 'read -r n && read -r -N "$n" s && eval "$s"';
// Without --norc, bash treats a socket on stdin as a remote shell session and reads ~/.bashrc.
export const BOOT_COMMAND = ["bash", "--norc", "-c", BOOT_SCRIPT, "proctor", PRIVATE_DIRECTORY];

const SUPERVISOR_SCRIPT = readPackageFile("sandbox-images/runtime/supervisor.sh");
const WORKER_SCRIPT = readPackageFile("sandbox-images/runtime/worker.sh");

/**
 * After a command timeout: the grace period before the interpreter is killed, and the time until the supervisor is
 * considered unresponsive.
 */
const INTERRUPT_GRACE_MS = 1000;
const UNRESPONSIVE_TIMEOUT_MS = 15_000;

export interface SupervisorRequest {
  /** The supervisor.sh function that handles the request. */
  kind:
    | "run_shell"
    | "run_python"
    | "run_clean"
    | "run_forked"
    | "run_with_stdin"
    | "close_shell"
    | "find_jobs"
    | "kill_agent_processes"
    | "answer_ping";
  code: string;
  /** For `run_with_stdin`: exactly `bytes` bytes for the command's input. */
  input?: { bytes: number; chunks: Iterable<Buffer> | AsyncIterable<Buffer> };
  timeoutMs: number;
  onOutput(chunk: Buffer): void;
}

export type SupervisorResult = CommandExit & { timedOut: boolean };

/** The host-side client of supervisor.sh. It runs one request at a time. */
export class Supervisor {
  readonly #process: SandboxProcess;
  readonly #diagnostics = new CappedOutput(1000);
  #activeRequest?: { frame: CommandFrameParser; resolveExit(commandExit: CommandExit | undefined): void };
  readonly #id = randomUUID().slice(-12);
  readonly #endController = new AbortController();
  /** Aborted once the sandbox has ended or been closed. */
  readonly endSignal: AbortSignal = this.#endController.signal;
  /** Present while a request's input is being written: the messages to send afterwards. */
  #deferredMessages?: string[];
  #requestCount = 0;
  #booted = false;
  #ended = false;
  #isolating = false;
  #terminationCause?: Promise<SandboxLostError>;

  constructor(process: SandboxProcess) {
    this.#process = process;
    process.stdout.on("data", (chunk: Buffer) => this.#handleOutput(chunk));
    process.stderr.on("data", (chunk: Buffer) => this.#diagnostics.pushChunk(chunk));
    process.stdout.on("close", () => this.abortRequests());
    // A write fails only if the sandbox has terminated, which the `close` event of stdout reports.
    process.stdin.on("error", () => {});
    process.stdin.write(
      `${SUPERVISOR_SCRIPT.length}\n${SUPERVISOR_SCRIPT}read_bytes worker_script ${Buffer.byteLength(WORKER_SCRIPT)}\n${WORKER_SCRIPT}`,
    );
  }

  /** Writes a text file to the sandbox's `PRIVATE_DIRECTORY`. */
  storeFile(name: string, text: string): void {
    this.#process.stdin.write(`store_file ${name} ${Buffer.byteLength(text)}\n${text}`);
  }

  killAllProcesses(): void {
    this.#sendControlMessage("kill_all_processes");
  }

  recordServiceProcesses(): void {
    this.#sendControlMessage("record_services");
  }

  /** Starts a bash that runs `script` on the named pipes at `pathPrefix`. Allowed during a request. */
  spawnProcess(pathPrefix: string, script: string): void {
    this.#sendBetweenInputs(`spawn_process ${pathPrefix} ${Buffer.byteLength(script)}\n${script}`);
  }

  /** Allowed during a request. */
  signalProcessGroup(pid: number, signalName: string): void {
    this.#sendBetweenInputs(`signal_process_group ${signalName} ${pid}\n`);
  }

  /** Allowed during a request. */
  excludeFromJobs(pid: number): void {
    this.#sendBetweenInputs(`exclude_from_jobs ${pid}\n`);
  }

  /** The error that explains why the sandbox ended. */
  getLossError(): Promise<SandboxLostError> {
    this.#terminationCause ??= this.#getTerminationCause();
    return this.#terminationCause;
  }

  /** Like `abandon`, but later errors name the closing as the cause, without a query to the backend. */
  closeSession(): void {
    if (!this.#ended)
      this.#terminationCause ??= Promise.resolve(new SandboxLostError("The sandbox was closed.", "outside"));
    this.abortRequests();
  }

  /** Fails the current request and all later ones. */
  abortRequests(): void {
    this.#ended = true;
    this.#activeRequest?.resolveExit(undefined);
    this.#endController.abort();
  }

  /** Throws `SandboxLostError` if the sandbox terminates or becomes unresponsive. */
  async sendRequest(sendRequest: SupervisorRequest): Promise<SupervisorResult> {
    if (this.#activeRequest) throw new Error("A sandbox runs one command at a time.");
    const outcome = this.#ended ? undefined : await this.#executeRequest(sendRequest);
    if (outcome) return outcome;
    throw await this.getLossError();
  }

  async #executeRequest({
    kind,
    code,
    input,
    timeoutMs,
    onOutput,
  }: SupervisorRequest): Promise<SupervisorResult | undefined> {
    const nonce = `${this.#id}.${++this.#requestCount}`;
    const commandExit = new Promise<CommandExit | undefined>((resolveExit) => {
      this.#activeRequest = { frame: new CommandFrameParser(nonce, onOutput), resolveExit };
    });
    this.#isolating = false;
    this.#process.stdin.write(`${kind} ${nonce} ${Buffer.byteLength(code)} ${input?.bytes ?? ""}\n${code}`);
    // No control message may be sent while input is streaming, because it would be read as input.
    if (input) this.#deferredMessages = [];
    const monitor = input ? this.#streamInput(input.chunks, timeoutMs) : this.#monitorCommand(timeoutMs);
    const result = await commandExit;
    this.#activeRequest = undefined;
    const timedOut = monitor.stopMonitor();
    for (const message of this.#deferredMessages ?? []) this.#process.stdin.write(message);
    this.#deferredMessages = undefined;
    // A fork loop can leave a child process that the first kill pass missed.
    if (timedOut) this.#sendControlMessage("kill_command_processes");
    return result && { ...result, timedOut };
  }

  #streamInput(chunks: Iterable<Buffer> | AsyncIterable<Buffer>, timeoutMs: number): { stopMonitor(): boolean } {
    const timer = setTimeout(() => this.abortRequests(), timeoutMs);
    const writeChunks = async (): Promise<void> => {
      for await (const chunk of chunks) {
        if (this.#ended) return;
        await new Promise((resolve) => this.#process.stdin.write(chunk, resolve));
      }
    };
    writeChunks().catch((error: Error) => {
      this.#terminationCause = Promise.resolve(
        new SandboxLostError(`Could not send a file: ${error.message}`, "outside"),
      );
      this.abortRequests();
    });
    return {
      stopMonitor: () => {
        clearTimeout(timer);
        return false;
      },
    };
  }

  /**
   * Polls the interpreter with increasing delays, and escalates from interrupt to kill after `timeoutMs`. `stopMonitor`
   * returns whether the command timed out.
   */
  #monitorCommand(timeoutMs: number): { stopMonitor(): boolean } {
    const startedAt = performance.now();
    let interruptedAt: number | undefined;
    const pollInterpreter = (): void => {
      const now = performance.now();
      if (interruptedAt === undefined) {
        if (now - startedAt >= timeoutMs) {
          interruptedAt = now;
          this.#sendControlMessage("interrupt_command");
        }
      } else if (now - interruptedAt > UNRESPONSIVE_TIMEOUT_MS) {
        this.abortRequests();
      } else if (now - interruptedAt > INTERRUPT_GRACE_MS) {
        this.#sendControlMessage("kill_interpreter");
      }
      this.#sendControlMessage("check_interpreter");
      const delayMs = Math.min(500, Math.max(10, (now - (interruptedAt ?? startedAt)) / 4));
      timer = setTimeout(
        pollInterpreter,
        interruptedAt === undefined ? Math.min(delayMs, startedAt + timeoutMs - now) : delayMs,
      );
    };
    let timer = setTimeout(pollInterpreter, 10);
    return {
      stopMonitor: () => {
        clearTimeout(timer);
        return interruptedAt !== undefined;
      },
    };
  }

  #handleOutput(chunk: Buffer): void {
    this.#booted = true;
    if (this.#activeRequest) {
      const commandExit = this.#activeRequest.frame.pushChunk(chunk);
      if (!commandExit) return;
      this.#activeRequest.resolveExit(commandExit);
      this.#activeRequest = undefined;
    } else if (!this.#isolating) {
      // A background job is writing between commands.
      this.#isolating = true;
      this.#sendControlMessage("isolate_output");
    }
  }

  #sendBetweenInputs(message: string): void {
    if (this.#deferredMessages) this.#deferredMessages.push(message);
    else this.#process.stdin.write(message);
  }

  #sendControlMessage(request: string): void {
    this.#process.stdin.write(`${request}\n`);
  }

  async #getTerminationCause(): Promise<SandboxLostError> {
    const terminationCause = await this.#process.getTerminationCause();
    const stderrText = this.#diagnostics.getText().trim();
    const message = stderrText ? `${terminationCause.message} Standard error: ${stderrText}` : terminationCause.message;
    // A failure before the first command started cannot have been caused by a command.
    return new SandboxLostError(message, this.#booted ? terminationCause.origin : "outside");
  }
}

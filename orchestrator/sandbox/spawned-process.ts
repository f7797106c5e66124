import { PassThrough, type Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../platform/errors.ts";
import { KILLED_EXIT_CODE, type ProcessStreams, type SandboxProcess } from "./backend.ts";
import { CappedOutput } from "./shell/output.ts";
import { quote } from "./shell/quote.ts";
import type { Supervisor } from "./shell/supervisor.ts";

/** Evaluates a NUL-terminated script from stdin, which keeps its variables out of the process list and engine logs. */
const BOOT_SCRIPT = 'IFS= read -r -d "" script && eval "$script"';
const START_TIMEOUT_MS = 60_000;
/** A sandbox that ends kills its processes, and their exit can be reported before its own stream closes. */
const LOSS_DETECTION_MS = 250;
const MAX_STARTUP_OUTPUT_BYTES = 1000;

export interface SpawnOptions {
  /** Added to the variables that the sandbox started with. */
  env?: Record<string, string>;
  /** Defaults to the directory that the sandbox started in. */
  cwd?: string;
}

/** A process that runs concurrently with the sandbox's shell. */
export interface SpawnedProcess {
  /** The process ID inside the sandbox, which is also its process group ID. */
  readonly pid: number;
  /** Input written after the process has exited is discarded. */
  readonly stdin: Writable;
  /** Read or destroy both `stdout` and `stderr`: a full buffer on either one can block both, and delay `exited`. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  /**
   * The exit code: 128 + N after signal N, 127 if the program does not exist, 126 if it cannot be executed or `cwd`
   * cannot be entered. Rejects with `SandboxLostError`, or the abort reason, if the sandbox ends first.
   */
  readonly exited: Promise<number>;
  /** Sends `signal` (default SIGKILL) to the process group. Does nothing once `exited` has settled. */
  kill(signal?: NodeJS.Signals): void;
}

/** The script prints a start marker with its process ID on stdout and stderr, then executes `command`. */
function buildStartScript(command: string | string[], { env = {}, cwd }: SpawnOptions): string {
  const argv = typeof command === "string" ? ["bash", "--norc", "-c", command] : command;
  if (argv.length === 0) throw new InputError("spawnProcess: argv is empty.");
  const invalidName = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (invalidName !== undefined) {
    throw new InputError(`spawnProcess: env key ${JSON.stringify(invalidName)} is not a valid variable name.`);
  }
  const script = [
    "printf '\\036%s\\n' $$; printf '\\036%s\\n' $$ >&2",
    ...(cwd === undefined ? [] : [`CDPATH= cd -- ${quote(cwd)} || exit 126`]),
    ...Object.entries(env).map(([name, value]) => `export ${name}=${quote(value)}`),
    `exec -- ${argv.map(quote).join(" ")}`,
  ].join("\n");
  if (script.includes("\0")) throw new InputError("spawnProcess: command, env or cwd contains a NUL character.");
  return `${script}\0`;
}

/** Drops bash's start-up warnings and the start marker from `source`, and forwards the remainder to `output`. */
function forwardOutput(
  source: Readable,
  output: PassThrough,
  startupOutput: CappedOutput,
): Promise<number | undefined> {
  const { promise, resolve } = Promise.withResolvers<number | undefined>();
  let pendingText = "";
  const findMarker = (chunk: Buffer): void => {
    startupOutput.pushChunk(chunk);
    const text = pendingText + chunk.toString("latin1");
    // biome-ignore lint/suspicious/noControlCharactersInRegex: the marker starts with the ASCII record separator.
    const marker = /\x1e(\d+)\n/.exec(text);
    pendingText = text.slice(-16);
    if (!marker) return;
    source.off("data", findMarker);
    output.write(Buffer.from(text.slice(marker.index + marker[0].length), "latin1"));
    source.pipe(output, { end: false });
    resolve(Number(marker[1]));
  };
  source.on("data", findMarker).resume();
  source.once("close", () => {
    output.end();
    resolve(undefined);
  });
  // Output that the caller no longer reads is discarded, so that it cannot block the other stream.
  output.once("close", () => source.unpipe(output).resume());
  return promise;
}

function forwardInput(streams: ProcessStreams, script: string): Writable {
  const stdin = new PassThrough();
  const discardInput = (): void => void stdin.unpipe(streams.stdin).resume();
  streams.stdin.on("error", discardInput).on("close", discardInput).write(script);
  stdin.pipe(streams.stdin);
  stdin.once("close", () => streams.stdin.end());
  return stdin;
}

/** Implements `Sandbox.spawnProcess`. Throws the reason of `signal` once that is aborted. */
export async function spawnProcess(
  { process, supervisor, signal }: { process: SandboxProcess; supervisor: Supervisor; signal: AbortSignal },
  command: string | string[],
  options: SpawnOptions,
): Promise<SpawnedProcess> {
  const script = buildStartScript(command, options);
  if (!process.spawnProcess) throw new Error("This backend does not implement spawnProcess.");
  const controller = new AbortController();
  const failure = Promise.withResolvers<never>();
  failure.promise.catch(() => {});
  controller.signal.addEventListener("abort", () => failure.reject(controller.signal.reason));
  const abortProcess = (): void => controller.abort(new Error("The sandbox ended."));
  const throwCause = async (error: unknown): Promise<never> => {
    controller.abort(error);
    await sleep(supervisor.endSignal.aborted ? 0 : LOSS_DETECTION_MS);
    signal.throwIfAborted();
    throw supervisor.endSignal.aborted ? await supervisor.getLossError() : error;
  };
  if (supervisor.endSignal.aborted || signal.aborted) return throwCause(undefined);
  const endSignal = AbortSignal.any([supervisor.endSignal]);
  endSignal.addEventListener("abort", abortProcess);
  const startTimer = setTimeout(
    () => controller.abort(new Error(`spawnProcess: the process did not start within ${START_TIMEOUT_MS} ms.`)),
    START_TIMEOUT_MS,
  );
  try {
    const connection = process.spawnProcess(
      {
        argv: ["bash", "--norc", "-c", BOOT_SCRIPT],
        launchOnPipes: (pathPrefix) => supervisor.spawnProcess(pathPrefix, BOOT_SCRIPT),
      },
      controller.signal,
    );
    const streams = await Promise.race([connection, failure.promise]);
    let killRequested = false;
    let settled = false;
    const exited = Promise.race([streams.exited, failure.promise])
      .then(async (exitCode) => {
        if (exitCode === KILLED_EXIT_CODE && !killRequested) await sleep(LOSS_DETECTION_MS);
        controller.signal.throwIfAborted();
        return exitCode;
      })
      .catch(throwCause)
      .finally(() => {
        settled = true;
      });
    exited.catch(() => {});
    const stdin = forwardInput(streams, script);
    const stdout = new PassThrough();
    const stderr = new PassThrough();
    const startupOutput = new CappedOutput(MAX_STARTUP_OUTPUT_BYTES);
    // Output can outlast `exited`, so the streams stay tied to the sandbox until both have closed.
    const closed = [streams.stdout, streams.stderr].map((stream) => new Promise((done) => stream.once("close", done)));
    void Promise.allSettled([exited, ...closed]).then(() => endSignal.removeEventListener("abort", abortProcess));
    const markers = Promise.all([
      forwardOutput(streams.stdout, stdout, startupOutput),
      forwardOutput(streams.stderr, stderr, startupOutput),
    ]);
    const [pid] = await Promise.race([markers, failure.promise]);
    if (!pid) throw new Error(`spawnProcess: bash did not start. Output: ${startupOutput.getText().trim()}`);
    const kill = (signalName: NodeJS.Signals = "SIGKILL"): void => {
      if (!/^SIG[A-Z\d]+$/.test(signalName)) throw new InputError(`kill: ${signalName} is not a signal name.`);
      killRequested ||= signalName === "SIGKILL";
      if (!settled) supervisor.signalProcessGroup(pid, signalName);
    };
    return { pid, stdin, stdout, stderr, exited, kill };
  } catch (error) {
    endSignal.removeEventListener("abort", abortProcess);
    return await throwCause(error);
  } finally {
    clearTimeout(startTimer);
  }
}

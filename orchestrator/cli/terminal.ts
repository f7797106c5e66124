import type { Writable } from "node:stream";
import { isatty } from "node:tty";
import type { ContextOptions } from "../api/context.ts";
import { createHost } from "../api/default-host.ts";
import { escapeJsonControls } from "../input/json-escape.ts";
import { getErrorCode } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import { replaceControlCharacters } from "../report/format/table.ts";
import { EXIT_STATUS } from "./exit-status.ts";
import { openStdout } from "./stdout.ts";

/** make and npm forward the SIGINT that the terminal has already delivered. A repeat within this time is ignored. */
const DUPLICATE_SIGNAL_WINDOW_MS = 500;

/** This process's streams and signals. Results go to standard output, and everything else to standard error. */
export class Terminal {
  readonly host: Host;
  /** The options that connect an API function to this terminal. */
  readonly context: ContextOptions;
  /** Results are written here, never to `process.stdout`, so that a failed write sets the exit status. */
  readonly stdout: Writable = openStdout();
  /** Read at start-up: after a hangup the descriptors no longer report a terminal. */
  readonly #hasTerminalOutput = isatty(1) || isatty(2);
  readonly #abortController = new AbortController();
  #status = "";

  constructor() {
    this.host = createHost({
      notify: (message) => this.#writeStderr(`${replaceControlCharacters(message)}\n`, this.#status),
      signal: this.#abortController.signal,
    });
    const isInteractive = process.stderr.isTTY && this.host.env.TERM !== "dumb";
    this.context = { host: this.host, onStatus: isInteractive ? (status) => this.#setStatus(status) : undefined };
    // Lost diagnostics must not end a run.
    process.stderr.on("error", () => {});
    this.stdout.on("error", (error) => this.#reportStdoutError(error));
    // Node resets the SIGHUP disposition that nohup sets, so nohup is recognized by its redirection of the output.
    if (!this.#hasTerminalOutput) process.on("SIGHUP", () => {});
  }

  /** Makes SIGINT and SIGTERM abort the host's signal. A second one exits at once, which also ends the sandboxes. */
  handleInterrupts(): void {
    let firstSignalTime = 0;
    const abortHost = (): void => this.#abortController.abort(new Error("Interrupted."));
    const handleSignal = (): void => {
      firstSignalTime ||= performance.now();
      if (performance.now() - firstSignalTime > DUPLICATE_SIGNAL_WINDOW_MS) process.exit(EXIT_STATUS.interrupted);
      abortHost();
    };
    process.on("SIGINT", handleSignal).on("SIGTERM", handleSignal);
    // Both the shell and the kernel send SIGHUP, so a second one does not force an exit.
    if (this.#hasTerminalOutput) process.on("SIGHUP", abortHost);
  }

  printText(text: string): void {
    this.stdout.write(`${text}\n`);
  }

  printJson(value: unknown): void {
    this.printText(escapeJsonControls(JSON.stringify(value, null, 2)));
  }

  /** EPIPE means that the reader needs no more output. Any other error has lost results. */
  #reportStdoutError(error: Error): void {
    if (getErrorCode(error) === "EPIPE") return;
    this.host.notify(`error: Cannot write to standard output, so it is incomplete: ${error.message}`);
    process.once("exit", () => {
      process.exitCode ||= EXIT_STATUS.incomplete;
    });
  }

  /** Keeps `status` on one line below the messages. An empty string removes the line. */
  #setStatus(status: string): void {
    this.#writeStderr("", status.slice(0, (process.stderr.columns || 80) - 1));
  }

  #writeStderr(text: string, status: string): void {
    process.stderr.write(`${this.#status ? "\r\x1b[K" : ""}${text}${status}`);
    this.#status = status;
  }
}

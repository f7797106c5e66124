import { setTimeout as sleep } from "node:timers/promises";
import { PRIVATE_DIRECTORY, type TerminalStreams } from "../../sandbox/backend.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { MAX_OUTPUT_BYTES, truncateText } from "../../sandbox/shell/output.ts";
import type { ActionByKind, Observation } from "../../trajectory/events.ts";
import { encodeKeys } from "./keys.ts";
import { SCREEN_SIZE, Screen } from "./screen.ts";

const START_TIMEOUT_MS = 60_000;
/** A ~/.bashrc can remove the prompt's marker, so a shell that is quiet for this long has started. */
const START_QUIET_MS = 3000;
const DEFAULT_WAIT_MS = 10_000;
const QUIET_MS = 1000;
const PROMPT_QUIET_MS = 100;
const ESCAPE_PAUSE_MS = 100;
const POLL_INTERVAL_MS = 20;
/** Limits the CPU time that a program such as `yes` costs the host. The program blocks, as on a slow line. */
const MAX_BYTES_PER_MS = 2000;

/** A private operating system command, by which the shell reports its process ID, each prompt and each command. */
const MARKER_CODE = 7770;
const START_SCRIPT = String.raw`stty sane rows ${SCREEN_SIZE.rows} cols ${SCREEN_SIZE.cols}
printf '\e]${MARKER_CODE};%s\a' $$
. ${PRIVATE_DIRECTORY}/state &>/dev/null
unset PS1 PS2
export PROCTOR_COMMAND=0 TERM=xterm-256color HISTFILE= PS0='\e]${MARKER_CODE};command\a' PROMPT_COMMAND='printf "\e]${MARKER_CODE};prompt\a"'
exec bash -i`;

/** An interactive bash on a pseudoterminal, and its screen. It starts with the shell's directory and exported variables. */
export class TerminalSession {
  readonly #sandbox: Sandbox;
  readonly #streams: TerminalStreams;
  readonly #screen = new Screen();
  #pid?: number;
  #hasEnded = false;
  #isAtPrompt = false;
  #lastActivityTime = performance.now();

  /** If the sandbox cannot provide a pseudoterminal, the session has ended, and `sendKeys` returns the cause. */
  static async start(sandbox: Sandbox): Promise<TerminalSession> {
    const session = new TerminalSession(sandbox, await sandbox.spawnTerminal(["bash", "--norc", "-c", START_SCRIPT]));
    await session.#waitUntil(
      () => session.#isAtPrompt || (session.#pid !== undefined && session.#isQuiet(START_QUIET_MS)),
      START_TIMEOUT_MS,
    );
    if (session.#pid !== undefined) sandbox.excludeFromJobs(session.#pid);
    return session;
  }

  private constructor(sandbox: Sandbox, streams: TerminalStreams) {
    this.#sandbox = sandbox;
    this.#streams = streams;
    const { emulator } = this.#screen;
    streams.input.on("error", () => {});
    // Programs query the terminal, as for the cursor's position. One that never reads the answers gets no more.
    emulator.onData((answer) => streams.input.writableNeedDrain || streams.input.write(answer));
    emulator.parser.registerOscHandler(MARKER_CODE, (marker) => {
      if (/^\d+$/.test(marker)) this.#pid ??= Number(marker);
      else this.#isAtPrompt = marker === "prompt";
      return true;
    });
    void this.#copyOutput();
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Types `keys`, waits for the shell's prompt or the end of the output, and returns the screen. Kills nothing. */
  async sendKeys({ keys, wait }: ActionByKind<"terminal">["args"], timeoutMs: number): Promise<Observation> {
    const parts = encodeKeys(keys, this.#screen.emulator.modes.applicationCursorKeysMode);
    if (parts.some((part) => part.includes("\r"))) this.#isAtPrompt = false;
    const deadline = performance.now() + timeoutMs;
    for (const [index, part] of parts.entries()) {
      if (index > 0 && performance.now() < deadline) await sleep(ESCAPE_PAUSE_MS);
      this.#streams.input.write(part);
    }
    this.#lastActivityTime = performance.now();
    await this.#waitUntil(
      () => (this.#isAtPrompt ? this.#isQuiet(PROMPT_QUIET_MS) : wait === undefined && this.#isQuiet(QUIET_MS)),
      Math.min(deadline - performance.now(), wait === undefined ? DEFAULT_WAIT_MS : wait * 1000),
    );
    const content = truncateText(this.#screen.readText(), MAX_OUTPUT_BYTES);
    if (!this.#hasEnded) return { observation: "terminal", content, extras: {} };
    await this.#sandbox.assertAlive();
    if (this.#pid === undefined)
      return { observation: "error", content: content || "The terminal's shell did not start.", extras: {} };
    const note = "[The terminal's shell exited. The next call starts a new one.]";
    return { observation: "terminal", content: `${content}\n${note}`, extras: {} };
  }

  #isQuiet(durationMs: number): boolean {
    return performance.now() - this.#lastActivityTime >= durationMs;
  }

  async #waitUntil(isDone: () => boolean, timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    while (!this.#hasEnded && !isDone() && performance.now() < deadline) await sleep(POLL_INTERVAL_MS);
  }

  /** Runs between actions too, so that a server in the terminal never blocks on its log. */
  async #copyOutput(): Promise<void> {
    try {
      for await (const chunk of this.#streams.output) {
        this.#lastActivityTime = Number.POSITIVE_INFINITY;
        await Promise.all([this.#screen.writeChunk(chunk), sleep(chunk.length / MAX_BYTES_PER_MS)]);
        this.#lastActivityTime = performance.now();
      }
    } catch {
      // The sandbox has ended, which its next request reports.
    }
    this.#hasEnded = true;
    this.#streams.input.destroy();
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import { type JSONRPCMessage, ReadBuffer, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { CappedOutput } from "../../sandbox/shell/output.ts";
import type { SpawnedProcess } from "../../sandbox/spawned-process.ts";

const MAX_STDERR_BYTES = 1000;
/** How long a server may take to save its state after its stdin closes. */
const EXIT_TIMEOUT_MS = 2000;

/** The stdio transport, for a server that runs in the sandbox as the agent's user. */
export class SandboxStdioTransport implements Transport {
  onclose?: Transport["onclose"];
  onerror?: Transport["onerror"];
  onmessage?: Transport["onmessage"];
  readonly #sandbox: Sandbox;
  readonly #argv: string[];
  readonly #stderr = new CappedOutput(MAX_STDERR_BYTES);
  #process?: SpawnedProcess;

  constructor(sandbox: Sandbox, argv: string[]) {
    this.#sandbox = sandbox;
    this.#argv = argv;
  }

  get errorOutput(): string {
    return this.#stderr.getText().trim();
  }

  async start(): Promise<void> {
    this.#process = await this.#sandbox.spawnProcess(this.#argv);
    const { pid, stdout, stderr, exited } = this.#process;
    this.#sandbox.excludeFromJobs(pid);
    const buffer = new ReadBuffer();
    stderr.on("data", (chunk) => this.#stderr.pushChunk(chunk));
    stdout.on("data", (chunk) => {
      try {
        buffer.append(chunk);
      } catch (error) {
        this.#stderr.pushChunk(Buffer.from(String(error)));
        return void this.close();
      }
      this.#dispatchMessages(buffer);
    });
    const drained = new Promise((resolve) => stdout.once("close", resolve));
    void Promise.allSettled([exited, drained]).then(() => this.onclose?.());
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#process?.stdin.write(serializeMessage(message));
  }

  async close(): Promise<void> {
    if (!this.#process) return;
    this.#process.stdin.end();
    await Promise.race([this.#process.exited.catch(() => {}), sleep(EXIT_TIMEOUT_MS, undefined, { ref: false })]);
    this.#process.kill();
  }

  #dispatchMessages(buffer: ReadBuffer): void {
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        this.onmessage?.(message);
      } catch (error) {
        // The line is consumed. Many servers print a log on stdout.
        this.onerror?.(error as Error);
      }
    }
  }
}

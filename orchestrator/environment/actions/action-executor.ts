import { StringDecoder } from "node:string_decoder";
import { redactSecrets } from "../../platform/secrets.ts";
import { type CommandOptions, type CommandResult, FileError, type Sandbox } from "../../sandbox/sandbox.ts";
import type { Action, Observation } from "../../trajectory/events.ts";
import { TaskTools } from "../task-tools.ts";
import { FileEditor } from "./editor.ts";

/** The maximum number of bytes of one command's output that are streamed. */
const MAX_STREAMED_BYTES = 2 ** 20;

const RESTART_MESSAGES = {
  shell: "The shell exited. A new one has the same directory, variables and functions.",
  python: "The Python interpreter exited. The next cell starts a new one, without the old variables.",
};

export interface ActionOptions {
  timeoutMs: number;
  /** Receives a command's output incrementally. */
  onOutput(text: string): void;
}

function createStreamingOptions({ timeoutMs, onOutput }: ActionOptions): CommandOptions {
  const decoder = new StringDecoder();
  let remainingBytes = MAX_STREAMED_BYTES;
  return {
    timeoutMs,
    onOutput: (chunk) => {
      const text = decoder.write(chunk.subarray(0, remainingBytes));
      remainingBytes = Math.max(0, remainingBytes - chunk.length);
      if (text) onOutput(text);
    },
  };
}

function formatCommandResult(
  result: CommandResult,
  timeoutMs: number,
  restartMessage: string,
): Pick<Observation, "content" | "extras"> {
  const { output, timedOut, restarted, droppedBytes } = result;
  const notes = [
    ...(timedOut ? [`[Killed at the time limit of ${Number((timeoutMs / 1000).toFixed(1))} s.]`] : []),
    ...(restarted ? [`[${restartMessage}]`] : []),
  ];
  return {
    content: notes.length === 0 ? output : [output.trimEnd(), ...notes].filter(Boolean).join("\n"),
    extras: { ...(timedOut ? { timed_out: true } : {}), ...(droppedBytes > 0 ? { dropped_bytes: droppedBytes } : {}) },
  };
}

/** Executes an agent's actions in its sandbox. */
export class ActionExecutor {
  readonly taskTools: TaskTools;
  readonly #sandbox: Sandbox;
  readonly #editor: FileEditor;
  readonly #secrets: string[];

  constructor(sandbox: Sandbox, secrets: string[] = []) {
    this.#secrets = secrets;
    this.#sandbox = sandbox;
    this.#editor = new FileEditor(sandbox);
    this.taskTools = new TaskTools(sandbox, secrets);
  }

  hasRunningJobs(): Promise<boolean> {
    return this.#sandbox.hasRunningJobs();
  }

  /** An error that the agent's action caused is returned as an observation. */
  async executeAction(
    action: Exclude<Action, { action: "message" | "finish" }>,
    options: ActionOptions,
  ): Promise<Observation> {
    if (this.#secrets.length === 0) return this.#dispatchAction(action, options);
    // Streaming is disabled, because a secret could span two chunks.
    const observation = await this.#dispatchAction(action, { ...options, onOutput: () => {} });
    return { ...observation, content: redactSecrets(observation.content, this.#secrets) };
  }

  async #dispatchAction(
    { action, args }: Exclude<Action, { action: "message" | "finish" }>,
    options: ActionOptions,
  ): Promise<Observation> {
    try {
      switch (action) {
        case "run": {
          const timeoutMs = Math.min(options.timeoutMs, (args.timeout ?? Number.POSITIVE_INFINITY) * 1000);
          const result = await this.#sandbox.run(args.command, createStreamingOptions({ ...options, timeoutMs }));
          const { content, extras } = formatCommandResult(result, timeoutMs, RESTART_MESSAGES.shell);
          const exit_code = result.timedOut ? -1 : result.exitCode;
          return { observation: action, content, extras: { command: args.command, exit_code, ...extras } };
        }
        case "run_ipython": {
          const result = await this.#sandbox.runPython(args.code, createStreamingOptions(options));
          const { content, extras } = formatCommandResult(result, options.timeoutMs, RESTART_MESSAGES.python);
          return { observation: action, content, extras: { code: args.code, ...extras } };
        }
        case "read": {
          const { content, ...extras } = await this.#editor.viewPath(args);
          return { observation: action, content, extras: { path: args.path, ...extras } };
        }
        case "edit":
          return { observation: action, content: await this.#editor.applyEdit(args), extras: { path: args.path } };
        case "terminal":
          return await this.taskTools.sendKeys(args, options.timeoutMs);
        case "call_tool_mcp":
          return await this.taskTools.callMcpTool(args, options.timeoutMs);
        case "call_tool":
          return { observation: "error", content: `There is no tool "${args.name}".`, extras: {} };
        case "think":
          return { observation: action, content: "Noted.", extras: {} };
        case "null":
          return { observation: "error", content: args.fault, extras: {} };
      }
    } catch (error) {
      if (!(error instanceof FileError)) throw error;
      return { observation: "error", content: error.message, extras: {} };
    }
  }
}

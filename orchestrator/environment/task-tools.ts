import type { Task } from "../benchmarks/benchmark.ts";
import { redactSecrets } from "../platform/secrets.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { type ActionByKind, createErrorObservation, type Observation } from "../trajectory/events.ts";
import type { McpServerListing, Toolset } from "../trajectory/toolset.ts";
import type { McpClients } from "./mcp/mcp-clients.ts";
import type { TerminalSession } from "./terminal/terminal-session.ts";

/** The terminal, MCP servers and skills of a sandbox's current task. Each library is loaded on first use. */
export class TaskTools {
  /** The terminal outlasts a task, like the shell. */
  task: Task = { instruction: "" };
  readonly #sandbox: Sandbox;
  readonly #secrets: string[];
  /** Kept for later tasks, so that a server which the agent has broken is no infrastructure error. */
  readonly #listings = new Map<string, McpServerListing>();
  #terminal?: TerminalSession;
  #mcpClients?: McpClients;

  constructor(sandbox: Sandbox, secrets: string[]) {
    this.#sandbox = sandbox;
    this.#secrets = secrets;
  }

  /** Connects to the task's MCP servers and reads its skills. Throws if a server is not available. */
  async discoverToolset(): Promise<Toolset | undefined> {
    const { mcpServers = [], skillsDirectory } = this.task;
    const toolset = { ...this.task.toolset };
    for (const server of mcpServers) {
      const listing =
        this.#listings.get(server.name) ?? (await (await this.#getMcpClients()).describeServer(server, this.#secrets));
      this.#listings.set(server.name, listing);
      toolset.mcp_servers = [...(toolset.mcp_servers ?? []), listing];
    }
    if (skillsDirectory)
      toolset.skills = await (await import("./skills.ts")).listSkills(this.#sandbox, skillsDirectory);
    if (Object.keys(toolset).length === 0) return undefined;
    return JSON.parse(JSON.stringify(toolset), (_, value) =>
      typeof value === "string" ? redactSecrets(value, this.#secrets) : value,
    );
  }

  async sendKeys(args: ActionByKind<"terminal">["args"], timeoutMs: number): Promise<Observation> {
    if (!this.task.toolset?.terminal) return createErrorObservation("This task has no terminal.");
    this.#terminal ??= await (await import("./terminal/terminal-session.ts")).TerminalSession.start(this.#sandbox);
    const observation = await this.#terminal.sendKeys(args, timeoutMs);
    if (this.#terminal.hasEnded) this.#terminal = undefined;
    return observation;
  }

  async callMcpTool(args: ActionByKind<"call_tool_mcp">["args"], timeoutMs: number): Promise<Observation> {
    const server = this.task.mcpServers?.find(({ name }) => name === args.server);
    if (!server) return createErrorObservation(`This task has no MCP server named "${args.server}".`);
    return (await this.#getMcpClients()).callTool(server, args, timeoutMs);
  }

  /** Ends the MCP connections, as the exit of an installed agent does. Programs in the terminal keep running. */
  async disconnectServers(): Promise<void> {
    await this.#mcpClients?.close();
  }

  async #getMcpClients(): Promise<McpClients> {
    this.#mcpClients ??= new (await import("./mcp/mcp-clients.ts")).McpClients(this.#sandbox);
    return this.#mcpClients;
  }
}

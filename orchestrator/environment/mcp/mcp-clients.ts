import { type Client, SdkError, SdkErrorCode, type Tool } from "@modelcontextprotocol/client";
import type { McpServer } from "../../benchmarks/benchmark.ts";
import { getErrorMessage, ProctorError } from "../../platform/errors.ts";
import { redactSecrets } from "../../platform/secrets.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { type ActionByKind, createErrorObservation, type Observation } from "../../trajectory/events.ts";
import type { McpServerListing } from "../../trajectory/toolset.ts";
import { connectToServer } from "./connection.ts";
import { convertToolResult, validateToolArguments } from "./tool-calls.ts";

/** Long enough for `npx` or `uvx` to install a server. */
const CONNECT_TIMEOUT_MS = 120_000;
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

interface Connection {
  client: Client;
  tools: Tool[];
}

/** The connections to one sandbox's MCP servers. Each is opened on first use, and again after it has closed. */
export class McpClients {
  readonly #sandbox: Sandbox;
  readonly #connections = new Map<string, Connection>();

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  /** Throws if the server cannot be reached, since the task cannot be solved as its author meant it. */
  async describeServer(server: McpServer, secrets: string[]): Promise<McpServerListing> {
    try {
      const { client, tools } = await this.#getConnection(server, CONNECT_TIMEOUT_MS);
      const instructions = client.getInstructions();
      return {
        name: server.name,
        ...(instructions && { instructions }),
        tools: tools.map(({ name, description = "", inputSchema }) => ({
          name,
          description,
          input_schema: inputSchema,
        })),
      };
    } catch (error) {
      await this.#sandbox.assertAlive();
      const cause = redactSecrets(getErrorMessage(error), secrets);
      throw new ProctorError("setup_failed", `The MCP server "${server.name}" is not available: ${cause}`);
    }
  }

  /** A failure of the server is an observation, because the agent can stop or break it. */
  async callTool(
    server: McpServer,
    { name, arguments: args }: ActionByKind<"call_tool_mcp">["args"],
    timeoutMs: number,
  ): Promise<Observation> {
    const deadline = performance.now() + Math.min(timeoutMs, MAX_TIMEOUT_MS);
    try {
      const { client, tools } = await this.#getConnection(server, Math.min(timeoutMs, CONNECT_TIMEOUT_MS));
      const tool = tools.find((candidate) => candidate.name === name);
      if (!tool) {
        const names = tools.map((candidate) => candidate.name).join(", ");
        return createErrorObservation(`The MCP server "${server.name}" has no tool "${name}". It has: ${names}.`);
      }
      const problem = validateToolArguments(tool, args);
      if (problem) return createErrorObservation(`The arguments of ${name} are wrong: ${problem}`);
      const timeout = Math.max(1, deadline - performance.now());
      return convertToolResult(await client.callTool({ name, arguments: args }, { timeout }));
    } catch (error) {
      await this.#sandbox.assertAlive();
      if (error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout) {
        const content = `[Cancelled at the time limit of ${Number((timeoutMs / 1000).toFixed(1))} s.]`;
        return { observation: "mcp", content, extras: { timed_out: true } };
      }
      // A server that was restarted answers 404 to the old session.
      if (error instanceof SdkError && "status" in error && error.status === 404)
        await this.#closeConnection(server.name);
      return createErrorObservation(`The MCP server "${server.name}" failed: ${getErrorMessage(error)}`);
    }
  }

  /** Stops the stdio servers and disconnects from the others. Never throws. */
  async close(): Promise<void> {
    await Promise.all([...this.#connections.keys()].map((name) => this.#closeConnection(name)));
  }

  async #closeConnection(name: string): Promise<void> {
    const connection = this.#connections.get(name);
    this.#connections.delete(name);
    await connection?.client.close().catch(() => {});
  }

  async #getConnection(server: McpServer, timeoutMs: number): Promise<Connection> {
    const existing = this.#connections.get(server.name);
    if (existing?.client.transport) return existing;
    const client = await connectToServer(this.#sandbox, server, timeoutMs);
    const connection: Connection = { client, tools: [] };
    this.#connections.set(server.name, connection);
    try {
      if (client.getServerCapabilities()?.tools)
        connection.tools = (await client.listTools(undefined, { timeout: timeoutMs })).tools;
      return connection;
    } catch (error) {
      await this.#closeConnection(server.name);
      throw error;
    }
  }
}

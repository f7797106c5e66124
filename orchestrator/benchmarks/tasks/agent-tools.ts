import { z } from "zod";
import type { McpServer, Task } from "../benchmark.ts";
import { type AllowedVariables, expandVariables } from "./variables.ts";

/** In a header, unlike in `env`, a template may be a part of the value. */
const EMBEDDED_TEMPLATE = /\$\{[^}]+\}/g;

const serverSchema = z
  .strictObject({
    name: z.string().min(1),
    transport: z.enum(["stdio", "sse", "streamable-http", "http"]).default("sse"),
    url: z.string().optional(),
    headers: z
      .record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[^\r\n]*$/, "expected one line"))
      .default({}),
    command: z.string().optional(),
    args: z.array(z.string()).default([]),
  })
  .transform(({ name, transport, url = "", headers, command, args }, context): McpServer => {
    if (transport === "stdio" && command) return { name, transport, command, args };
    if (transport !== "stdio" && /^https?:$/.test(URL.parse(url)?.protocol ?? ""))
      return { name, transport: transport === "sse" ? "sse" : "streamable-http", url, headers };
    const requirement = transport === "stdio" ? "a command" : "a url that starts with http:// or https://";
    context.addIssue({ code: "custom", message: `the transport "${transport}" needs ${requirement}` });
    return z.NEVER;
  });

/** The keys of task.toml's [environment] that give the agent tools. */
export const AGENT_TOOL_FIELDS = {
  mcp_servers: z
    .array(serverSchema)
    .refine((servers) => new Set(servers.map(({ name }) => name)).size === servers.length, "two servers have one name")
    .optional(),
  skills_dir: z.string().optional(),
};

function expandHeaders(server: McpServer, allowed: AllowedVariables): McpServer {
  if (server.transport === "stdio") return server;
  const tableName = `environment.mcp_servers.${server.name}.headers`;
  const headers = Object.entries(server.headers).map(([key, value]) => [
    key,
    value.replace(EMBEDDED_TEMPLATE, (template) => expandVariables(tableName, { [key]: template }, allowed)[key] ?? ""),
  ]);
  return { ...server, headers: Object.fromEntries(headers) };
}

/** Returns the keys of the public task. Throws `InputError` if a header asks for a variable that is not allowed. */
export function describeAgentTools(
  { mcp_servers = [], skills_dir }: { mcp_servers?: McpServer[]; skills_dir?: string },
  { allowed, hasTerminal }: { allowed: AllowedVariables; hasTerminal: boolean },
): Omit<Task, "instruction"> {
  return {
    ...(hasTerminal && { toolset: { terminal: true } }),
    ...(mcp_servers.length > 0 && { mcpServers: mcp_servers.map((server) => expandHeaders(server, allowed)) }),
    ...(skills_dir && { skillsDirectory: skills_dir }),
  };
}

export interface McpTool {
  name: string;
  description: string;
  /** A JSON schema. */
  input_schema: Record<string, unknown>;
}

/** What an MCP server reported when the task started. */
export interface McpServerListing {
  name: string;
  instructions?: string;
  tools: McpTool[];
}

export interface Skill {
  name: string;
  description: string;
  /** The path of its SKILL.md in the sandbox. */
  path: string;
}

/** What an agent may use besides the shell, Python and the editor. It is recorded on the first event of its task. */
export interface Toolset {
  terminal?: boolean;
  mcp_servers?: McpServerListing[];
  skills?: Skill[];
}

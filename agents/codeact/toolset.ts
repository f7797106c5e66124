import { z } from "zod";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import { readYaml } from "../../orchestrator/input/yaml.ts";
import type { ModelTool } from "../../orchestrator/model/model.ts";
import { resolvePackagePath } from "../../orchestrator/platform/package.ts";
import type { Toolset } from "../../orchestrator/trajectory/toolset.ts";
import { createMcpTool } from "./mcp-tools.ts";
import { defineTool, describeTool, TOOLS, type ToolTable } from "./tools.ts";

export const toolsetPromptsSchema = z.strictObject({
  terminal: z.strictObject({
    system: z.string(),
    description: z.string(),
    parameters: z.record(z.string(), z.string()),
  }),
  mcp_instructions: z.string(),
  skills: z.string(),
  skill: z.string(),
  text_protocol: z.string(),
  text_tool: z.string(),
});
export type ToolsetPrompts = z.infer<typeof toolsetPromptsSchema>;

const TERMINAL_TOOL = defineTool({ keys: z.string(), wait: z.number().nonnegative().optional() }, (args, thought) => ({
  action: "terminal",
  args: { ...args, thought },
}));

/** What a task's toolset adds to CodeAct. Without a toolset, every request stays as it is. */
export interface CodeActToolset {
  /** Every tool that a reply may call, including the standard ones. */
  toolTable: ToolTable;
  addedTools: ModelTool[];
  getSystemSuffix(useNativeTools: boolean): string;
}

export function readToolsetPrompts(): Promise<ToolsetPrompts> {
  return readYaml(resolvePackagePath("configs/codeact-toolset.yaml"), toolsetPromptsSchema);
}

export function createToolset(
  prompts: ToolsetPrompts,
  { terminal, mcp_servers: servers = [], skills = [] }: Toolset = {},
): CodeActToolset {
  const tools = [
    ...(terminal
      ? [{ description: describeTool("terminal", TERMINAL_TOOL, prompts.terminal), tool: TERMINAL_TOOL }]
      : []),
    ...servers.flatMap(({ name, tools }) => tools.map((tool) => createMcpTool(name, tool))),
  ];
  const addedTools = tools.map(({ description }) => description);
  const toolTexts = addedTools.map(({ name, description, parameters }) =>
    renderTemplate(prompts.text_tool, { name, description, schema: JSON.stringify(parameters) }),
  );
  const skillList = skills.map((skill) => renderTemplate(prompts.skill, { ...skill })).join("\n");
  return {
    toolTable: { ...TOOLS, ...Object.fromEntries(tools.map(({ description, tool }) => [description.name, tool])) },
    addedTools,
    getSystemSuffix: (useNativeTools) =>
      [
        !useNativeTools && tools.length > 0 && renderTemplate(prompts.text_protocol, { tools: toolTexts.join("\n\n") }),
        terminal && prompts.terminal.system,
        ...servers.map(
          ({ name, instructions }) => instructions && renderTemplate(prompts.mcp_instructions, { name, instructions }),
        ),
        skillList && renderTemplate(prompts.skills, { skills: skillList }),
      ]
        .map((section) => (section ? `\n${section}\n` : ""))
        .join(""),
  };
}

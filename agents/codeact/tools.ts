import { z } from "zod";
import { isJsonObject, validateValue } from "../../orchestrator/input/schema.ts";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import type { ModelTool } from "../../orchestrator/model/model.ts";
import { getErrorMessage } from "../../orchestrator/platform/errors.ts";
import type { Action } from "../../orchestrator/trajectory/events.ts";
import type { CodeActPrompts } from "./prompts.ts";

export interface CodeActTool {
  /** Returns the action, or the problem with `args`. */
  parseArguments(args: object, thought: string): Action | string;
}

export type ToolTable = Record<string, CodeActTool>;

interface StandardTool extends CodeActTool {
  /** The JSON schema of each parameter, without its description. */
  properties: Record<string, object>;
  required: string[];
}

export function defineTool<Shape extends z.ZodRawShape>(
  shape: Shape,
  createAction: (args: z.infer<z.ZodObject<Shape>>, thought: string) => Action | string,
): StandardTool {
  const schema = z.strictObject(shape);
  // Several servers reject schemas with numeric bounds.
  const { properties, required } = JSON.parse(JSON.stringify(z.toJSONSchema(schema)), (key, value) =>
    /^(minimum|maximum|exclusiveMinimum)$/.test(key) ? undefined : value,
  );
  return {
    properties,
    required: required ?? [],
    parseArguments: (rawArguments, thought) => {
      const result = validateValue(schema, normalizeArguments(rawArguments, properties));
      return "problem" in result ? result.problem : createAction(result.value, thought);
    },
  };
}

const IMAGE_HINT = "`view` also shows a PNG, JPEG, GIF or WebP image.";

const stringSchema = z.string();

/** The parameters that each editor command requires, apart from `path`. */
const EDITOR_PARAMETERS = {
  view: [],
  create: ["file_text"],
  str_replace: ["old_str", "new_str"],
  insert: ["insert_line", "new_str"],
  undo_edit: [],
} satisfies Record<string, string[]>;

/** Returns the problem if `args` lacks a parameter of `command`, or has text that `command` would discard. */
function validateEditorArguments(
  command: keyof typeof EDITOR_PARAMETERS,
  args: Record<string, unknown>,
): string | undefined {
  const requiredKeys: string[] = EDITOR_PARAMETERS[command];
  const missingKey = requiredKeys.find((key) => args[key] === undefined);
  if (missingKey === "new_str" && command === "str_replace")
    return '"new_str" is missing (to delete old_str, pass an empty new_str)';
  if (missingKey) return `"${missingKey}" is missing`;
  const unusedKey = ["file_text", "old_str", "new_str"].find((key) => args[key] && !requiredKeys.includes(key));
  return unusedKey && `the command "${command}" does not take "${unusedKey}"`;
}

export const TOOLS: Record<string, StandardTool> = {
  execute_bash: defineTool(
    { command: stringSchema, timeout: z.number().optional() },
    ({ command, timeout = 0 }, thought) => ({
      action: "run",
      args: { command, ...(timeout > 0 ? { timeout } : {}), thought },
    }),
  ),
  execute_ipython_cell: defineTool({ code: stringSchema }, (args, thought) => ({
    action: "run_ipython",
    args: { ...args, thought },
  })),
  str_replace_editor: defineTool(
    {
      command: z.enum(["view", "create", "str_replace", "insert", "undo_edit"]),
      path: stringSchema,
      file_text: stringSchema.optional(),
      old_str: stringSchema.optional(),
      new_str: stringSchema.optional(),
      insert_line: z.int().optional(),
      view_range: z.array(z.int()).optional(),
    },
    ({ command, view_range, ...args }, thought) => {
      const problem = validateEditorArguments(command, args);
      if (problem) return problem;
      if (command !== "view") return { action: "edit", args: { command, ...args, thought } };
      if (view_range && view_range.length > 2) return `"view_range" has ${view_range.length} items, expected 2`;
      const [first, last = -1] = view_range ?? [];
      return {
        action: "read",
        args: { path: args.path, ...(first === undefined ? {} : { view_range: [first, last] }), thought },
      };
    },
  ),
  think: defineTool({ thought: stringSchema }, (args, thought) => ({
    action: "think",
    args: { thought: `${thought}\n${args.thought}`.trim() },
  })),
  finish: defineTool({ message: stringSchema.optional() }, ({ message }, thought) =>
    createFinishAction(message ?? "", thought),
  ),
};

export function createFinishAction(message: string, thought: string): Action {
  return { action: "finish", args: { final_thought: message, outputs: {}, thought } };
}

export function createInvalidAction(fault: string, thought: string): Action {
  return { action: "null", args: { fault, thought } };
}

export function rejectArguments(
  name: string,
  problem: string,
  thought: string,
  faults: CodeActPrompts["faults"],
): Action {
  return createInvalidAction(renderTemplate(faults.bad_arguments, { name, problem }), thought);
}

export function rejectTruncatedReply(thought: string, { faults }: CodeActPrompts): Action {
  return { action: "null", args: { fault: faults.truncated, truncated: true, thought } };
}

/**
 * Returns the name of the tool that `rawName` denotes after removing the chat template's syntax that servers leak into
 * it: a recipient or namespace prefix, channel markers and a call index. Returns `rawName` if it denotes no tool.
 */
export function normalizeToolName(rawName: string, toolTable: ToolTable = TOOLS): string {
  const markedName = rawName
    .replace(/^.*\bto=/s, "")
    .trim()
    .replace(/^functions[./]/, "")
    .replace(/<(?:\||\w+\|>).*/s, "");
  // An MCP tool's own name may end in a channel's name.
  if (Object.hasOwn(toolTable, markedName)) return markedName;
  const name = markedName.replace(/(?::\d+|[\s.]?(?:commentary|analysis|json)|\s){1,4}$/, "");
  return Object.hasOwn(toolTable, name) ? name : rawName;
}

/** Whether a model with these settings is known to read images. Any other is sent an image if it asks for one. */
function hasVision({ vision, api }: Record<string, unknown>): boolean {
  return vision === undefined ? api === "responses" || api === "anthropic" : vision === true;
}

export function describeTool(
  name: string,
  { properties, required }: StandardTool,
  { description, parameters }: CodeActPrompts["tools"][string] = { description: "", parameters: {} },
): ModelTool {
  const describedProperties = Object.entries(properties).map(([key, schema]) => [
    key,
    { ...schema, description: parameters[key] },
  ]);
  return {
    name,
    description,
    parameters: { type: "object", properties: Object.fromEntries(describedProperties), required },
  };
}

export function describeTools(prompts: CodeActPrompts, modelSettings: Record<string, unknown> = {}): ModelTool[] {
  return Object.entries(TOOLS).map(([name, tool]) => {
    const modelTool = describeTool(name, tool, prompts.tools[name]);
    if (name === "str_replace_editor" && hasVision(modelSettings)) modelTool.description += ` ${IMAGE_HINT}`;
    return modelTool;
  });
}

/** Whether a parameter is one of OpenHands' annotations, which models trained on it send and which change no action. */
export function isAnnotation(key: string, value: unknown): boolean {
  return key === "security_risk" || key === "task_completed" || (key === "is_input" && /^false$/i.test(String(value)));
}

/** Returns the JSON value in `source`, or `source` itself, which the schema then rejects. */
export function parseJsonValue(source: string): unknown {
  try {
    return JSON.parse(source);
  } catch {
    return source;
  }
}

/** Drops null arguments and parses numbers and arrays that the model sent as strings. */
function normalizeArguments(args: object, properties: StandardTool["properties"]): object {
  const entries = Object.entries(args).flatMap(([key, value]) => {
    if (value === null || isAnnotation(key, value)) return [];
    const type = (properties[key] as { type?: string } | undefined)?.type ?? "string";
    if (type === "string" || typeof value !== "string") return [[key, value]];
    return value.trim() === "" ? [] : [[key, parseJsonValue(value)]];
  });
  return Object.fromEntries(entries);
}

/** Returns the action for a tool call, or an invalid action whose `fault` names the specific error. */
export function parseToolCall(
  rawName: string,
  rawArguments: string | object,
  thought: string,
  { faults }: CodeActPrompts,
  toolTable: ToolTable = TOOLS,
): Action {
  const name = normalizeToolName(rawName, toolTable);
  const tool = Object.hasOwn(toolTable, name) ? toolTable[name] : undefined;
  if (!tool)
    return createInvalidAction(
      renderTemplate(faults.unknown_tool, { name, tools: Object.keys(toolTable).join(", ") }),
      thought,
    );
  let args: unknown;
  try {
    args = typeof rawArguments === "string" ? JSON.parse(rawArguments.trim() || "{}") : rawArguments;
    if (!isJsonObject(args)) throw new Error("it is another kind of value");
  } catch (error) {
    return createInvalidAction(renderTemplate(faults.bad_json, { name, problem: getErrorMessage(error) }), thought);
  }
  const result = tool.parseArguments(args, thought);
  return typeof result === "string" ? rejectArguments(name, result, thought, faults) : result;
}

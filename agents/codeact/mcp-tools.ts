import { isJsonObject } from "../../orchestrator/input/schema.ts";
import type { ModelTool } from "../../orchestrator/model/model.ts";
import { computeDigest } from "../../orchestrator/platform/digest.ts";
import type { McpTool } from "../../orchestrator/trajectory/toolset.ts";
import { type CodeActTool, isAnnotation, parseJsonValue } from "./tools.ts";

/** The lowest limit among the providers. */
const MAX_NAME_LENGTH = 64;
const HASH_LENGTH = 8;
/** Providers reject these at the top of a tool's schema. The environment still checks a call against them. */
const REJECTED_KEYWORDS = ["$schema", "allOf", "anyOf", "oneOf", "not", "enum"];

/** A name that a provider would reject, or that could equal another tool's, ends in a hash. */
function createFunctionName(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (/^[\w-]+$/.test(name) && name.length <= MAX_NAME_LENGTH && !/__|_$/.test(server)) return name;
  const prefix = name.replace(/[^\w-]/g, "_").slice(0, MAX_NAME_LENGTH - HASH_LENGTH - 1);
  return `${prefix}_${computeDigest([server, tool]).slice(0, HASH_LENGTH)}`;
}

/** Returns the JSON types that `schema` names, through unions and local references. */
function listTypes(schema: unknown, root: Record<string, unknown>, depth = 0): unknown[] {
  if (!isJsonObject(schema) || depth > 8) return [];
  const { type, $ref, anyOf, oneOf, allOf } = schema;
  const target =
    typeof $ref === "string" &&
    $ref
      .split("/")
      .slice(1)
      .reduce<unknown>((node, key) => (isJsonObject(node) ? node[key] : undefined), root);
  return [
    ...[type ?? []].flat(),
    ...[schema.enum ?? schema.const ?? []].flat().map((value) => typeof value),
    ...[target, anyOf, oneOf, allOf].flat().flatMap((member) => listTypes(member, root, depth + 1)),
  ];
}

/** Describes an MCP tool to the model. The environment validates its arguments. */
export function createMcpTool(
  server: string,
  { name, description, input_schema: schema }: McpTool,
): { description: ModelTool; tool: CodeActTool } {
  const properties = isJsonObject(schema.properties) ? schema.properties : {};
  const keywords = Object.entries(schema).filter(([keyword]) => !REJECTED_KEYWORDS.includes(keyword));
  /** The text protocol has only strings, and some models quote other values in native calls too. */
  const decodeValue = (key: string, value: unknown): unknown => {
    const types = listTypes(properties[key], schema);
    return typeof value === "string" && types.length > 0 && !types.includes("string") ? parseJsonValue(value) : value;
  };
  return {
    description: {
      name: createFunctionName(server, name),
      description,
      parameters: { ...Object.fromEntries(keywords), type: "object", properties },
    },
    tool: {
      parseArguments: (args, thought) => {
        const entries = Object.entries(args)
          .filter(([key, value]) => Object.hasOwn(properties, key) || !isAnnotation(key, value))
          .map(([key, value]) => [key, decodeValue(key, value)]);
        return { action: "call_tool_mcp", args: { server, name, arguments: Object.fromEntries(entries), thought } };
      },
    },
  };
}

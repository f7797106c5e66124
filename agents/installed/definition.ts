import { z } from "zod";
import { isJsonObject } from "../../orchestrator/input/schema.ts";
import { renderTemplate } from "../../orchestrator/input/template.ts";
import { readYaml } from "../../orchestrator/input/yaml.ts";
import { InputError } from "../../orchestrator/platform/errors.ts";
import { packageSourceSchema } from "./packages/package.ts";

const VERSION_PATTERN = /^\d+\.\d+[\w.+-]*$/;
const PLACEHOLDER_PATTERN = /\{\{(\w+)\}\}/g;
/** The placeholders that every agent has, besides the keys of its `packages` and of its API's entry. */
const BUILTIN_PLACEHOLDERS = ["version", "machine", "home", "url", "token", "model", "instruction", "mcp_servers"];
/** These have a value only if the model's entry or the definition's `defaults` gives them one. */
const LIMIT_PLACEHOLDERS = ["context_tokens", "reply_tokens"] as const;
const MCP_PLACEHOLDERS = ["name", "command", "args", "argv", "url", "headers"];

const nameSchema = z.string().regex(/^[A-Za-z_]\w*$/, "expected letters, digits and underscores");
const scalarSchema = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const tableSchema = z.record(z.string(), z.unknown());
const relativePathSchema = z.string().regex(/^(?!\/)(?!(.*\/)?\.\.(\/|$)).+$/, "expected a path inside {{home}}");
const patternSchema = z.string().refine((source) => {
  try {
    return Boolean(new RegExp(source));
  } catch {
    return false;
  }
}, "expected a regular expression");

/** docs/installed-agents.md describes each key. */
const definitionSchema = z.strictObject({
  name: z.string().regex(/^[\w][\w.-]*$/, "expected letters, digits, dots, hyphens and underscores"),
  version: z.string('expected a quoted version such as "1.2"').regex(VERSION_PATTERN, "expected an exact version"),
  packages: z.record(nameSchema, packageSourceSchema),
  apis: z
    .partialRecord(z.enum(["chat", "responses", "anthropic"]), z.record(nameSchema, scalarSchema))
    .refine((apis) => Object.keys(apis).length > 0, "expected at least one API"),
  defaults: z.partialRecord(z.enum(LIMIT_PLACEHOLDERS), z.int().min(0)).default({}),
  command: z.array(scalarSchema).min(1),
  stdin: z.string().default(""),
  env: z.record(nameSchema, scalarSchema).default({}),
  path: z.array(z.string()).default([]),
  files: z.record(relativePathSchema, z.union([z.string(), tableSchema])).default({}),
  mcp_servers: z.partialRecord(z.enum(["stdio", "sse", "streamable-http"]), tableSchema).default({}),
  skills_directory: relativePathSchema.optional(),
  logs: z.array(relativePathSchema).default([]),
  volatile_text: z.array(patternSchema).default([]),
});

export type AgentDefinition = z.infer<typeof definitionSchema>;
export type TemplateValues = Record<string, unknown>;

function listPlaceholders(template: unknown): string[] {
  return [...JSON.stringify(template).matchAll(PLACEHOLDER_PATTERN)].map(([, name = ""]) => name);
}

function validatePlaceholders(definition: AgentDefinition, path: string): void {
  const { packages, apis, command, stdin, env, files, mcp_servers } = definition;
  const assertKnown = (template: unknown, knownNames: string[]): void => {
    const name = listPlaceholders(template).find((candidate) => !knownNames.includes(candidate));
    if (name) throw new InputError(`${path}: {{${name}}} has no value there. Choose one of: ${knownNames.join(", ")}.`);
  };
  assertKnown(packages, ["version"]);
  assertKnown(mcp_servers, MCP_PLACEHOLDERS);
  const templates = [command, stdin, env, definition.path, files];
  // A limit without a default may only be the whole value of a key, which is left out if the limit is unknown.
  const optionalEntryPattern = new RegExp(`":"\\{\\{(${LIMIT_PLACEHOLDERS.join("|")})\\}\\}"`, "g");
  const requiredText = JSON.stringify(templates).replace(optionalEntryPattern, "");
  for (const variables of Object.values(apis)) {
    const tables = [packages, variables, definition.defaults];
    assertKnown(requiredText, [...BUILTIN_PLACEHOLDERS, ...tables.flatMap(Object.keys)]);
  }
  if (!listPlaceholders(templates).includes("instruction"))
    throw new InputError(`${path}: the agent never gets its task. Put {{instruction}} in stdin, command or files.`);
}

/** Reads an agent's YAML file. `version` overrides the file's. Throws `InputError`. */
export async function readAgentDefinition(path: string, version?: string): Promise<AgentDefinition> {
  const definition = await readYaml(path, definitionSchema);
  validatePlaceholders(definition, path);
  if (version !== undefined && !VERSION_PATTERN.test(version))
    throw new InputError(
      `--agent: "${version}" is not an exact version, as in ${definition.name}@${definition.version}.`,
    );
  return { ...definition, version: version ?? definition.version };
}

/**
 * Substitutes the placeholders in every string and key. A string that is one placeholder takes its value's type,
 * and a key whose placeholder has no value is left out.
 */
export function renderValue(template: unknown, values: TemplateValues): unknown {
  if (Array.isArray(template)) return template.map((item) => renderValue(item, values));
  if (isJsonObject(template)) {
    const entries = Object.entries(template).map(([key, item]) => [renderText(key, values), renderValue(item, values)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
  if (typeof template !== "string") return template;
  const name = /^\{\{(\w+)\}\}$/.exec(template)?.[1];
  return name ? values[name] : renderText(template, values);
}

/** Substitutes the placeholders in `template`. A table or a list becomes JSON. */
export function renderText(template: string, values: TemplateValues): string {
  const texts = listPlaceholders(template).map((name) => {
    const value = values[name];
    return [name, typeof value === "string" ? value : JSON.stringify(value)];
  });
  return renderTemplate(template, Object.fromEntries(texts));
}

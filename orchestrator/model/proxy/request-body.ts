import { hash } from "node:crypto";
import { isJsonObject } from "../../input/schema.ts";
import { type JsonObject, toArray, toJsonObject } from "../../trajectory/saved-run.ts";
import type { Message } from "../content.ts";
import type { ProxiedApi } from "./proxied-request.ts";

/** Fields that identify a session, and do not affect the reply. */
const SESSION_FIELDS = [
  "metadata",
  "client_metadata",
  "prompt_cache_key",
  "promptCacheKey",
  "safety_identifier",
  "user",
];
/** The types of the tools that the client executes, or that only search its own tool list. */
const CLIENT_TOOL_PATTERN =
  /^(function|custom|namespace|local_shell|apply_patch|tool_search\w*|(bash|text_editor|computer|memory)(_\w+)?)$/;
/** Fields with which providers and gateways enable their own search or MCP client. */
const INTERNET_FIELDS = ["mcp_servers", "web_search_options", "search_parameters", "enable_search", "plugins"];
/** Fields that select another model, or detach the request from its metered response. */
const UNMETERED_FIELDS = ["models", "fallbacks", "background"];
/** One pattern for each prefix, because only a literal prefix lets the engine skip through the text. */
const INLINE_FILE_PATTERNS = [/(;base64,)([A-Za-z\d+/=]{1024,})/g, /("data":")([A-Za-z\d+/=]{1024,})/g];

export interface ToolResult {
  callId: string;
  text: string;
}

function listItems(body: JsonObject): JsonObject[] {
  return toArray(body.messages ?? body.input).filter(isJsonObject);
}

/** Lists the content parts of `item`, including those inside its tool results. */
function listParts(item: JsonObject): JsonObject[] {
  const parts = toArray(item.content ?? item.output).filter(isJsonObject);
  return parts.flatMap((part) => [part, ...listParts(part)]);
}

function joinContent(content: unknown): string {
  if (typeof content === "string") return content;
  const formatPart = (part: JsonObject): string => {
    if (typeof part.text === "string") return part.text;
    return part.type ? `[${part.type}]` : JSON.stringify(part);
  };
  return toArray(content).map(toJsonObject).map(formatPart).join("\n");
}

const TOOL_RESULT_READERS: Record<ProxiedApi, (item: JsonObject) => [callId: unknown, content: unknown][]> = {
  chat: ({ role, tool_call_id, content }) => (role === "tool" ? [[tool_call_id, content]] : []),
  responses: ({ type, call_id, output, tools }) =>
    String(type).endsWith("_output") ? [[call_id, output ?? JSON.stringify(tools)]] : [],
  anthropic: (item) =>
    listParts(item).flatMap(({ type, tool_use_id, content }) =>
      type === "tool_result" ? [[tool_use_id, content]] : [],
    ),
};

/** Lists the tool results in a request, oldest first. */
export function listToolResults(api: ProxiedApi, body: JsonObject): ToolResult[] {
  const results = listItems(body).flatMap(TOOL_RESULT_READERS[api]);
  return results.map(([callId, content]) => ({ callId: String(callId), text: joinContent(content) }));
}

function listToolTypes(owner: JsonObject): string[] {
  return toArray(owner.tools)
    .map(toJsonObject)
    .flatMap((tool) => {
      const isLocalShell = tool.type === "shell" && toJsonObject(tool.environment).type === "local";
      return [isLocalShell ? "local_shell" : String(tool.type ?? "custom"), ...listToolTypes(tool)];
    });
}

/** Whether the reply may call a tool. */
export function allowsToolCalls(body: JsonObject): boolean {
  const isDisabled = body.tool_choice === "none" || toJsonObject(body.tool_choice).type === "none";
  return !isDisabled && [body, ...listItems(body)].some(({ tools }) => isEnabled(tools));
}

/** Returns the roles and texts of a request in the chat API. */
export function listChatMessages(body: JsonObject): Message[] {
  return listItems(body).map(({ role, content }) => ({ role, content: joinContent(content) }) as Message);
}

function isEnabled(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function isRemoteFile({ image_url, file_url, file, source }: JsonObject): boolean {
  const urls = [
    image_url,
    file_url,
    toJsonObject(file).file_data,
    toJsonObject(image_url).url,
    toJsonObject(source).url,
  ];
  return urls.some((url) => typeof url === "string" && /^\s*https?:/i.test(url));
}

/** Returns why a request must not be sent, or `undefined` if it may be. */
export function findForbiddenFeature(body: JsonObject, hasNetwork: boolean): string | undefined {
  const unmeteredField = UNMETERED_FIELDS.find((name) => isEnabled(body[name]));
  if (unmeteredField) return `The field "${unmeteredField}" is not allowed: the run could not account for the reply.`;
  if (hasNetwork) return undefined;
  const items = listItems(body);
  const feature =
    [body, ...items].flatMap(listToolTypes).find((type) => !CLIENT_TOOL_PATTERN.test(type)) ??
    INTERNET_FIELDS.find((name) => isEnabled(body[name])) ??
    (items.flatMap(listParts).some(isRemoteFile) ? "a file by its URL" : undefined);
  return (
    feature &&
    `This task has no network or a restricted one, so the provider may not reach the internet for it (${feature}).`
  );
}

/**
 * Returns the text by which a request is matched with a journaled one, and from which its tokens are estimated. It has
 * no session identifier, no match of `volatilePatterns`, and a hash in place of each inline file.
 */
export function serializeIdentity(body: JsonObject, volatilePatterns: RegExp[]): string {
  const fields = Object.entries(body).filter(([name]) => !SESSION_FIELDS.includes(name));
  // Clients assign random ids to the items of a Responses request.
  const input = Array.isArray(body.input) ? listItems(body).map(({ id: _id, ...item }) => item) : body.input;
  const text = JSON.stringify({ ...Object.fromEntries(fields), input });
  const stableText = volatilePatterns.reduce((result, pattern) => result.replace(pattern, ""), text);
  const hashFile = (_match: string, prefix: string, data: string): string => prefix + hash("sha256", data);
  return INLINE_FILE_PATTERNS.reduce((result, pattern) => result.replace(pattern, hashFile), stableText);
}

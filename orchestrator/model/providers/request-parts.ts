import { isJsonObject } from "../../input/schema.ts";
import type { ImageBlock, Message } from "../content.ts";
import type { ModelRequest, ModelTool } from "../model.ts";
import type { ProviderRequest } from "./provider.ts";

/** Several servers reject empty or null content. */
export const EMPTY_CONTENT = "(empty)";
const OMITTED_IMAGE_NOTE = "[The image is not shown, because the model's server does not accept it.]";
/** The limit of OpenAI and vLLM. The client applies all stop sequences to the reply. */
const COMMON_MAX_STOP_COUNT = 4;
/** Anthropic's limit is four, and the system prompt takes one. */
const CACHE_CONTROL_TURN_COUNT = 2;

export interface Conversation {
  messages: Message[];
  tools?: ModelTool[];
}

function omitImages(message: Message): Message {
  if (message.role === "assistant" || !message.images?.length) return message;
  return { ...message, images: undefined, content: `${message.content}\n${OMITTED_IMAGE_NOTE}` };
}

/** Returns the request as a conversation, with a note in place of the images that the server does not accept. */
export function getConversation({ request, useFeature }: ProviderRequest): Conversation {
  if ("prompt" in request) return { messages: [{ role: "user", content: request.prompt }] };
  const hasImages = request.messages.some((message) => message.role !== "assistant" && message.images?.length);
  const messages = hasImages && !useFeature("images") ? request.messages.map(omitImages) : request.messages;
  return { messages, tools: request.tools };
}

export function getStopSequences({ stop, useFeature }: ProviderRequest): string[] | undefined {
  const isLimited = stop && stop.length > COMMON_MAX_STOP_COUNT && !useFeature("extra_stops");
  return isLimited ? stop.slice(0, COMMON_MAX_STOP_COUNT) : stop;
}

export function isStreamed({ parameters, useFeature }: ProviderRequest): boolean {
  return parameters.stream !== false && useFeature("stream");
}

/** Returns the streaming fields of the chat and completions APIs. */
export function getStreamFields(request: ProviderRequest): {
  stream?: true;
  stream_options?: { include_usage: true };
} {
  if (!isStreamed(request)) return {};
  return { stream: true, ...(request.useFeature("stream_options") && { stream_options: { include_usage: true } }) };
}

/** Whether a later request will probably extend this one. A cache write costs more than uncached input. */
function isContinued(request: ModelRequest): boolean {
  if ("prompt" in request) return false;
  return Boolean(request.tools ?? request.stop) || request.messages.some(({ role }) => role === "assistant");
}

/**
 * Returns the indexes of the messages that end a cacheable prefix: the system prompt, which instances share, and the
 * last message of this request and of the requests before it. `cache_control` allows only the latest of those.
 */
export function findCacheBreakpoints(
  request: ProviderRequest,
  messages: Message[],
  marker: "cache_control" | "prompt_cache_breakpoint",
): Set<number> {
  const turnEnds = messages.flatMap(({ role }, index) =>
    role !== "assistant" && (messages[index + 1]?.role ?? "assistant") === "assistant" ? index : [],
  );
  const markedTurnEnds = marker === "cache_control" ? turnEnds.slice(-CACHE_CONTROL_TURN_COUNT) : turnEnds;
  const indexes = [
    ...(messages[0]?.role === "system" ? [0] : []),
    ...(isContinued(request.request) ? markedTurnEnds : []),
  ];
  return new Set(indexes.length > 0 && request.useFeature("cache_breakpoints") ? indexes : []);
}

/** Returns `{}` unless `text` is a JSON object: some servers reject the whole conversation for other arguments. */
export function sanitizeToolArguments(text: string): string {
  try {
    return isJsonObject(JSON.parse(text)) ? text : "{}";
  } catch {
    return "{}";
  }
}

export function sanitizeToolName(name: string): string {
  return name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed";
}

export function formatDataUrl({ mediaType, data }: ImageBlock): string {
  return `data:${mediaType};base64,${data}`;
}

export interface ToolCall {
  id: string;
  name: string;
  /** The raw text from the model, which may be invalid JSON. */
  arguments: string;
  /** Provider fields that must be sent back with this call in later requests. */
  echo?: Record<string, unknown>;
}

export interface TextBlock {
  type: "text";
  text: string;
  /** Provider fields that must be sent back with this block. */
  echo?: Record<string, unknown>;
}

export interface ImageBlock {
  type: "image";
  mediaType: "image/png" | "image/jpeg" | "image/gif" | "image/webp";
  /** Base64. */
  data: string;
}

export interface ReasoningBlock {
  type: "reasoning";
  /** The readable reasoning or its summary. Empty if the provider returns it only encrypted. */
  text: string;
  /** The provider's own block, which must be sent back unchanged and is valid only after the same messages. */
  echo?: Record<string, unknown>;
}

export interface ToolCallBlock extends ToolCall {
  type: "tool_call";
}

/** A part of a model's reply. */
export type ReplyBlock = TextBlock | ReasoningBlock | ToolCallBlock;

export interface InputMessage {
  role: "system" | "user";
  content: string;
  /** Shown after `content`. A system message has none. */
  images?: ImageBlock[];
  /** See `getRequestIdentity`. */
  unhashedSuffix?: string;
}

export interface AssistantMessage {
  role: "assistant";
  content: string;
  toolCalls?: ToolCall[];
  /** The reply's `echo`. */
  echo?: Record<string, unknown>;
  /** The reply's `blocks`. `content` and `toolCalls` take precedence over the text and calls in them. */
  blocks?: ReplyBlock[];
}

export interface ToolResultMessage extends Omit<InputMessage, "role"> {
  role: "tool";
  call: ToolCall;
}

export type Message = InputMessage | AssistantMessage | ToolResultMessage;

export function joinText(blocks: ReplyBlock[]): string {
  return blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
}

export function joinReasoning(blocks: ReplyBlock[]): string {
  return blocks.flatMap((block) => (block.type === "reasoning" && block.text ? block.text : [])).join("\n\n");
}

export function listToolCalls(blocks: ReplyBlock[]): ToolCall[] {
  return blocks.filter((block) => block.type === "tool_call").map(({ type: _type, ...call }) => call);
}

/** Returns the content of `message` as blocks, in the model's own order unless the agent has edited the message. */
export function getReplyBlocks({ content, toolCalls = [], blocks = [] }: AssistantMessage): ReplyBlock[] {
  const serializeCalls = (calls: ToolCall[]): string =>
    JSON.stringify(calls.map((call) => [call.id, call.name, call.arguments]));
  if (joinText(blocks) === content && serializeCalls(listToolCalls(blocks)) === serializeCalls(toolCalls))
    return blocks;
  return [
    ...blocks.filter((block) => block.type === "reasoning"),
    { ...blocks.find((block) => block.type === "text"), type: "text", text: content },
    ...toolCalls.map((call) => ({ type: "tool_call" as const, ...call })),
  ];
}

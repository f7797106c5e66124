import type { TokenUsage } from "../../../orchestrator/model/usage.ts";

/** What a scripted model says, independently of the API. */
export interface ScriptedReply {
  text?: string;
  reasoning?: string;
  calls?: [name: string, args: object][];
  finish?: "length" | "filter";
}

export interface MockReply extends ScriptedReply {
  /** The number of assistant turns in the request. */
  turn: number;
  /** Binds reasoning to the prompt that it followed. */
  signature: string;
  usage: TokenUsage;
}

/** One block of a prompt, without its cache marker. */
export interface PromptSegment {
  text: string;
  isBreakpoint?: boolean;
  /** Set on reasoning that was sent back. */
  signature?: string;
  /** Set on the first block of an assistant turn. */
  startsReply?: boolean;
}

/** One API of a provider. `make lint` checks each mock's requests, bodies and events against the SDK's types. */
export interface ApiMock<Request = never, Body = unknown, Event = unknown> {
  path: string;
  cacheRule: "openai" | "anthropic" | "none";
  /** Whether each event is preceded by an `event:` line. Otherwise `[DONE]` ends the stream. */
  hasNamedEvents: boolean;
  listSegments(request: Request): PromptSegment[];
  /** Returns the message with which the provider refuses `request`, if it does. */
  findProblem(request: Request): string | undefined;
  createBody(reply: MockReply): Body;
  createEvents(reply: MockReply): Event[];
  /** An overload that is reported in the middle of a stream. */
  errorEvent: object;
}

/** Splits `text` into the deltas of a stream. */
export function splitText(text = ""): string[] {
  return text.match(/.{1,7}/gsu) ?? [];
}

/** Returns a segment for `value`, which is a breakpoint if it holds a cache marker at any depth. */
export function toSegment(value: unknown): PromptSegment {
  let isBreakpoint = false;
  const text = JSON.stringify(value, (key, item) => {
    if (key !== "cache_control" && key !== "prompt_cache_breakpoint") return item;
    isBreakpoint = true;
    return undefined;
  });
  return { text, isBreakpoint };
}

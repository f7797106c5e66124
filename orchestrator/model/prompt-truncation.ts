import type { Message } from "./content.ts";
import type { ModelRequest } from "./model.ts";
import type { ModelResponse } from "./providers/provider.ts";
import { findAnswerOffset } from "./reasoning.ts";

export const OLLAMA_FINGERPRINT = "fp_ollama";
/** The smallest context window that a server has by default. */
const MIN_WINDOW_TOKENS = 2048;
/** A server that cuts a prompt to its window reserves a few tokens. */
const WINDOW_MARGIN_TOKENS = 8;
/** No common tokenizer joins two words, so a text has at least about as many tokens as words. */
const MIN_TOKENS_PER_WORD = 0.8;
const MIN_MISSING_TOKENS = 16;
const MAX_TRACKED_CONVERSATIONS = 4096;

function countMinTokens(text: string): number {
  return (text.match(/[A-Za-z]+|\d{1,3}/g)?.length ?? 0) * MIN_TOKENS_PER_WORD;
}

/** Assistant messages are not counted, because a chat template may omit their reasoning. */
function countMinInputTokens(messages: Message[]): number {
  return messages.reduce((sum, { role, content }) => sum + (role === "assistant" ? 0 : countMinTokens(content)), 0);
}

/** Returns an upper bound on the tokens that a chat template may remove from `messages` when a user message follows. */
function countMaxReasoningTokens(messages: Message[]): number {
  const lengths = messages.map((message) =>
    message.role === "assistant"
      ? findAnswerOffset(message.content) + (message.echo || message.blocks ? JSON.stringify(message).length : 0)
      : 0,
  );
  return lengths.reduce((sum, length) => sum + length, 0);
}

/** Identifies a list of messages cheaply. */
function getConversationKey(messages: Message[]): string {
  const lengths = messages.map(({ content }) => content.length);
  return `${lengths.join()} ${messages[1]?.content.slice(-200)} ${messages.at(-1)?.content.slice(-200)}`;
}

function isWindowSize(tokens: number, margin: number): boolean {
  const windowTokens = 2 ** Math.round(Math.log2(tokens));
  return windowTokens >= MIN_WINDOW_TOKENS && Math.abs(windowTokens - tokens) <= margin;
}

/** Notices from token counts that a server drops part of the prompt without an error, as Ollama does. */
export class PromptTruncationDetector {
  /** The prompt tokens of each conversation's latest request. */
  readonly #tokensByConversation = new Map<string, number>();
  #maxTokens = 0;
  /** A server that always reports the same count does not count. */
  #hasVaried = false;

  /** Returns the evidence if the server has processed only a part of `request`. */
  findTruncation(request: ModelRequest, { usage, fingerprint }: ModelResponse): string | undefined {
    if (!usage) return undefined;
    const { prompt: tokens } = usage;
    const isOllama = fingerprint === OLLAMA_FINGERPRINT;
    const messages: Message[] = "prompt" in request ? [{ role: "user", content: request.prompt }] : request.messages;
    this.#hasVaried ||= this.#maxTokens > 0 && tokens !== this.#maxTokens;
    this.#maxTokens = Math.max(this.#maxTokens, tokens);
    const isAtWindow = isWindowSize(tokens, WINDOW_MARGIN_TOKENS);
    const minTokens = isOllama || isAtWindow ? Math.floor(countMinInputTokens(messages)) : 0;
    if (tokens < minTokens) return `it counted ${tokens} tokens in a prompt of at least ${minTokens}`;
    // A growing conversation can reach the size of a window by chance, and the longest first prompt hardly can.
    const isFirstTurn = messages.every(({ role }) => role !== "assistant");
    if (isOllama && isFirstTurn && tokens === this.#maxTokens && isWindowSize(tokens, 1))
      return `it counted ${tokens} prompt tokens, which is the size of a context window`;
    const evidence = this.#hasVaried || isAtWindow ? this.#findMissingGrowth(messages, tokens) : undefined;
    this.#tokensByConversation.set(getConversationKey(messages), tokens);
    if (this.#tokensByConversation.size > MAX_TRACKED_CONVERSATIONS)
      this.#tokensByConversation.delete(this.#tokensByConversation.keys().next().value ?? "");
    return evidence;
  }

  /** Compares `tokens` with the count of the request that `messages` extends. */
  #findMissingGrowth(messages: Message[], tokens: number): string | undefined {
    const replyIndex = messages.findLastIndex(({ role }) => role === "assistant");
    if (replyIndex < 0) return undefined;
    const previous = messages.slice(0, replyIndex);
    const added = messages.slice(replyIndex);
    const previousTokens = this.#tokensByConversation.get(getConversationKey(previous));
    if (previousTokens === undefined) return undefined;
    const addedTokens = Math.floor(countMinInputTokens(added));
    const missingTokens = previousTokens + addedTokens - tokens;
    if (missingTokens < MIN_MISSING_TOKENS) return undefined;
    const hasUserTurn = added.some(({ role }) => role === "user");
    if (hasUserTurn && missingTokens < countMaxReasoningTokens(previous) + MIN_MISSING_TOKENS) return undefined;
    // The earlier count must be that of a real tokenizer, and this request large enough to exceed a window.
    const isPlausible = previousTokens >= countMinInputTokens(previous);
    if (!isPlausible || previousTokens + JSON.stringify(added).length < MIN_WINDOW_TOKENS) return undefined;
    return `prompt_tokens went from ${previousTokens} to ${tokens} while the conversation grew by at least ${addedTokens}`;
  }
}

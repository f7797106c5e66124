import type { ModelApi } from "../../../orchestrator/model/config/apis.ts";
import type { TokenUsage } from "../../../orchestrator/model/usage.ts";
import { ANTHROPIC_MOCK } from "./anthropic.ts";
import type { ApiMock, MockReply, ScriptedReply } from "./api-mock.ts";
import { CHAT_MOCK, COMPLETION_MOCK } from "./chat.ts";
import { countTokens, listPrefixes, PromptCache } from "./prompt-cache.ts";
import { RESPONSES_MOCK } from "./responses.ts";

const API_MOCKS: Record<ModelApi, ApiMock> = {
  chat: CHAT_MOCK,
  completion: COMPLETION_MOCK,
  responses: RESPONSES_MOCK,
  anthropic: ANTHROPIC_MOCK,
};

/** A model of each API whose name selects that provider's cache breakpoints. */
export const MOCK_MODELS: Record<ModelApi, string> = {
  chat: "gpt-6-luna",
  completion: "base-model",
  responses: "gpt-6-luna",
  anthropic: "claude-sonnet-5-5",
};

/** A response in the form that `startModelServer` sends. */
interface MockResponse {
  status?: number;
  headers?: Record<string, string>;
  body: unknown;
}

interface MockOptions {
  contextTokens?: number;
  /** Answers with plain JSON even if the request asks for a stream. */
  ignoresStream?: boolean;
  /** For a gateway that serves another provider's model on this API. */
  cacheRule?: ApiMock["cacheRule"];
}

function refuseRequest(message: string): MockResponse {
  return { status: 400, body: { type: "error", error: { type: "invalid_request_error", message } } };
}

function formatEvent({ hasNamedEvents }: ApiMock, event: object): string {
  return `${hasNamedEvents ? `event: ${Reflect.get(event, "type")}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}

export function createStreamResponse(mock: ApiMock, reply: MockReply): MockResponse {
  const events = mock.createEvents(reply).map((event) => formatEvent(mock, event as object));
  const body = events.join("") + (mock.hasNamedEvents ? "" : "data: [DONE]\n\n");
  return { headers: { "content-type": "text/event-stream" }, body };
}

/** A provider that validates requests, checks reasoning signatures, and bills by its cache rules. */
export class ProviderMock {
  /** The usage of each reply. */
  readonly bills: TokenUsage[] = [];
  /** The message of each refused request. */
  readonly refusals: string[] = [];
  readonly #mock: ApiMock;
  readonly #getReply: (turn: number) => ScriptedReply;
  readonly #options: MockOptions;
  readonly #cache = new PromptCache();

  constructor(api: ModelApi, getReply: (turn: number) => ScriptedReply, options: MockOptions = {}) {
    this.#mock = API_MOCKS[api];
    this.#getReply = getReply;
    this.#options = options;
  }

  /** The share of all prompt tokens that was read from the cache. */
  get cachedShare(): number {
    const sumTokens = (name: "prompt" | "cached"): number => this.bills.reduce((sum, bill) => sum + bill[name], 0);
    return sumTokens("cached") / sumTokens("prompt");
  }

  /** The event that reports an overload in the middle of a stream. */
  get errorEvent(): string {
    return formatEvent(this.#mock, this.#mock.errorEvent);
  }

  /** The request handler for `startModelServer`. */
  readonly handleRequest = (request: { stream?: boolean }, { url = "" }: { url?: string }): MockResponse => {
    if (url !== this.#mock.path) return { status: 404, body: { error: { message: `No route ${url}` } } };
    const reply = this.#createReply(request as never);
    if (typeof reply === "string") {
      this.refusals.push(reply);
      return refuseRequest(reply);
    }
    this.bills.push(reply.usage);
    if (!request.stream || this.#options.ignoresStream) return { body: this.#mock.createBody(reply) };
    return createStreamResponse(this.#mock, reply);
  };

  /** Returns the reply, or the message with which the request is refused. */
  #createReply(request: never): MockReply | string {
    const problem = this.#mock.findProblem(request);
    if (problem) return problem;
    const prefixes = listPrefixes(this.#mock.listSegments(request));
    if (prefixes.some(({ signature }, index) => signature !== undefined && signature !== prefixes[index - 1]?.hash))
      return "Invalid `signature` in `thinking` block: the messages before it have changed.";
    const { contextTokens = Number.POSITIVE_INFINITY, cacheRule = this.#mock.cacheRule } = this.#options;
    const { tokens = 0, hash = "" } = prefixes.at(-1) ?? {};
    if (tokens > contextTokens) return `prompt is too long: ${tokens} tokens > ${contextTokens} maximum`;
    const turn = prefixes.filter(({ startsReply }) => startsReply).length;
    const scripted = this.#getReply(turn);
    const usage = {
      ...this.#cache.billPrompt(prefixes, cacheRule),
      completion: countTokens(JSON.stringify(scripted)),
      reasoning: countTokens(scripted.reasoning ?? ""),
    };
    return { ...scripted, turn, signature: hash, usage };
  }
}

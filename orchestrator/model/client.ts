import { HaltError, SuspectedOverflowError, ToolsUnsupportedError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";
import { sleepUnlessAborted } from "../platform/retry.ts";
import { splitCredentials, stripUrlCredentials } from "../platform/secrets.ts";
import type { ModelConfig } from "./config/model-entry.ts";
import { type PriceFunction, resolvePriceFunction } from "./cost/price.ts";
import { estimatePromptTokens, estimateReplyTokens, getReplyTokenLimit } from "./cost/token-estimates.ts";
import { classifyError, describeFailure, isResponseLost, type RequestFailure } from "./error-classification.ts";
import type { Feature } from "./features.ts";
import { RateLimiter } from "./middleware/rate-limiter.ts";
import { RATE_LIMIT_TIMEOUT_MS, RetryPolicy } from "./middleware/retry-policy.ts";
import type { BilledUsage, Model, ModelReply, ModelRequest } from "./model.ts";
import { OLLAMA_FINGERPRINT, PromptTruncationDetector } from "./prompt-truncation.ts";
import type { ModelResponse } from "./providers/provider.ts";
import { InterruptedStreamError } from "./proxy/proxied-request.ts";
import { allowsToolCalls, listChatMessages } from "./proxy/request-body.ts";
import { listStopSequences, toReplyContent } from "./reply-content.ts";
import { RequestParameters } from "./request-parameters.ts";
import { createTransport, type Transport } from "./transport.ts";
import type { TokenUsage } from "./usage.ts";

function getPromptLength(request: ModelRequest): number {
  if ("prompt" in request) return request.prompt.length;
  return request.messages.reduce((length, { content }) => length + content.length, 0);
}

/** A client for a model on any of the supported APIs. */
export class ModelClient implements Model {
  readonly name: string;
  readonly settings: Record<string, unknown>;
  readonly nativeTools: boolean;
  readonly #config: ModelConfig;
  readonly #host: Pick<Host, "env" | "notify">;
  readonly #transport: Transport;
  readonly #parameters: RequestParameters;
  readonly #truncationDetector = new PromptTruncationDetector();
  #rateLimiter: RateLimiter;
  #haltController = new AbortController();
  #price?: Promise<PriceFunction | undefined>;
  #lastResponseTime?: number;
  #maxReplyTokens = 0;
  #maxPromptLength = 0;
  #hasAcceptedTools = false;

  constructor(config: ModelConfig, host: Pick<Host, "env" | "notify">) {
    this.name = config.name;
    this.nativeTools = config.api !== "completion" && config.tool_calls === "native";
    this.#parameters = new RequestParameters(config, (message) => host.notify(message));
    this.settings = {
      model: config.model,
      api: config.api,
      tool_calls: this.nativeTools ? "native" : "text",
      ...(config.vision !== undefined && { vision: config.vision }),
      ...this.#parameters.configured,
    };
    this.#config = config;
    this.#host = host;
    this.#rateLimiter = new RateLimiter(config, (message) => host.notify(`${this.name}: ${message}`));
    this.#transport = createTransport(config, host.env);
  }

  getEffectiveSettings(): Record<string, unknown> {
    const base_url = stripUrlCredentials(this.#config.base_url).replace(/\/+$/, "");
    return {
      base_url,
      ...splitCredentials(this.#parameters.sent).fields,
      refused: [...this.#parameters.refused].sort(),
    };
  }

  restoreSettings({ refused }: Record<string, unknown>): void {
    this.#parameters.restoreRefused(Array.isArray(refused) ? refused.map(String) : []);
  }

  getPriceFunction(): Promise<PriceFunction | undefined> {
    this.#price ??= resolvePriceFunction(this.#config);
    return this.#price;
  }

  shareRateLimiter(other: Model): void {
    const getEndpointKey = (client: ModelClient): string =>
      `${client.getEffectiveSettings().base_url} ${client.#config.model}`;
    if (!(other instanceof ModelClient) || getEndpointKey(other) !== getEndpointKey(this)) return;
    other.#rateLimiter.lowerLimits(this.#config);
    this.#rateLimiter = other.#rateLimiter;
  }

  async generate(
    request: ModelRequest,
    signal: AbortSignal,
    onResponseLost?: (billed?: BilledUsage) => Promise<void>,
  ): Promise<ModelReply> {
    const haltController = this.#haltController;
    try {
      return await this.#sendWithRetries(request, signal, haltController.signal, onResponseLost);
    } catch (error) {
      // Abort the queued requests, which would fail with the same error. Requests in flight are already billed, so they
      // continue.
      if (error instanceof HaltError && !haltController.signal.aborted) {
        this.#haltController = new AbortController();
        haltController.abort(error);
      }
      throw error;
    }
  }

  async #sendWithRetries(
    request: ModelRequest,
    signal: AbortSignal,
    haltSignal: AbortSignal,
    onResponseLost?: (billed?: BilledUsage) => Promise<void>,
  ): Promise<ModelReply> {
    const { proxied } = request;
    const stops = proxied ? [] : listStopSequences(request, this.#config);
    const tools = "tools" in request && this.#config.api !== "completion" ? request.tools : undefined;
    const startTime = performance.now();
    const waitSignal = AbortSignal.any([signal, haltSignal]);
    const retries = new RetryPolicy(this.#config);
    const { refused } = this.#parameters;
    const omittedFeatures = new Set<Feature>();
    for (;;) {
      if (tools && refused.has("tools")) throw new ToolsUnsupportedError();
      const releasePermit = await this.#rateLimiter.acquirePermit(this.#estimateTokens(request), waitSignal);
      const { stop: _stop, ...parameters } = this.#parameters.sent;
      const stop = stops.length > 0 && !refused.has("stop") ? stops : undefined;
      const usedFeatures = new Set<Feature>();
      const useFeature = (feature: Feature): boolean => {
        if (this.#parameters.isFeatureEnabled(feature) && !omittedFeatures.has(feature)) usedFeatures.add(feature);
        return usedFeatures.has(feature);
      };
      const sendTime = performance.now();
      const result = await this.#transport({ request, parameters, stop, useFeature }, signal).catch(async (error) => {
        releasePermit({});
        // After an abort, the server may still generate and bill the reply.
        if (signal.aborted) await onResponseLost?.();
        throw error;
      });
      const timings = { waitedMs: Math.round(sendTime - startTime), tookMs: Math.round(performance.now() - sendTime) };
      if ("blocks" in result) {
        releasePermit({ answered: true, tokens: result.usage && result.usage.prompt + result.usage.completion });
        this.#hasAcceptedTools ||= Boolean(tools);
        await this.#assertWholePrompt(request, result, onResponseLost);
        return { ...(await this.#buildReply(request, result, stops)), ...timings };
      }
      const classification = classifyError(result, proxied ? {} : { ...parameters, tools, stop }, usedFeatures);
      // The client of a proxied request chooses its parameters, and corrects them itself.
      if (proxied) proxied.rejection = result.status ? { status: result.status, text: result.text } : undefined;
      const limited = classification.kind === "rate_limit";
      const { retryAfterMs, usage } = result;
      releasePermit({ limited, retryAfterMs: Number(retryAfterMs) < RATE_LIMIT_TIMEOUT_MS ? retryAfterMs : undefined });
      // An unparsable tool call is the model's failure. Throwing would remove the instance from the score's
      // denominator.
      if (classification.kind === "unreadable_call") {
        const reply = await this.#buildReply(request, { blocks: [], truncated: false, usage }, []);
        return { ...reply, ...timings, unreadableCall: result.text };
      }
      if (usage) await onResponseLost?.(await this.#priceUsage(usage));
      else if (classification.kind !== "unreachable" && isResponseLost(result)) await onResponseLost?.();
      if (classification.kind === "parameter") {
        this.#parameters.dropParameter(classification.name);
      } else if (classification.kind === "feature") {
        if (classification.isPermanent) this.#parameters.disableFeature(classification.name);
        else omittedFeatures.add(classification.name);
      } else if (classification.kind === "tools" && !this.#hasAcceptedTools) {
        // Once the server has accepted tools, a single rejection must not switch the run to the text protocol.
        this.#parameters.dropParameter("tools");
        throw new ToolsUnsupportedError(describeFailure(result));
      } else if (classification.kind === "refused" && this.#mayOverflow(request, result)) {
        throw new SuspectedOverflowError(`${this.name} failed: ${describeFailure(result)}`);
      } else {
        const waitMs = retries.getRetryDelayMs(result, classification, this.#lastResponseTime);
        if (proxied?.forwardedLength)
          throw new InterruptedStreamError(`${this.name} failed: ${describeFailure(result)}`);
        const description = describeFailure(result).slice(0, 200);
        this.#host.notify(`${this.name}: ${description}; waiting ${(waitMs / 1000).toFixed(1)} s to try again`);
        await sleepUnlessAborted(waitMs, waitSignal);
      }
    }
  }

  /** Returns what a request counts against `tokens_per_minute` until the server reports its usage. */
  #estimateTokens(request: ModelRequest): number {
    if (!this.#rateLimiter.hasTokenLimit) return 0;
    // Anthropic's default limit is far above a usual reply.
    const isDefaultLimit = this.#config.api === "anthropic" && this.#config.max_tokens === undefined;
    const replyLimit = isDefaultLimit ? undefined : getReplyTokenLimit(this);
    return estimatePromptTokens(request) + (replyLimit ?? this.#maxReplyTokens);
  }

  /** Whether `request` may have more tokens than any accepted prompt. Characters per token vary about twofold. */
  #mayOverflow(request: ModelRequest, { status }: RequestFailure): boolean {
    // Another status is a limit of the account, on which a score must not depend.
    if (status !== 400 && status !== 422) return false;
    return this.#maxPromptLength > 0 && getPromptLength(request) > this.#maxPromptLength / 2;
  }

  async #assertWholePrompt(
    request: ModelRequest,
    response: ModelResponse,
    onResponseLost?: (billed?: BilledUsage) => Promise<void>,
  ): Promise<void> {
    const { proxied } = request;
    // A proxied request may ask another server to drop messages, and its count may fall when it leaves out its tools.
    if (proxied && (response.fingerprint !== OLLAMA_FINGERPRINT || !allowsToolCalls(proxied.body))) return;
    const sentRequest = proxied ? { messages: listChatMessages(proxied.body) } : request;
    const evidence = this.#truncationDetector.findTruncation(sentRequest, response);
    if (!evidence) return;
    await onResponseLost?.(await this.#priceUsage(response.usage));
    throw new HaltError(
      `The server of ${this.name} drops part of the prompt without an error: ${evidence}. Give it a larger context ` +
        "window, as in OLLAMA_CONTEXT_LENGTH=32768 ollama serve, and run the same command again.",
      "input",
    );
  }

  async #priceUsage(usage: TokenUsage | undefined): Promise<BilledUsage> {
    if (!usage) return { promptTokens: null, completionTokens: null, cost: null };
    return {
      promptTokens: usage.prompt,
      completionTokens: usage.completion,
      cacheReadTokens: usage.cached,
      cacheWriteTokens: usage.cacheWrite,
      reasoningTokens: usage.reasoning,
      cost: usage.providerCost ?? (await this.getPriceFunction())?.(usage) ?? null,
    };
  }

  async #buildReply(
    request: ModelRequest,
    response: ModelResponse,
    stops: string[],
  ): Promise<Omit<ModelReply, "waitedMs">> {
    const { usage } = response;
    this.#lastResponseTime = performance.now();
    this.#maxReplyTokens = Math.max(this.#maxReplyTokens, usage?.completion ?? 0);
    this.#maxPromptLength = Math.max(this.#maxPromptLength, getPromptLength(request));
    const estimate = usage
      ? undefined
      : { prompt: estimatePromptTokens(request), completion: estimateReplyTokens(toReplyContent(response, [])) };
    const content = { ...toReplyContent(response, stops), ...(response.raw && { raw: response.raw }) };
    return { ...content, ...(await this.#priceUsage(usage)), ...(estimate && { estimate }) };
  }
}

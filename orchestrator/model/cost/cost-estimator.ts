import type { ReplyUsage } from "../../trajectory/journals.ts";
import type { Model } from "../model.ts";
import type { CostEstimate } from "./budget.ts";
import type { PriceFunction } from "./price.ts";
import { getConfiguredTokenLimit, getReplyTokenLimit, MAX_PROMPT_FACTOR, MAX_REPLY_TOKENS } from "./token-estimates.ts";

/** What determines the cost of a request before it is sent. */
export interface RequestSize {
  /** The result of `estimatePromptTokens`, or of `estimateTokens` for a raw body. */
  promptTokens: number;
  /** The token limit that the request carries. By default that of the model's effective settings. */
  replyTokenLimit?: number;
}

/** Estimates the cost of one model's requests from its price and the usage of its earlier replies. */
export class CostEstimator {
  readonly #model: Model;
  readonly #price: PriceFunction;
  #maxReplyTokens = 0;
  #replyCount = 0;
  #totalReplyTokens = 0;
  /** The largest amount by which the server's prompt token count has exceeded the estimate. */
  #maxPromptUnderestimate = 0;
  /** The largest ratio of a reply's cost to the uncached price of its tokens: cache writes and gateways raise it. */
  #maxPriceFactor = 1;
  /** The largest cost that the provider has billed for a reply whose tokens have no price. */
  #maxUnpricedCost = 0;

  constructor(model: Model, price: PriceFunction) {
    this.#model = model;
    this.#price = price;
  }

  get isFree(): boolean {
    return this.#computeCost(1, 1) === 0;
  }

  /** Returns the amount charged to a budget for a reply. It is an estimate if the server reported no token counts. */
  getChargedCost({ cost, promptTokens, completionTokens, estimate }: ReplyUsage): number {
    const prompt = promptTokens ?? estimate?.prompt ?? 0;
    return cost ?? this.#price({ prompt, completion: completionTokens ?? estimate?.completion ?? 0, cached: 0 });
  }

  recordUsage({ cost, promptTokens, completionTokens, estimate }: ReplyUsage): void {
    const tokens = completionTokens ?? estimate?.completion ?? 0;
    this.#maxReplyTokens = Math.max(this.#maxReplyTokens, tokens);
    this.#totalReplyTokens += tokens;
    if (estimate)
      this.#maxPromptUnderestimate = Math.max(this.#maxPromptUnderestimate, (promptTokens ?? 0) - estimate.prompt);
    this.#replyCount++;
    if (!cost || typeof promptTokens !== "number") return;
    const uncachedPrice = this.#price({ prompt: promptTokens, completion: tokens, cached: 0 });
    if (uncachedPrice > 0) this.#maxPriceFactor = Math.max(this.#maxPriceFactor, cost / uncachedPrice);
    else this.#maxUnpricedCost = Math.max(this.#maxUnpricedCost, cost);
  }

  /**
   * `expectedLength` selects the reply for which a request without a user's token limit must have budget to start.
   * `maxCost` does not depend on it, nor on short earlier replies, which say nothing about the next.
   */
  estimateCost(size: RequestSize, expectedLength: "longest" | "mean"): CostEstimate {
    const userLimit = getConfiguredTokenLimit(this.#model) ?? 0;
    const replyTokens =
      expectedLength === "longest"
        ? Math.max(userLimit, this.#maxReplyTokens)
        : userLimit || this.#totalReplyTokens / Math.max(1, this.#replyCount);
    const requiredCost = this.#computeCost(size.promptTokens + this.#maxPromptUnderestimate, replyTokens);
    // Until a reply shows otherwise, the server may bill reasoning beyond the token limit.
    const minReplyTokens = this.#replyCount === 0 ? MAX_REPLY_TOKENS : 0;
    const maxCost = this.#maxUnpricedCost > 0 ? Number.POSITIVE_INFINITY : this.estimateMaxCost(size, minReplyTokens);
    return { requiredCost, maxCost: Math.max(requiredCost, maxCost) };
  }

  /** Returns the upper bound on a request's tokens. */
  estimateMaxTokens({ promptTokens, replyTokenLimit }: RequestSize): { prompt: number; completion: number } {
    const limit = replyTokenLimit ?? getReplyTokenLimit(this.#model);
    const longest = this.#maxReplyTokens;
    return {
      prompt: Math.ceil(promptTokens * MAX_PROMPT_FACTOR + this.#maxPromptUnderestimate),
      completion: limit && longest <= limit ? limit : Math.max(MAX_REPLY_TOKENS, 2 * longest),
    };
  }

  /** Returns the upper bound on a request's cost: the whole prompt is written to the cache, and the reply is maximal. */
  estimateMaxCost(size: RequestSize, minReplyTokens = 0): number {
    const { prompt, completion: maxReplyTokens } = this.estimateMaxTokens(size);
    const completion = Math.max(maxReplyTokens, minReplyTokens);
    const surchargedTokens = { prompt, completion, cached: 0, cacheWrite: prompt, reasoning: completion };
    return Math.max(this.#computeCost(prompt, completion), this.#price(surchargedTokens));
  }

  #computeCost(prompt: number, completion: number): number {
    return this.#price({ prompt, completion, cached: 0 }) * this.#maxPriceFactor + this.#maxUnpricedCost;
  }
}

import type { Model, ModelRequest } from "../model.ts";
import { ASSUMED_REPLY_TOKENS, estimatePromptTokens, getReplyTokenLimit } from "./token-estimates.ts";

/** `estimatePromptTokens` overestimates: it assumes three bytes per token, and English has about five. */
const LOWER_BOUND_FACTOR = 0.6;
const SHORT_REPLY_TOKENS = 50;

export type EstimateBound = "low" | "high";
type EstimateRange = Record<EstimateBound, number>;

/** The estimated usage of one model. `cost` is `null` if its price is unknown. */
export interface UsageEstimate {
  model: string;
  requests: EstimateRange;
  prompt_tokens: EstimateRange;
  completion_tokens: EstimateRange;
  cost: EstimateRange | null;
  /** The reply length used for the upper bound, and whether a token limit enforces it. */
  reply_tokens: number;
  reply_limited: boolean;
}

/** Accumulates a lower and an upper bound on the requests that a model would receive. */
export class UsageEstimator {
  /** The first request passed to `addRequest`. */
  firstRequest?: ModelRequest;
  readonly #model: Model;
  readonly #replyTokens: EstimateRange;
  readonly #requests: Record<EstimateBound, Map<number, number>> = { low: new Map(), high: new Map() };

  constructor(model: Model) {
    const high = getReplyTokenLimit(model) ?? ASSUMED_REPLY_TOKENS;
    this.#model = model;
    this.#replyTokens = { low: Math.min(SHORT_REPLY_TOKENS, high), high };
  }

  getReplyTokens(bound: EstimateBound): number {
    return this.#replyTokens[bound];
  }

  /** `extraTokens` are prompt tokens that the real request would contain in addition to `request`. */
  addRequest(bound: EstimateBound, request: ModelRequest, extraTokens = 0): void {
    this.firstRequest ??= request;
    const tokens = Math.ceil(estimatePromptTokens(request) * (bound === "low" ? LOWER_BOUND_FACTOR : 1) + extraTokens);
    this.#requests[bound].set(tokens, (this.#requests[bound].get(tokens) ?? 0) + 1);
  }

  async estimateUsage(): Promise<UsageEstimate> {
    const price = await this.#model.getPriceFunction?.();
    // A price may depend on the prompt length, so each request is priced separately.
    const sumRange = (measure: (prompt: number, completion: number) => number): EstimateRange => {
      const sumForBound = (bound: EstimateBound): number =>
        [...this.#requests[bound]].reduce(
          (sum, [prompt, requestCount]) => sum + requestCount * measure(prompt, this.#replyTokens[bound]),
          0,
        );
      return { low: sumForBound("low"), high: sumForBound("high") };
    };
    const requests = sumRange(() => 1);
    const priceFunction = price ?? (requests.high === 0 ? () => 0 : undefined);
    return {
      model: this.#model.name,
      requests,
      prompt_tokens: sumRange((prompt) => prompt),
      completion_tokens: sumRange((_, completion) => completion),
      cost: priceFunction ? sumRange((prompt, completion) => priceFunction({ prompt, completion, cached: 0 })) : null,
      reply_tokens: this.#replyTokens.high,
      reply_limited: getReplyTokenLimit(this.#model) !== undefined,
    };
  }
}

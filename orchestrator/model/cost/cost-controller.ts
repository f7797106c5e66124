import { HaltError, InputError } from "../../platform/errors.ts";
import type { ReplyUsage } from "../../trajectory/journals.ts";
import type { LostRequest } from "../../trajectory/lost-requests.ts";
import type { ReplyCache } from "../middleware/reply-cache.ts";
import type { Model, ModelReply, ModelRequest } from "../model.ts";
import { getBodyTokenLimit } from "../proxy/proxied-request.ts";
import { Budget } from "./budget.ts";
import { CostEstimator, type RequestSize } from "./cost-estimator.ts";
import { formatCost } from "./format-cost.ts";
import { InstanceBudget } from "./instance-budget.ts";
import type { PriceFunction } from "./price.ts";
import { RequestReservation, type ReservationContext } from "./request-reservation.ts";
import {
  estimatePromptTokens,
  estimateReplyTokens,
  getConfiguredTokenLimit,
  MAX_REPLY_TOKENS,
} from "./token-estimates.ts";

export interface CostControllerOptions {
  /** Limit in US dollars on all requests through this controller, including the prior cost of the same runs. */
  maxCost?: number;
  /** Limit in US dollars for each instance and sample, across all its roles and attempts. */
  maxInstanceCost?: number;
  cache?: ReplyCache;
}

export interface RequestContext extends ReservationContext {
  /** Distinguishes identical requests that must each get a separate reply. */
  cacheKey: unknown;
}

/** Sends a command's model requests within its cost limits, or serves them from the reply cache. */
export class CostController {
  readonly cache?: ReplyCache;
  readonly budget?: Budget;
  readonly maxInstanceCost?: number;
  /** The requests of unknown cost, and the part of `budget.spent` that is charged for them. */
  readonly lostRequests = { count: 0, maxCost: 0 };
  readonly #pricing = new Map<Model, { price?: PriceFunction; estimator: CostEstimator }>();
  readonly #countedSources = new Set<string>();

  constructor({ maxCost, maxInstanceCost, cache }: CostControllerOptions = {}) {
    this.cache = cache;
    this.maxInstanceCost = maxInstanceCost;
    if (maxCost === undefined) return;
    const budget: Budget = new Budget(maxCost, (requiredCost) => {
      const state = `${this.#describeSpending(budget)}, and the next request may cost ${formatCost(requiredCost)}`;
      const message = `The cost limit of ${formatCost(maxCost)} is reached: ${state}. Raise --max-cost.`;
      const error = new HaltError(message, "budget");
      // Nothing is in flight now, so the amount in the message is final if no cheaper request follows.
      budget.closeBudget(error);
      return error;
    });
    this.budget = budget;
  }

  get isLimited(): boolean {
    return this.budget !== undefined || this.maxInstanceCost !== undefined;
  }

  /** Throws `InputError` if a cost limit is set and the model's price is unknown. */
  async registerModel(model: Model): Promise<void> {
    if (!this.isLimited || (await this.#getPricing(model)).price) return;
    throw new InputError(
      `A cost limit cannot be enforced, since the price of "${model.name}" is unknown.\n` +
        "Give its entry in the models file a price, or pass --price INPUT,OUTPUT in US dollars per million tokens. " +
        "That flag is for --model: another model as evaluator needs the entry.",
    );
  }

  /** Adds the cost of the replies and lost requests of earlier commands. Each `sourceId` is counted once. */
  async addPriorCost(
    sourceId: string,
    model: Model | undefined,
    replies: AsyncIterable<ReplyUsage> | ReplyUsage[],
    lostRequests: LostRequest[] = [],
  ): Promise<void> {
    if (!this.budget || this.#countedSources.has(sourceId)) return;
    this.#countedSources.add(sourceId);
    const estimator = model && (await this.#getPricing(model)).estimator;
    const getChargedCost = (usage: ReplyUsage): number => estimator?.getChargedCost(usage) ?? usage.cost ?? 0;
    for await (const reply of replies) {
      this.budget.spent += getChargedCost(reply);
      estimator?.recordUsage(reply);
    }
    for (const { charge, billed } of lostRequests) {
      this.budget.spent += getChargedCost(charge);
      if (!billed) this.#countLostRequest(getChargedCost(charge));
    }
  }

  /**
   * Returns an instance's budget with its earlier usage already charged, or `undefined` if there is no per-instance
   * limit.
   */
  createInstanceBudget(
    priorUsage: { model: Model; replies: ReplyUsage[] }[],
    lostRequests: LostRequest[] = [],
  ): InstanceBudget | undefined {
    if (this.maxInstanceCost === undefined) return undefined;
    const budget = new InstanceBudget(this.maxInstanceCost);
    for (const { model, replies } of priorUsage) {
      const price = this.#pricing.get(model)?.price;
      const estimator = price && budget.getEstimator(model, price);
      for (const reply of replies) {
        budget.spent += estimator?.getChargedCost(reply) ?? reply.cost ?? 0;
        estimator?.recordUsage(reply);
      }
    }
    for (const { instance_cost = 0 } of lostRequests) budget.spent += instance_cost;
    return budget;
  }

  /**
   * Waits until a request of `size` fits the cost limits, and journals it. The caller then sends it, and settles or
   * disposes of the result. Throws `HaltError` at the run's limit and `CostLimitError` at the instance's.
   */
  async reserveRequest(model: Model, size: RequestSize, context: ReservationContext): Promise<RequestReservation> {
    const { price, estimator } = await this.#getPricing(model);
    const reservation = new RequestReservation(size, context, {
      isPriced: price !== undefined,
      runBudget: this.budget,
      runEstimator: estimator,
      instanceEstimator: price && context.budget?.getEstimator(model, price),
      onCostUnknown: (maxCost) => this.#countLostRequest(maxCost),
    });
    await reservation.reserveAttempt();
    return reservation;
  }

  /** Throws the errors of `reserveRequest`, and propagates the model's. */
  async generateWithinBudget(model: Model, request: ModelRequest, context: RequestContext): Promise<ModelReply> {
    const cached = await this.cache?.findReply(model, request, context.cacheKey);
    if (cached) return cached;
    const startTime = performance.now();
    const prompt = estimatePromptTokens(request);
    const replyTokenLimit =
      request.proxied &&
      (getConfiguredTokenLimit(model) ?? getBodyTokenLimit(request.proxied.body) ?? MAX_REPLY_TOKENS);
    using reservation = await this.reserveRequest(model, { promptTokens: prompt, replyTokenLimit }, context);
    const waitedMs = Math.round(performance.now() - startTime);
    const modelReply = await model.generate(request, context.signal, async (billed) => {
      reservation.settleLostAttempt(billed?.promptTokens === null ? undefined : billed);
      context.signal.throwIfAborted();
      await reservation.reserveAttempt();
    });
    const reply = this.isLimited
      ? {
          ...modelReply,
          estimate: { prompt, completion: estimateReplyTokens(modelReply) },
          waitedMs: modelReply.waitedMs + waitedMs,
        }
      : modelReply;
    reservation.settleReply(reply);
    await this.cache?.storeReply(model, request, context.cacheKey, reply);
    return reply;
  }

  async #getPricing(model: Model): Promise<{ price?: PriceFunction; estimator: CostEstimator }> {
    const price = this.#pricing.has(model) ? undefined : await model.getPriceFunction?.();
    return this.#pricing.getOrInsertComputed(model, () => ({
      price,
      estimator: new CostEstimator(model, price ?? (() => 0)),
    }));
  }

  #countLostRequest(maxCost: number): void {
    this.lostRequests.count++;
    this.lostRequests.maxCost += maxCost;
  }

  #describeSpending({ spent }: Budget): string {
    const { count, maxCost } = this.lostRequests;
    if (count === 0) return `${formatCost(spent)} is spent`;
    // Subtracting the sums can leave a floating-point residue in place of 0.
    const knownCost = Math.max(0, Number((spent - maxCost).toFixed(9)));
    const requests = count === 1 ? "1 lost request" : `${count} lost requests`;
    return `at least ${formatCost(knownCost)} is spent, ${requests} may have cost up to ${formatCost(maxCost)} more`;
  }
}

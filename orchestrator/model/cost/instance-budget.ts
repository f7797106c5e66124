import { CostLimitError } from "../../platform/errors.ts";
import type { Model } from "../model.ts";
import { Budget } from "./budget.ts";
import { CostEstimator } from "./cost-estimator.ts";
import { formatCost } from "./format-cost.ts";
import type { PriceFunction } from "./price.ts";

/**
 * The cost limit of one sample of one instance. It estimates from that sample's replies alone, so that the step at
 * which it stops the agent depends neither on other instances nor on a resume.
 */
export class InstanceBudget extends Budget {
  readonly #estimators = new Map<Model, CostEstimator>();

  constructor(limit: number) {
    const message = `The next reply could exceed the limit of ${formatCost(limit)} for an instance. Raise --max-instance-cost.`;
    super(limit, () => new CostLimitError(message));
  }

  getEstimator(model: Model, price: PriceFunction): CostEstimator {
    return this.#estimators.getOrInsertComputed(model, () => new CostEstimator(model, price));
  }
}

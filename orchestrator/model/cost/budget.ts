import { EventEmitter, once } from "node:events";

/** Absorbs floating-point error in sums of prices, so that spending exactly the limit is allowed. */
const ROUNDING_TOLERANCE = 1e-9;

/** The estimated cost of a request, in US dollars. */
export interface CostEstimate {
  /** The upper bound, which is reserved while the request is in flight. */
  maxCost: number;
  /** The unreserved budget that the request requires to start. At most `maxCost`. */
  requiredCost: number;
}

/**
 * A cost limit that includes reservations for the requests in flight. A request starts only if the limit covers the
 * upper bounds of all the others, so the total can exceed the limit only by the request that started last.
 */
export class Budget {
  readonly limit: number;
  /** Includes the charges for lost requests. */
  spent = 0;
  readonly #createLimitError: (requiredCost: number) => Error;
  readonly #reservations = new Set<CostEstimate>();
  readonly #events = new EventEmitter().setMaxListeners(0);
  #closingError?: Error;

  constructor(limit: number, createLimitError: (requiredCost: number) => Error) {
    this.limit = limit;
    this.#createLimitError = createLimitError;
  }

  /**
   * Waits until the estimate fits the budget together with all other reservations. Throws the limit error if it does
   * not fit once they are all settled. Returns a callback that releases the reservation and charges the actual cost.
   */
  async reserveCost(getEstimate: () => CostEstimate, signal: AbortSignal): Promise<(cost: number) => void> {
    for (;;) {
      if (this.#closingError) throw this.#closingError;
      const estimate = { ...getEstimate() };
      const reservedCost = this.#reservations.values().reduce((sum, { maxCost }) => sum + maxCost, 0);
      if (this.spent + reservedCost + estimate.requiredCost <= this.limit + ROUNDING_TOLERANCE) {
        this.#reservations.add(estimate);
        return (cost) => {
          this.spent += cost;
          this.#reservations.delete(estimate);
          this.#events.emit("settled");
        };
      }
      if (this.#reservations.size === 0) throw this.#createLimitError(estimate.requiredCost);
      await once(this.#events, "settled", { signal });
    }
  }

  /** Makes every later reservation throw `error`. */
  closeBudget(error: Error): void {
    this.#closingError = error;
  }
}

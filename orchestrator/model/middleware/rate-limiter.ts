import type { ModelEntry } from "../config/model-entry.ts";

const MINUTE_MS = 60_000;

export type RateLimits = Pick<ModelEntry, "requests_per_minute" | "tokens_per_minute">;

/** The outcome of one attempt. */
export interface AttemptOutcome {
  /** The server responded with a rate-limit error. */
  limited?: boolean;
  retryAfterMs?: number;
  answered?: boolean;
  /** The actual token usage, if known. */
  tokens?: number;
}

interface Waiter {
  tokens: number;
  grantPermit(releasePermit: (outcome: AttemptOutcome) => void): void;
}

/**
 * Admits one model's requests in FIFO order: evenly spaced, within the tokens-per-minute limit, and with adaptive
 * concurrency. The concurrency halves on a rate-limit error and grows by one for each full round of successful replies.
 */
export class RateLimiter {
  readonly #rateLimits: RateLimits = {};
  readonly #notify: (message: string) => void;
  readonly #waiters = new Set<Waiter>();
  /** The requests of the last minute, oldest first. */
  readonly #window: { startTime: number; tokens: number }[] = [];
  #concurrency = Number.POSITIVE_INFINITY;
  #inFlightCount = 0;
  #reductionCount = 0;
  #nextSendTime = 0;
  #timer?: NodeJS.Timeout;
  #hasNotified = false;

  constructor(rateLimits: RateLimits, notify: (message: string) => void) {
    this.lowerLimits(rateLimits);
    this.#notify = notify;
  }

  get hasTokenLimit(): boolean {
    return this.#rateLimits.tokens_per_minute !== undefined;
  }

  /** Lowers each limit to the minimum of its current and given values. */
  lowerLimits(rateLimits: RateLimits): void {
    for (const name of ["requests_per_minute", "tokens_per_minute"] as const) {
      const limit = rateLimits[name];
      if (limit) this.#rateLimits[name] = Math.min(limit, this.#rateLimits[name] ?? limit);
    }
  }

  /** Waits until the request may be sent. Call the returned function exactly once, when the attempt has ended. */
  acquirePermit(tokens: number, signal: AbortSignal): Promise<(outcome: AttemptOutcome) => void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const cancelWait = (): void => {
        this.#waiters.delete(waiter);
        reject(signal.reason);
        this.#processQueue();
      };
      const waiter: Waiter = {
        tokens,
        grantPermit: (releasePermit) => {
          signal.removeEventListener("abort", cancelWait);
          resolve(releasePermit);
        },
      };
      signal.addEventListener("abort", cancelWait, { once: true });
      this.#waiters.add(waiter);
      this.#processQueue();
    });
  }

  #processQueue(): void {
    clearTimeout(this.#timer);
    for (const waiter of this.#waiters) {
      if (this.#inFlightCount + 1 > this.#concurrency) return;
      const now = performance.now();
      const waitMs = Math.max(this.#nextSendTime, this.#getTokenAvailabilityTime(waiter.tokens, now)) - now;
      if (waitMs > 0) {
        this.#notifyLimitsOnce();
        this.#timer = setTimeout(() => this.#processQueue(), Math.min(waitMs, MINUTE_MS));
        return;
      }
      this.#waiters.delete(waiter);
      waiter.grantPermit(this.#startRequest(waiter.tokens, now));
    }
  }

  /**
   * Returns the time at which `tokens` fit in the one-minute window. A request above the limit waits for an empty
   * window.
   */
  #getTokenAvailabilityTime(tokens: number, now: number): number {
    const limit = this.#rateLimits.tokens_per_minute;
    if (limit === undefined) return 0;
    while ((this.#window[0]?.startTime ?? now) <= now - MINUTE_MS) this.#window.shift();
    let used = tokens;
    const blocking = this.#window.findLast((earlier) => {
      used += earlier.tokens;
      return earlier.tokens > 0 && used > limit;
    });
    return blocking ? blocking.startTime + MINUTE_MS : 0;
  }

  #startRequest(estimate: number, now: number): (outcome: AttemptOutcome) => void {
    const windowEntry = { startTime: now, tokens: estimate };
    const reductionCount = this.#reductionCount;
    if (this.hasTokenLimit) this.#window.push(windowEntry);
    this.#nextSendTime = now + MINUTE_MS / (this.#rateLimits.requests_per_minute ?? Number.POSITIVE_INFINITY);
    this.#inFlightCount++;
    return ({ limited, retryAfterMs, answered, tokens }) => {
      windowEntry.tokens = tokens ?? (limited ? 0 : estimate);
      if (limited && retryAfterMs) this.#nextSendTime = Math.max(this.#nextSendTime, performance.now() + retryAfterMs);
      // Rate-limit errors of requests sent before the last reduction must not reduce the concurrency again.
      if (limited && reductionCount === this.#reductionCount) this.#reduceConcurrency();
      else if (answered && this.#inFlightCount + 1 > this.#concurrency) this.#concurrency += 1 / this.#concurrency;
      this.#inFlightCount--;
      this.#processQueue();
    };
  }

  #reduceConcurrency(): void {
    const reducedConcurrency = Math.max(1, Math.floor(this.#inFlightCount / 2));
    if (reducedConcurrency < this.#inFlightCount)
      this.#notify(`sending ${reducedConcurrency} at a time, and more as the server allows`);
    this.#concurrency = reducedConcurrency;
    this.#reductionCount++;
  }

  #notifyLimitsOnce(): void {
    const limits = Object.entries(this.#rateLimits).map(([name, limit]) => `${limit} ${name.replaceAll("_", " ")}`);
    if (!this.#hasNotified && limits.length > 0) this.#notify(`limiting requests to ${limits.join(" and ")}`);
    this.#hasNotified = true;
  }
}

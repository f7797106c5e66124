import { setTimeout as sleep } from "node:timers/promises";

export interface RetryPolicy {
  /** The delay before each retry, so there is one attempt more than there are delays. */
  delaysMs: number[];
  isRetryable(error: unknown): boolean;
  signal?: AbortSignal;
}

/** Waits for `delayMs`. Throws the reason of `signal`, where `setTimeout` itself would wrap it in an `AbortError`. */
export async function sleepUnlessAborted(delayMs: number, signal?: AbortSignal): Promise<void> {
  await sleep(delayMs, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Repeats `operation` until it succeeds. Throws its last error, or the reason of `signal` once that has aborted. */
export async function retryWithBackoff<T>(
  operation: () => Promise<T>,
  { delaysMs, isRetryable, signal }: RetryPolicy,
): Promise<T> {
  for (let retryIndex = 0; ; retryIndex++) {
    try {
      return await operation();
    } catch (error) {
      signal?.throwIfAborted();
      const delayMs = delaysMs[retryIndex];
      if (delayMs === undefined || !isRetryable(error)) throw error;
      await sleepUnlessAborted(delayMs, signal);
    }
  }
}

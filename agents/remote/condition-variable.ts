import { EventEmitter, once } from "node:events";

/** Lets callers wait for a state change. */
export class ConditionVariable {
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  notifyWaiters(): void {
    this.#emitter.emit("change");
  }

  /**
   * Calls `getValue` now and after each notification until it returns a value. Returns `undefined` after `timeoutMs`.
   */
  async waitUntil<T>(getValue: () => T | undefined, timeoutMs: number, signal: AbortSignal): Promise<T | undefined> {
    let expired = false;
    const timer = setTimeout(() => {
      expired = true;
      this.notifyWaiters();
    }, timeoutMs);
    try {
      for (;;) {
        const value = getValue();
        if (value !== undefined || expired) return value;
        await once(this.#emitter, "change", { signal });
      }
    } finally {
      clearTimeout(timer);
    }
  }
}

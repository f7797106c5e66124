/** A longer delay overflows `setTimeout`, which then fires at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** A timeout that ends with its scope: once disposed, only `parentSignals` can abort `signal`. */
export class Deadline implements Disposable {
  /** Aborts after `timeoutMs`, or when one of `parentSignals` does. */
  readonly signal: AbortSignal;
  readonly #controller = new AbortController();
  readonly #timer: NodeJS.Timeout;

  constructor(timeoutMs: number, ...parentSignals: AbortSignal[]) {
    const { signal } = this.#controller;
    this.signal = parentSignals.length > 0 ? AbortSignal.any([...parentSignals, signal]) : signal;
    this.#timer = setTimeout(() => this.#controller.abort(), Math.min(timeoutMs, MAX_TIMEOUT_MS));
  }

  get hasExpired(): boolean {
    return this.#controller.signal.aborted;
  }

  /** Starts the whole timeout again from now. */
  restart(): void {
    this.#timer.refresh();
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }
}

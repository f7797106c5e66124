import type { PriceFunction } from "../model/cost/price.ts";
import type { Model, ModelReply } from "../model/model.ts";
import { HaltError } from "../platform/errors.ts";

/**
 * A model that cannot be called, for example without an API key. Journaled responses are reused; a new request halts
 * the run.
 */
export class UnavailableModel implements Model {
  readonly name: string;
  readonly settings: Record<string, unknown>;
  readonly nativeTools: boolean;
  /** The error message, which tells the user how to make the model available. */
  readonly reason: string;
  readonly #configuredModel?: Model;
  #effectiveSettings: Record<string, unknown>;

  /** `configuredModel` supplies the name, settings and price, if they are known. */
  constructor(reason: string, configuredModel?: Model) {
    this.name = configuredModel?.name ?? "";
    this.settings = configuredModel?.settings ?? {};
    this.nativeTools = configuredModel?.nativeTools ?? false;
    this.reason = reason;
    this.#configuredModel = configuredModel;
    this.#effectiveSettings = configuredModel?.getEffectiveSettings() ?? {};
  }

  getEffectiveSettings(): Record<string, unknown> {
    return this.#effectiveSettings;
  }

  restoreSettings(effectiveSettings: Record<string, unknown>): void {
    this.#effectiveSettings = effectiveSettings;
  }

  async getPriceFunction(): Promise<PriceFunction | undefined> {
    return this.#configuredModel?.getPriceFunction?.();
  }

  generate(): Promise<ModelReply> {
    return Promise.reject(new HaltError(this.reason, "input"));
  }
}

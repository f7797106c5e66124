import { HaltError } from "../platform/errors.ts";
import { splitCredentials } from "../platform/secrets.ts";
import type { ModelConfig } from "./config/model-entry.ts";
import { describeFallback, type Feature, getFeatureFallback } from "./features.ts";

/** The Anthropic API requires `max_tokens`. Every current Claude model accepts this many. */
const ANTHROPIC_MAX_TOKENS = 64_000;
/** Default `max_tokens` for the completions API, whose servers otherwise stop after 16 tokens. */
const COMPLETION_MAX_TOKENS = 1024;

/** The parameters sent with each request: the configured ones, minus those that the server has rejected. */
export class RequestParameters {
  readonly configured: Record<string, unknown>;
  readonly sent: Record<string, unknown> & { model: string };
  /** The rejected parameters and features that a run records. */
  readonly refused = new Set<string>();
  readonly #disabledFeatures = new Set<string>();
  readonly #name: string;
  readonly #notify: (message: string) => void;
  #isResumed = false;

  constructor(config: ModelConfig, notify: (message: string) => void) {
    const { model, api, temperature, top_p, seed, reasoning_effort, extra_body } = config;
    const max_tokens = config.max_tokens ?? (api === "completion" ? COMPLETION_MAX_TOKENS : undefined);
    const sampling = { temperature, top_p, seed, reasoning_effort };
    this.configured = { ...sampling, max_tokens, extra_body: splitCredentials(extra_body).fields };
    const tokenLimit =
      api === "anthropic"
        ? { max_tokens: max_tokens ?? ANTHROPIC_MAX_TOKENS }
        : { [config.max_tokens_field]: max_tokens };
    this.sent = { model, ...sampling, ...tokenLimit, ...extra_body };
    if (config.vision === false) this.#disabledFeatures.add("images");
    if (!config.stream) this.#disabledFeatures.add("stream");
    this.#name = config.name;
    this.#notify = notify;
  }

  /**
   * Drops the parameters that were rejected earlier in the run. Afterwards, dropping a parameter that affects replies
   * throws.
   */
  restoreRefused(refused: string[]): void {
    for (const name of refused) this.dropParameter(name);
    this.#isResumed = true;
  }

  isFeatureEnabled(feature: Feature): boolean {
    return !this.#disabledFeatures.has(feature) && !this.refused.has(feature);
  }

  disableFeature(feature: Feature): void {
    if (getFeatureFallback(feature)) this.dropParameter(feature);
    else this.#disabledFeatures.add(feature);
  }

  /**
   * Permanently drops a parameter. A token limit is first retried under its alternative name. Throws `HaltError` if a
   * resumed run depends on the parameter.
   */
  dropParameter(name: string): void {
    if (this.refused.has(name)) return;
    const fallback = describeFallback(name);
    // The run may not have sent an image or reasoning before.
    if (this.#isResumed && fallback && name !== "images" && name !== "reasoning_history") {
      throw new HaltError(
        `The server now refuses "${name}", which this run began with. Restore it, or start a new run.`,
        "input",
      );
    }
    this.refused.add(name);
    const alternativeName = { max_tokens: "max_completion_tokens", max_completion_tokens: "max_tokens" }[name];
    const isRenamed = alternativeName !== undefined && !this.refused.has(alternativeName);
    if (isRenamed) this.sent[alternativeName] = this.sent[name];
    delete this.sent[name];
    const fallbackDescription = isRenamed ? `sending "${alternativeName}"` : (fallback ?? "leaving it out");
    this.#notify(`${this.#name} does not take "${name}"; ${fallbackDescription}`);
  }
}

import { ContextOverflowError, HaltError, ProctorError } from "../../platform/errors.ts";
import { stripUrlCredentials } from "../../platform/secrets.ts";
import type { ModelConfig } from "../config/model-entry.ts";
import { describeRetirement } from "../config/retired-models.ts";
import { describeFailure, type ErrorClassification, type RequestFailure } from "../error-classification.ts";

/** A rate limit that lasts longer than this is treated like an exhausted quota. */
export const RATE_LIMIT_TIMEOUT_MS = 10 * 60_000;
/** Fewer retries for a server that has never responded, because its URL is probably wrong. */
const INITIAL_CONNECTION_RETRIES = 2;

interface RetryState {
  /** The number of failures of this kind, including the latest. */
  count: number;
  /** Whether the next attempt would start within `RATE_LIMIT_TIMEOUT_MS`. */
  isWithinTimeout: boolean;
  /** Whether the server has responded successfully to any request. */
  hasResponded: boolean;
}

function throwUnlessRetryable(
  config: ModelConfig,
  failure: RequestFailure,
  classification: ErrorClassification,
  state: RetryState,
): void {
  const { name, api, retries, base_url, model, apiKey, headers } = config;
  const { count, isWithinTimeout, hasResponded } = state;
  const description = describeFailure(failure);
  const server = stripUrlCredentials(base_url);
  switch (classification.kind) {
    case "overflow":
      throw new ContextOverflowError(description);
    case "key": {
      // After a successful request, a 403 is specific to this request, for example a content filter.
      if (failure.status === 403 && hasResponded) break;
      const hint = apiKey || headers ? "Check the key." : "No key was sent: name its variable with --api-key-env.";
      throw new HaltError(`${server} refused the request (${description}). ${hint}`, "input");
    }
    case "value":
      if (hasResponded) break;
      throw new HaltError(
        `${name} refuses this value of "${classification.name}" (${description}). Change it.`,
        "input",
      );
    case "redirect":
      throw new HaltError(
        `${server} redirects (HTTP ${failure.status}), which is not followed. Pass the final address as --base-url.`,
        "input",
      );
    case "not_found": {
      const options = api === "chat" ? "--model and --base-url" : `--model, --base-url and --api (now ${api})`;
      const hint = describeRetirement(model) ?? `Check ${options}. A retired model needs its successor's name.`;
      throw new HaltError(`${server} does not serve "${model}" (${description}). ${hint}`, "input");
    }
    case "wrong_api":
      throw new HaltError(`${name} needs the Responses API (${description}). Pass --api responses.`, "input");
    case "content_filter":
      throw new ProctorError("content_filter", `The provider's content filter stopped ${name}: ${description}`);
    case "rate_limit":
      if (isWithinTimeout) return;
      throw new HaltError(`The rate limit of ${name} persists after all retries (${description}).`, "service");
    case "quota":
      throw new HaltError(`The quota of ${name} is used up (${description}).`, "service");
    case "unreachable":
      if (count <= (hasResponded ? retries : Math.min(retries, INITIAL_CONNECTION_RETRIES))) return;
      throw new HaltError(`Cannot reach ${server} (${description}). Start the server, or check --base-url.`, "service");
    case "transient":
      if (count <= retries && (isWithinTimeout || failure.retryAfterMs === undefined)) return;
  }
  const code = failure.code ? "provider_error" : "model_request_failed";
  throw new ProctorError(code, `${name} failed${count > 1 ? ` ${count} times` : ""}: ${description}`);
}

/** Decides whether and when one request is retried. */
export class RetryPolicy {
  readonly #config: ModelConfig;
  readonly #counts = { rate_limit: 0, other: 0 };
  #firstFailureTime?: number;

  constructor(config: ModelConfig) {
    this.#config = config;
  }

  /**
   * Returns the delay before the next attempt, or throws the errors of `Model.generate` if the failure is not
   * retryable. `lastResponseTime` is the time of the server's last successful response to any request.
   */
  getRetryDelayMs(
    failure: RequestFailure,
    classification: ErrorClassification,
    lastResponseTime: number | undefined,
  ): number {
    const count = ++this.#counts[classification.kind === "rate_limit" ? "rate_limit" : "other"];
    const backoffMs = Math.min(this.#config.retry_max_wait, this.#config.retry_min_wait * 2 ** (count - 1)) * 1000;
    const waitMs = failure.retryAfterMs ?? backoffMs * (1 - Math.random() / 4);
    this.#firstFailureTime ??= performance.now();
    // Any successful response restarts the timeout, because the rate limit is still admitting requests.
    const timeoutStart = Math.max(this.#firstFailureTime, lastResponseTime ?? 0);
    const isWithinTimeout = performance.now() - timeoutStart + waitMs < RATE_LIMIT_TIMEOUT_MS;
    throwUnlessRetryable(this.#config, failure, classification, {
      count,
      isWithinTimeout,
      hasResponded: lastResponseTime !== undefined,
    });
    return waitMs;
  }
}

import { isContextOverflow } from "./context-overflow.ts";
import { type Feature, findRefusedFeature } from "./features.ts";
import { combinePatterns } from "./patterns.ts";
import type { TokenUsage } from "./usage.ts";

/** A request that produced no usable reply. */
export interface RequestFailure {
  /** The HTTP status, or `undefined` if no response arrived. */
  status?: number;
  /** The provider's name for a failure inside a response with status 200, such as `content_filter` or `429`. */
  code?: string;
  text: string;
  /** What the server billed for the failed request, if it said so. */
  usage?: TokenUsage;
  /** The request parameter that the server's error names. */
  parameter?: string | null;
  retryAfterMs?: number;
  /** No connection could be established. */
  unreachable?: boolean;
}

export type ErrorClassification =
  | {
      kind:
        | "transient"
        | "rate_limit"
        | "unreachable"
        | "quota"
        | "key"
        | "not_found"
        | "redirect"
        | "overflow"
        | "tools"
        | "unreadable_call"
        | "content_filter"
        | "wrong_api"
        | "refused";
    }
  /**
   * `parameter`: the server does not support the parameter. `value`: it rejects the value, which only the user may
   * change.
   */
  | { kind: "parameter" | "value"; name: string }
  | { kind: "feature"; name: Feature; isPermanent: boolean };

// Providers share no error codes, so errors are classified by their message text.
const CONTENT_FILTER_PATTERN = combinePatterns(
  /content[_ ](filter|policy|management policy|exists risk)|data_?inspection_?failed|prohibited_content/,
  /(bio|misalignment)_policy|invalid_prompt.*flagged|flagged.*invalid_prompt/,
);
const FILTER_CODE_PATTERN = /^(refusal|sensitive|safety|recitation|blocklist|spii|image_safety)\b/i;
/** OpenRouter's 402 for the requests in flight, which ends when they do. */
const IN_FLIGHT_LIMIT_PATTERN = /in[_ -]flight[_ ]budget/i;
const RESPONSES_REQUIRED_PATTERN =
  /(use|only (supported|available) (in|on|with|through)) (the )?(\/?v1\/responses|responses api)/i;
/** The HTTP status of the error types that arrive in a response with status 200. */
const STATUSES_BY_CODE: Record<string, number> = {
  invalid_request_error: 400,
  invalid_prompt: 400,
  invalid_image: 400,
  context_length_exceeded: 400,
  authentication_error: 401,
  billing_error: 402,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  rate_limit_exceeded: 429,
};
const QUOTA_EXHAUSTED_PATTERN = combinePatterns(
  /insufficient[_ ](quota|balance|credits|funds)|billing[_ ]hard[_ ]limit|credit balance|out of credits/,
  /reached your specified [\w ]*usage limit|exceeded for metric: \S+ limit: 0,/,
);
const DAILY_LIMIT_PATTERN = /daily (quota|limit)|per[ _-]?day/i;
const SHORT_TERM_LIMIT_PATTERN = /per[ _-]?(min|second)/i;
const INVALID_KEY_PATTERN = /api key (not valid|expired)|invalid[_ ]api[_ ]key/i;
const UNKNOWN_MODEL_PATTERN = combinePatterns(
  /model_not_found|model not exist|invalid model (id|name)|not a valid model id|supported (api )?model names are/,
  /model_decommissioned|model \S+ (has been|was|is) (deprecated|retired|decommissioned|shut down|no longer)/,
);
const TOOLS_UNSUPPORTED_PATTERN = combinePatterns(
  /not support(ed)?:? (tool|function)|support tool use|(unsupported|unknown|unrecognized) [\w ]+:? ['"]?tools/,
  /(tools?|tool[ _](use|choice|calling)|function calling)\W.{0,40}(not (supported|enabled|permitted)|requires --|unsupported)/,
);
const UNPARSABLE_CALL_PATTERN = /(error parsing|failed to parse) tool call|tool call parsing failed|tool_use_failed/i;
const UNSUPPORTED_PARAMETER_PATTERN = combinePatterns(
  /unsupported|not support|unknown|unrecogni[sz]ed|not permitted|not allowed/,
  /deprecated|cannot both|may only be set|only [\d.]+ is allowed/,
);
/** 524 is specific to Cloudflare. */
const GATEWAY_TIMEOUT_STATUSES = [504, 524];
const TLS_ERROR_PATTERN = /certificate|SSL routines/i;
/**
 * Matches the start of quoted model output or request content, which must not be classified: it may contain "context
 * length" too.
 */
const QUOTED_CONTENT_PATTERN = /raw='|failed_generation|['"]input\\?['"]:/;

/** Parameters that can be dropped or renamed. Of two mutually exclusive ones, the earlier is dropped. */
const OPTIONAL_PARAMETERS = [
  "max_tokens",
  "max_completion_tokens",
  "top_p",
  "top_k",
  "temperature",
  "stop",
  "seed",
  "reasoning_effort",
];

/** The names under which the Responses and Anthropic APIs take a parameter. */
const PARAMETER_ALIASES: Record<string, string> = {
  max_tokens: "max_output_tokens",
  max_completion_tokens: "max_output_tokens",
  stop: "stop_sequences",
  reasoning_effort: "effort|output_config",
};

/** Returns the status that the failure would have outside a response with status 200. */
function getEffectiveStatus({ status, code = "" }: RequestFailure): number | undefined {
  if (/^[45]\d\d$/.test(code)) return Number(code);
  return Object.hasOwn(STATUSES_BY_CODE, code) ? STATUSES_BY_CODE[code] : status;
}

function isQuotaExhausted(status: number, text: string): boolean {
  if (status === 402 || (status < 500 && QUOTA_EXHAUSTED_PATTERN.test(text))) return true;
  if (![200, 403, 429].includes(status) || SHORT_TERM_LIMIT_PATTERN.test(text)) return false;
  // Gemini's per-minute limit has the same message as OpenAI's exhausted quota, but adds "retry in".
  return DAILY_LIMIT_PATTERN.test(text) || (/exceeded your current quota/i.test(text) && !/retry in/i.test(text));
}

/**
 * If the token limit alone fills the context window, trimming the prompt cannot help, so the limit's value is the
 * cause.
 */
function classifyOverflow(text: string, body: Record<string, unknown>): ErrorClassification {
  const contextTokens = Number(/maximum context length is (\d+)|max_model_len\D*(\d+)/i.exec(text)?.slice(1).join(""));
  const name = ["max_tokens", "max_completion_tokens"].find((field) => Number(body[field]) >= contextTokens);
  return name ? { kind: "value", name } : { kind: "overflow" };
}

function classifyRejection(
  text: string,
  parameter: RequestFailure["parameter"],
  body: Record<string, unknown>,
): ErrorClassification {
  const sentParameters = OPTIONAL_PARAMETERS.filter((name) => body[name] !== undefined);
  const name =
    sentParameters.find((candidate) => candidate === parameter) ??
    sentParameters.find((candidate) =>
      new RegExp(`\\b(${candidate}|${PARAMETER_ALIASES[candidate] ?? candidate})\\b`, "i").test(text),
    );
  if (!name) return { kind: "refused" };
  // A model that takes other levels of effort must not run at its default level instead.
  if (name === "reasoning_effort" && /supported (values|levels)|unsupported value/i.test(text))
    return { kind: "value", name };
  // The client also applies stop sequences locally, so dropping `stop` does not change the reply.
  return { kind: name === "stop" || UNSUPPORTED_PARAMETER_PATTERN.test(text) ? "parameter" : "value", name };
}

/** Classifies a failed request. `body` has the request's parameters, `tools` and `stop`, under their chat API names. */
export function classifyError(
  failure: RequestFailure,
  body: Record<string, unknown>,
  usedFeatures: ReadonlySet<Feature> = new Set(),
): ErrorClassification {
  const status = getEffectiveStatus(failure);
  const [text = ""] = failure.text.split(QUOTED_CONTENT_PATTERN, 1);
  if (status === undefined)
    return { kind: failure.unreachable || TLS_ERROR_PATTERN.test(text) ? "unreachable" : "transient" };
  if (status >= 300 && status < 400) return { kind: "redirect" };
  if (body.tools && UNPARSABLE_CALL_PATTERN.test(failure.text)) return { kind: "unreadable_call" };
  if (IN_FLIGHT_LIMIT_PATTERN.test(text)) return { kind: "rate_limit" };
  if (isQuotaExhausted(status, text)) return { kind: "quota" };
  // The request alone exceeds the per-minute limit. Waiting cannot help, and trimming would make the score depend on
  // the account's tier.
  if (/request too large/i.test(text) && SHORT_TERM_LIMIT_PATTERN.test(text)) return { kind: "refused" };
  if (status === 429) return { kind: "rate_limit" };
  if (CONTENT_FILTER_PATTERN.test(`${failure.code} ${text}`) || FILTER_CODE_PATTERN.test(failure.code ?? ""))
    return { kind: "content_filter" };
  if (status === 401 || status === 403 || INVALID_KEY_PATTERN.test(text)) return { kind: "key" };
  if (isContextOverflow(status, text)) return classifyOverflow(text, body);
  if (RESPONSES_REQUIRED_PATTERN.test(text)) return { kind: "wrong_api" };
  // llama.cpp refuses a feature with status 500, and a passing fault may mention one.
  const feature = status >= 400 && status <= 500 ? findRefusedFeature(text, usedFeatures) : undefined;
  if (feature && (feature.isPermanent || status < 500)) return { kind: "feature", ...feature };
  if (body.tools && TOOLS_UNSUPPORTED_PATTERN.test(text)) return { kind: "tools" };
  if (status === 404 || status === 405 || status === 410 || UNKNOWN_MODEL_PATTERN.test(text))
    return { kind: "not_found" };
  if (status < 400 || status === 408 || status === 409 || status >= 500) return { kind: "transient" };
  return classifyRejection(text, failure.parameter, body);
}

export function describeFailure({ status, code, text }: RequestFailure): string {
  const line = text.replace(/\s+/g, " ").trim();
  if (code) return `${code} in an HTTP ${status} response: ${line}`;
  return status === undefined ? line : `HTTP ${status}: ${line.replace(new RegExp(`^${status} `), "")}`;
}

/**
 * Whether the server may have generated a reply that never arrived, because of a connection error, a client or
 * gateway timeout, or a failure after status 200.
 */
export function isResponseLost(failure: RequestFailure): boolean {
  const status = getEffectiveStatus(failure);
  if (failure.code) return Number(status) === 200 || Number(status) >= 500;
  return status === undefined || GATEWAY_TIMEOUT_STATUSES.includes(status);
}

export function parseRetryAfterMs(headers: Headers | undefined): number | undefined {
  const milliseconds = headers?.get("retry-after-ms");
  const retryAfter = headers?.get("retry-after");
  if (!milliseconds && !retryAfter) return undefined;
  const delayMs = milliseconds
    ? Number(milliseconds)
    : Number(retryAfter) * 1000 || Date.parse(retryAfter ?? "") - Date.now();
  return delayMs > 0 ? delayMs : undefined;
}

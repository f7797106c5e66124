import { expect, test } from "vitest";
import { classifyError, parseRetryAfterMs } from "./error-classification.ts";

const REQUEST = { tools: [], max_tokens: 4096, temperature: 0, top_p: 0.9, stop: ["x"], seed: 1, top_k: 5 };
const GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details.";
const GEMINI_METRIC =
  "Quota exceeded for metric: generativelanguage.googleapis.com/generate_content_free_tier_requests,";

// Keyed by expected kind; `parameter` and `value` are followed by the parameter name. Each row is [server, status,
// response text].
const ERROR_RESPONSES = {
  quota: [
    ["OpenAI", 429, `{"message":"${GEMINI_QUOTA}","code":"insufficient_quota"}`],
    ["OpenAI", 429, "Rate limit reached for gpt-4o-mini on requests per day (RPD): Limit 200, Used 200"],
    ["Anthropic", 400, "Your credit balance is too low to access the Anthropic API."],
    ["Anthropic", 400, "You have reached your specified workspace API usage limits."],
    ["Gemini", 429, `${GEMINI_QUOTA} Please retry in 9s. GenerateRequestsPerDayPerProjectPerModel`],
    ["Gemini", 429, `${GEMINI_QUOTA} ${GEMINI_METRIC} limit: 0, model: x Please retry in 17.3s.`],
    ["DeepSeek", 402, "Insufficient Balance"],
  ],
  rate_limit: [
    ["OpenRouter", 402, '{"message":"Insufficient credits","metadata":{"limit_source":"openrouter_in_flight_budget"}}'],
    ["OpenAI", 429, "Rate limit reached for gpt-4o on tokens per min (TPM): Limit 30000. Please try again in 2s."],
    ["Azure", 429, "Requests have exceeded token rate limit of your current S0 pricing tier. Retry after 6 seconds."],
    ["Anthropic", 429, "This request would exceed the rate limit of 30,000 input tokens per minute."],
    ["Gemini", 429, `${GEMINI_QUOTA} GenerateRequestsPerMinutePerProjectPerModel`],
    ["Gemini", 429, `${GEMINI_QUOTA} ${GEMINI_METRIC} limit: 10, model: x Please retry in 17.3s.`],
    ["Gemini", 429, "Resource has been exhausted (e.g. check quota)."],
  ],
  key: [
    ["OpenAI", 401, "Incorrect API key provided"],
    ["Gemini", 400, "API key not valid. Please pass a valid API key."],
    ["Gemini", 400, "API key expired. Please renew the API key."],
  ],
  not_found: [
    ["DeepSeek", 400, "The supported API model names are deepseek-flash, deepseek-v4-pro, but you passed deepseek-x."],
    ["Groq", 400, "The model `llama3-8b` has been decommissioned and is no longer supported."],
    ["Azure", 404, "The API deployment for this resource does not exist."],
    ["DeepSeek", 400, "Model Not Exist"],
    ["Ollama", 404, 'model "qwen" not found, try pulling it first'],
    ["a web server", 405, "Method Not Allowed"],
  ],
  overflow: [
    ["Kimi", 400, "Invalid request: Your request exceeded model token limit: 262144"],
    ["DashScope", 400, '{"message":"Range of input length should be [1, 30720]","code":"invalid_parameter_error"}'],
    ["xAI", 400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens."],
    ["z.ai", 400, "Prompt exceeds max length"],
    ["z.ai", 400, "Prompt too long"],
    ["a gateway", 400, "Prompt exceeds max length (request id: 2027010812)"],
    ["OpenRouter", 400, "Input length 300000 exceeds the maximum allowed input length of 262112 tokens."],
    ["TGI", 422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"],
    ["an unknown server", 400, "The conversation does not fit."],
    ["OpenAI", 400, "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000"],
    ["OpenAI", 400, "Your input exceeds the context window of this model."],
    ["Anthropic", 400, "prompt is too long: 215432 tokens > 200000 maximum"],
    ["Anthropic", 400, "input length and `max_tokens` exceed context limit: 198000 + 4096 > 200000"],
    ["Gemini", 400, "The input token count (1048577) exceeds the maximum number of tokens allowed (1048576)."],
    ["vLLM", 400, "'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens"],
    ["vLLM", 400, "Input prompt (36893 tokens) is too long and exceeds limit of 32768"],
    ["vLLM", 400, "max_tokens must be at least 1, got -212."],
    ["llama.cpp", 400, "the request exceeds the available context size, try increasing it"],
    ["llama.cpp", 500, "Context size has been exceeded."],
    ["a proxy", 413, "Request Entity Too Large"],
  ],
  tools: [
    ["vLLM", 400, '\\"auto\\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'],
    ["Ollama", 400, "registry.ollama.ai/library/gemma:2b does not support tools"],
    ["llama.cpp", 500, "tools param requires --jinja flag"],
    ["llama.cpp", 500, "Unsupported param: tools"],
    ["DeepSeek", 400, "deepseek-reasoner does not support Function Calling"],
    ["OpenRouter", 404, "No endpoints found that support tool use."],
  ],
  unreadable_call: [
    ["Ollama", 500, `error parsing tool call: raw='{"command":"train.py --context_length 512', err=unexpected end`],
    ["Groq", 400, '{"message":"Failed to call a function.","code":"tool_use_failed","failed_generation":"per day"}'],
  ],
  "parameter max_tokens": [
    ["OpenAI", 400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."],
  ],
  "parameter temperature": [["OpenAI", 400, "Unsupported value: 'temperature' does not support 0 with this model."]],
  "parameter top_p": [["Anthropic", 400, "`temperature` and `top_p` cannot both be specified for this model."]],
  "parameter top_k": [["OpenAI", 400, "Unrecognized request argument supplied: top_k"]],
  "parameter seed": [["Gemini", 400, 'Invalid JSON payload received. Unknown name \\"seed\\": Cannot find field.']],
  "value max_tokens": [
    ["OpenAI", 400, "max_tokens is too large: 4096. This model supports at most 2048 completion tokens"],
    ["DeepSeek", 400, "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]"],
    ["vLLM", 400, "This model's maximum context length is 4096 tokens. However, you requested 4664 tokens"],
    ["vLLM", 400, "max_tokens=4096 cannot be greater than max_model_len=2048."],
  ],
  refused: [
    [
      "OpenAI",
      400,
      "Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40.",
    ],
    ["OpenAI", 429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45237."],
    ["vLLM", 400, "[{'msg': 'Input should be a valid string', 'input': 'context length, credit balance, seed'}]"],
  ],
  content_filter: [
    ["Azure", 400, "The response was filtered due to the prompt triggering Azure OpenAI's content management policy."],
    ["DashScope", 400, "<400> InternalError.Algo.DataInspectionFailed: Input data may contain inappropriate content."],
  ],
  wrong_api: [
    [
      "OpenAI",
      400,
      "Function tools with reasoning_effort are not supported for gpt-6-sol in /v1/chat/completions. To use function tools, use /v1/responses.",
    ],
    ["OpenAI", 404, "This model is only supported in v1/responses and not in v1/chat/completions."],
  ],
  transient: [
    ["Anthropic", 529, "Overloaded"],
    ["llama.cpp", 503, "Loading model"],
    ["a proxy", 504, "context deadline exceeded"],
    ["a socket", undefined, "other side closed"],
  ],
  unreachable: [["TLS", undefined, "self-signed certificate"]],
  redirect: [["a web server", 308, ""]],
};

test.for(Object.entries(ERROR_RESPONSES).flatMap(([expected, rows]) => rows.map((row) => [expected, ...row])))(
  "classifies as %s: %s responds %s %s",
  ([expected, , status, text]) => {
    const [kind, name] = expected.split(" ");
    expect(classifyError({ status, text }, REQUEST)).toEqual({ kind, name });
  },
);

test("a parameter that was not sent is never reported as the cause", () => {
  expect(classifyError({ status: 400, text: "does not support tools or temperature" }, {})).toEqual({
    kind: "refused",
  });
});

test("Retry-After is parsed as seconds, milliseconds or a date", () => {
  const parseHeaders = (headers) => parseRetryAfterMs(new Headers(headers));
  expect(parseHeaders({ "retry-after": "7" })).toBe(7000);
  expect(parseHeaders({ "retry-after": "7", "retry-after-ms": "6500" })).toBe(6500);
  expect(parseHeaders({ "retry-after": new Date(Date.now() + 3_600_000).toUTCString() })).toBeGreaterThan(3_000_000);
  for (const invalidValue of ["soon", "0", "-3"]) expect(parseHeaders({ "retry-after": invalidValue })).toBeUndefined();
});

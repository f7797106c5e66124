export const MODEL_APIS = ["chat", "completion", "responses", "anthropic"] as const;
export type ModelApi = (typeof MODEL_APIS)[number];

export const OPENAI_URL = "https://api.openai.com/v1";
export const ANTHROPIC_URL = "https://api.anthropic.com/v1";

/** Matches `gpt-5.6` and later, also in a gateway's or a deployment's name. Azure spells 3.5 as `gpt-35`. */
const BREAKPOINT_MODEL_PATTERN = /(^|[^a-z])gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)(?![\da-z])/i;
const RESPONSES_ONLY_PATTERN = /^(gpt-\d|o\d).*-(pro|codex)\b/;
const PRE_REASONING_PATTERN = /^(ft:)?(chat)?gpt-[34]/;

/** Whether a cache entry of `model` ends only at a breakpoint. Those models also refuse tools on the chat API. */
export function hasCacheBreakpoints(model: string): boolean {
  return BREAKPOINT_MODEL_PATTERN.test(model);
}

/** Returns the API for an entry that names none. */
export function selectDefaultApi(model: string, baseUrl: string): ModelApi {
  const { origin } = new URL(baseUrl);
  if (origin === new URL(ANTHROPIC_URL).origin) return "anthropic";
  if (origin === new URL(OPENAI_URL).origin) return PRE_REASONING_PATTERN.test(model) ? "chat" : "responses";
  // A name with a vendor prefix belongs to a gateway, which translates the chat API.
  const needsResponses = RESPONSES_ONLY_PATTERN.test(model) || (model.startsWith("gpt-") && hasCacheBreakpoints(model));
  return needsResponses ? "responses" : "chat";
}

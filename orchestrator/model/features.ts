const UNSUPPORTED =
  "(unsupported|not (currently )?support|unknown|unrecogni[sz]ed|not permitted|not allowed|cannot use)";

/** Returns a pattern for a message that calls `subject` unsupported, in either order. */
function matchUnsupported(subject: string): string {
  return `${subject}.{0,80}${UNSUPPORTED}|${UNSUPPORTED}.{0,80}${subject}`;
}

interface FeatureRule {
  /** Matches the errors of a server that never accepts the feature. */
  unsupported?: string;
  /** Matches the errors that concern only one request's use of the feature. */
  invalid?: string;
  /** Set if the model sees a difference without the feature, so that the run records and reports it. */
  fallback?: string;
}

const RULES = {
  stream_options: { unsupported: "stream_options|include_usage" },
  stream: { unsupported: `${matchUnsupported("\\bstream(ing)?\\b")}|verified to stream` },
  cache_breakpoints: { unsupported: "cache_control|prompt_cache_breakpoint" },
  special_tokens: { unsupported: "skip_special_tokens" },
  extra_stops: { unsupported: "\\bstop\\b" },
  reasoning_summary: {
    unsupported: `reasoning\\.summary|reasoning summar|${matchUnsupported("['\"]reasoning['\"]")}`,
  },
  encrypted_reasoning: { unsupported: `encrypted content is not supported|${matchUnsupported("['\"]include['\"]")}` },
  unnamed_tool_results: {
    unsupported: "function_response\\.name|\\bname\\b.{0,40}(required|missing)|(missing|required).{0,40}\\bname\\b",
  },
  signed_reasoning: {
    invalid: "thinking.{0,3} block|invalid.{0,3} ?signature|encrypted[ _]content|of type .?reasoning",
  },
  thinking: {
    unsupported:
      "^(?!.*(temperature|top_[pk])).*(adaptive thinking|thinking\\.(type|display|adaptive|disabled)|\\bthinking\\W+(extra inputs|is not supported))",
    fallback: "leaving it out",
  },
  reasoning_history: {
    unsupported: matchUnsupported("\\breasoning(_content|_details)?\\b(?! (effort|model))"),
    fallback: "not sending its reasoning back",
  },
  images: {
    unsupported: `${matchUnsupported("(image(?![ _](format|media|type))|vision)")}|not a multi-?modal|at most 0 image|support image input|only supported by certain models`,
    invalid: "image",
    fallback: "sending a note in their place",
  },
} satisfies Record<string, FeatureRule>;

/** An optional part of a request that Proctor adds by itself, and leaves out once the server refuses it. */
export type Feature = keyof typeof RULES;

const FEATURES = Object.entries(RULES) as [Feature, FeatureRule][];

export function getFeatureFallback(name: string): string | undefined {
  return FEATURES.find(([feature]) => feature === name)?.[1].fallback;
}

/**
 * Describes what a run does without the refused parameter or feature `name`. Returns `undefined` if the replies are the
 * same: stop sequences are applied locally, and a token limit is only renamed.
 */
export function describeFallback(name: string): string | undefined {
  if (/^(stop|max_\w*tokens)$/.test(name)) return undefined;
  return name === "tools" ? "using text tags" : (getFeatureFallback(name) ?? "leaving it out");
}

/** Returns the feature in `usedFeatures` that the server's error message `text` refuses. */
export function findRefusedFeature(
  text: string,
  usedFeatures: ReadonlySet<Feature>,
): { name: Feature; isPermanent: boolean } | undefined {
  const matches = (pattern: string | undefined): boolean =>
    pattern !== undefined && new RegExp(pattern, "i").test(text);
  const [name, rule] =
    FEATURES.find(
      ([feature, { unsupported, invalid }]) => usedFeatures.has(feature) && (matches(unsupported) || matches(invalid)),
    ) ?? [];
  return name && { name, isPermanent: matches(rule?.unsupported) };
}

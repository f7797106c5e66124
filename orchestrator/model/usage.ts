/** The token counts of one response, in the same terms for every API. */
export interface TokenUsage {
  /** All input tokens, including `cached` and `cacheWrite`. */
  prompt: number;
  /** Input tokens read from the provider's prompt cache. */
  cached: number;
  /** Input tokens written to the provider's prompt cache. */
  cacheWrite: number;
  /** The part of `cacheWrite` with an extended lifetime, which has a higher price. */
  cacheWriteLong?: number;
  /** All output tokens, including `reasoning`. */
  completion: number;
  reasoning: number;
  /** The amount that the provider reports having billed, in US dollars. */
  providerCost?: number;
}

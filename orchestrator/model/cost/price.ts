import type { ModelConfig } from "../config/model-entry.ts";

export interface TokenCounts {
  /** All input, including `cached` and `cacheWrite`. */
  prompt: number;
  /** Cache reads. */
  cached: number;
  cacheWrite?: number;
  /** The part of `cacheWrite` that is kept for an hour or longer. */
  cacheWriteLong?: number;
  /** All output, including `reasoning`. */
  completion: number;
  reasoning?: number;
}

/** The multiples of the input price that OpenAI and Anthropic charge, for a `price` without `cache_write`. */
const CACHE_WRITE_FACTOR = 1.25;
const LONG_CACHE_WRITE_FACTOR = 2;

/** Raises each total to the sum of its parts, for servers that report the parts beside it rather than within it. */
function normalizeTokenCounts(tokens: TokenCounts): Required<TokenCounts> {
  const { cached, cacheWriteLong = 0, reasoning = 0 } = tokens;
  const cacheWrite = Math.max(tokens.cacheWrite ?? 0, cacheWriteLong);
  const prompt = Math.max(tokens.prompt, cached + cacheWrite);
  return { prompt, cached, cacheWrite, cacheWriteLong, completion: Math.max(tokens.completion, reasoning), reasoning };
}

function computeEntryCost(price: NonNullable<ModelConfig["price"]>, tokens: TokenCounts): number {
  const { prompt, cached, cacheWrite, cacheWriteLong, completion, reasoning } = normalizeTokenCounts(tokens);
  const cacheWritePrice = price.cache_write ?? price.input * CACHE_WRITE_FACTOR;
  const inputCost =
    (prompt - cached - cacheWrite) * price.input +
    cached * (price.cached ?? price.input) +
    (cacheWrite - cacheWriteLong) * cacheWritePrice +
    cacheWriteLong * Math.max(cacheWritePrice, price.input * LONG_CACHE_WRITE_FACTOR);
  return (inputCost + (completion - reasoning) * price.output + reasoning * (price.reasoning ?? price.output)) / 1e6;
}

/** Returns the cost of one reply in US dollars. */
export type PriceFunction = (tokens: TokenCounts) => number;

/** Returns `undefined` if neither the entry nor the bundled price list has a price for the model. */
export async function resolvePriceFunction({
  price,
  model,
  base_url,
}: ModelConfig): Promise<PriceFunction | undefined> {
  if (price) return (tokens) => computeEntryCost(price, tokens);
  // Every listed provider uses HTTPS. A model of the same name on another server has a different price.
  if (!base_url.startsWith("https:")) return undefined;
  const { calcPrice } = await import("@pydantic/genai-prices");
  const getListedPrice = (tokens: TokenCounts): number | undefined => {
    const { prompt, cached, cacheWrite, cacheWriteLong, completion, reasoning } = normalizeTokenCounts(tokens);
    const usage = {
      input_tokens: prompt,
      cache_read_tokens: cached,
      cache_write_tokens: cacheWrite,
      cache_write_1h_tokens: cacheWriteLong,
      output_tokens: completion,
      output_reasoning_tokens: reasoning,
    };
    return calcPrice(usage, model, { providerApiUrl: base_url })?.total_price;
  };
  const isListed = getListedPrice({ prompt: 1, cached: 0, completion: 1 }) !== undefined;
  return isListed ? (tokens) => getListedPrice(tokens) ?? 0 : undefined;
}

/** Returns the sum of `values`, or `null` if any value is `null`. */
export function sumNullableValues(values: Iterable<number | null>): number | null {
  let sum = 0;
  for (const value of values) {
    if (value === null) return null;
    sum += value;
  }
  return sum;
}

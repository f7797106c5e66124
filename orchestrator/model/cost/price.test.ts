import { expect, test } from "vitest";
import { resolvePriceFunction } from "./price.ts";

const TOKENS = {
  prompt: 10_000,
  cached: 6000,
  cacheWrite: 3000,
  cacheWriteLong: 1000,
  completion: 500,
  reasoning: 400,
};

test("an entry prices each kind of token", async () => {
  const price = { input: 2, cached: 0.2, cache_write: 3, output: 10, reasoning: 20 };
  const getCost = await resolvePriceFunction({ price });
  expect(getCost(TOKENS) * 1e6).toBeCloseTo(1000 * 2 + 6000 * 0.2 + 2000 * 3 + 1000 * 4 + 100 * 10 + 400 * 20);
});

test("an entry without a cache write price charges 1.25 times the input price", async () => {
  const getCost = await resolvePriceFunction({ price: { input: 2, output: 10 } });
  expect(getCost({ prompt: 1000, cached: 0, cacheWrite: 1000, completion: 0 }) * 1e6).toBeCloseTo(2500);
});

test("the bundled list prices cache reads below plain input, and cache writes above it", async () => {
  const getCost = await resolvePriceFunction({ model: "claude-sonnet-5-5", base_url: "https://api.anthropic.com" });
  const getPromptCost = (parts) => getCost({ prompt: 1000, cached: 0, completion: 0, ...parts });
  expect(getPromptCost({ cached: 1000 })).toBeLessThan(getPromptCost() / 5);
  expect(getPromptCost({ cacheWrite: 1000 })).toBeCloseTo(getPromptCost() * 1.25, 9);
  expect(getPromptCost({ cacheWrite: 1000, cacheWriteLong: 1000 })).toBeCloseTo(getPromptCost() * 2, 9);
});

test("cache reads that exceed the prompt count never give a negative cost", async () => {
  const getCost = await resolvePriceFunction({ price: { input: 2, cached: 0.2, output: 10 } });
  expect(getCost({ prompt: 10, cached: 1000, completion: 0 }) * 1e6).toBeCloseTo(200);
});

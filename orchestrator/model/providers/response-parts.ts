import { z } from "zod";
import { isJsonObject } from "../../input/schema.ts";
import { computeDigest } from "../../platform/digest.ts";
import type { ToolCallBlock } from "../content.ts";
import type { TokenUsage } from "../usage.ts";
import type { ResponseError } from "./provider.ts";

export const optionalCountSchema = z.number().min(0).nullish().catch(undefined);

/** The usage fields in which gateways report what they billed. */
export const billedCostShape = {
  cost: z
    .union([z.number().min(0), z.object({ total_cost: z.number().min(0) }).transform((cost) => cost.total_cost)])
    .nullish()
    .catch(undefined),
  is_byok: z.boolean().nullish().catch(undefined),
  cost_details: z.object({ upstream_inference_cost: optionalCountSchema }).nullish().catch(undefined),
};

type OptionalCount = number | null | undefined;

/** Returns `undefined` if `counts.prompt` is 0, which servers that do not count tokens report. */
export function createUsage(
  counts: { prompt: number; completion: number } & Partial<
    Record<"cached" | "cacheWrite" | "cacheWriteLong" | "reasoning", OptionalCount>
  >,
  { cost, is_byok, cost_details }: z.infer<z.ZodObject<typeof billedCostShape>>,
): TokenUsage | undefined {
  const { prompt, completion, cacheWriteLong } = counts;
  if (prompt <= 0) return undefined;
  const cached = Math.min(prompt, counts.cached ?? 0);
  // With the user's own upstream key, OpenRouter's `cost` is only its fee.
  const upstreamCost = is_byok ? (cost_details?.upstream_inference_cost ?? 0) : 0;
  return {
    prompt,
    cached,
    cacheWrite: Math.min(prompt - cached, counts.cacheWrite ?? 0),
    ...(cacheWriteLong ? { cacheWriteLong } : {}),
    completion,
    reasoning: Math.min(completion, counts.reasoning ?? 0),
    ...(typeof cost === "number" && { providerCost: cost + upstreamCost }),
  };
}

/** `index` is the call's position in the reply, and makes a missing `id` unique. */
export function createToolCallBlock(
  { id, name, input }: { id?: string | null; name?: string | null; input: unknown },
  index: number,
): ToolCallBlock {
  const call = { name: name ?? "", arguments: typeof input === "string" ? input : (JSON.stringify(input) ?? "") };
  return { type: "tool_call", id: id || `call_${computeDigest([call, index]).slice(0, 9)}`, ...call };
}

/** Converts the `error` field of a response body or an event. */
export function parseResponseError(error: unknown): ResponseError | undefined {
  if (!error) return undefined;
  if (!isJsonObject(error)) return { code: "error", message: String(error) };
  return { code: String(error.code ?? error.type ?? "error"), message: JSON.stringify(error) };
}

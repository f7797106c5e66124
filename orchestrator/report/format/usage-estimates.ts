import { formatCost } from "../../model/cost/format-cost.ts";
import type { UsageEstimate } from "../../model/cost/usage-estimator.ts";
import type { ModelRequest } from "../../model/model.ts";
import { formatCount } from "./numbers.ts";
import { formatTable, replaceControlCharacters } from "./table.ts";

type UsageRange = UsageEstimate["requests"];

function formatRange(range: UsageRange | null, format = formatCount): string {
  return range ? [...new Set([range.low, range.high].map(format))].join(" to ") : "unknown";
}

/** Returns the sum of the cost ranges, or `null` if any is unknown. */
export function sumEstimatedCost(estimates: UsageEstimate[]): UsageRange | null {
  const total = { low: 0, high: 0 };
  for (const { cost } of estimates) {
    if (!cost) return null;
    total.low += cost.low;
    total.high += cost.high;
  }
  return total;
}

export function formatCostRange(cost: UsageRange | null): string {
  return formatRange(cost, formatCost);
}

export function formatUsageEstimates(roles: Record<string, UsageEstimate>): string {
  const rows = Object.entries(roles).map(([role, estimate]) => [
    role,
    estimate.model,
    ...[estimate.requests, estimate.prompt_tokens, estimate.completion_tokens].map((range) => formatRange(range)),
    formatCostRange(estimate.cost),
  ]);
  return rows.length > 0
    ? formatTable([["role", "model", "requests", "tokens in", "tokens out", "cost"], ...rows])
    : "";
}

export function formatRequest(request: ModelRequest): string {
  const parts = "prompt" in request ? [{ role: "prompt", content: request.prompt }] : request.messages;
  const tools =
    "tools" in request && request.tools ? [`[tools]\n${request.tools.map(({ name }) => name).join(", ")}`] : [];
  const texts = [...parts.map(({ role, content }) => `[${role}]\n${content.replaceAll("\r\n", "\n")}`), ...tools];
  return replaceControlCharacters(`The first request:\n\n${texts.join("\n\n")}`);
}

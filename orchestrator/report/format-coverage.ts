import { type Coverage, isComplete } from "./coverage.ts";
import { formatCount, formatCountWithNoun, formatInterval, formatScore } from "./format/numbers.ts";
import type { PassAtKSummary } from "./pass-at-k.ts";
import type { ConfidenceInterval } from "./statistics.ts";

/** Returns text such as `bounds 33.3% - 100.0%`, or "" when `bounds` is absent or a single value. */
export function formatBounds(bounds: ConfidenceInterval | undefined, max?: number): string {
  return bounds && bounds[0] !== bounds[1] ? `bounds ${formatInterval(bounds, max)}` : "";
}

/** Returns text such as `2 of 6 scored, bounds 33.3% - 100.0%`, or "" for a complete score. */
export function formatCoverage({ total, planned, bounds }: Partial<Coverage>, max?: number): string {
  if (total === undefined || planned === undefined || !bounds || isComplete({ total, planned, bounds })) return "";
  const counts = total < planned ? `${formatCount(total)} of ${formatCount(planned)} scored` : "";
  return [counts, formatBounds(bounds, max)].filter(Boolean).join(", ");
}

/** Returns text such as `40.0% (2 unknown)`. An unknown sample counts as 0. */
export function formatVerified({ value, unknown }: { value: number | null; unknown: number }): string {
  if (value === null) return "unknown";
  return formatScore(value) + (unknown > 0 ? ` (${unknown} unknown)` : "");
}

/** Returns `bounds` as percentages of `max`, with two decimals. */
export function toPercentBounds([low, high]: ConfidenceInterval, max = 1): ConfidenceInterval {
  const toPercent = (bound: number): number => Number(((100 * bound) / max).toFixed(2));
  return [toPercent(low), toPercent(high)];
}

/** Appends `coverage` in brackets, unless it is empty. */
export function appendCoverage(score: string, coverage: string): string {
  return coverage ? `${score} [${coverage}]` : score;
}

/** Returns each k that has a pass@k value or a reason for its omission, in ascending order. */
export function listKValues({ pass_at_k, pass_at_k_omitted }: PassAtKSummary): string[] {
  return Object.keys({ ...pass_at_k, ...pass_at_k_omitted });
}

/** Returns the reason why pass@`k` has no value, or "" if it has one. */
export function formatOmissionReason({ pass_at_k_omitted }: PassAtKSummary, k: string): string {
  const count = pass_at_k_omitted[k];
  if (count === undefined) return "";
  return `${formatCountWithNoun(count, "instance")} ${count === 1 ? "has" : "have"} fewer than ${k} scored samples`;
}

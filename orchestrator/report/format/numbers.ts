import { formatCost } from "../../model/cost/format-cost.ts";
import type { Summary } from "../summary/summary.ts";

export function formatCount(count: number): string {
  return count.toLocaleString("en");
}

export function formatCountWithNoun(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats a rate as a percentage, or a graded score on a scale of 0 to 100. */
export function formatScore(value: number | null, max?: number): string {
  if (value === null) return "unknown";
  return max ? ((value * 100) / max).toFixed(1) : `${(value * 100).toFixed(1)}%`;
}

export function formatInterval(interval: number[] | null | undefined, max?: number): string {
  return interval?.map((bound) => formatScore(bound, max)).join(" - ") ?? "";
}

export function formatPValue(p: number): string {
  // Rounding must not move `p` across the significance threshold.
  return p < 0.001 ? "< 0.001" : p < 0.05 ? Math.min(p, 0.049).toFixed(3) : p.toFixed(p < 0.1 ? 3 : 2);
}

export function formatUsageAmount(summary: Summary, key: keyof Summary["at_least"]): string {
  const format = key === "cost" ? formatCost : formatCount;
  const total = summary[key];
  const lowerBound = summary.at_least[key];
  return total !== null
    ? format(total)
    : lowerBound > 0 || summary.lost_requests
      ? `at least ${format(lowerBound)}`
      : "unknown";
}

export function formatDuration(seconds: number): string {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function formatRunTitle(
  run: Partial<Pick<Summary, "benchmark" | "split" | "agent" | "model">> & { path: string },
): string {
  return [run.benchmark, run.split, run.agent, run.model].filter(Boolean).join(" / ") || run.path;
}

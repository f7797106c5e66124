import { formatCountWithNoun, formatDuration } from "../../../report/format/numbers.ts";
import type { Summary } from "../../../report/summary/summary.ts";
import type { InstanceOutcome } from "../../views.ts";

export const OUTCOME_LABELS: Record<InstanceOutcome, string> = {
  passed: "Passed",
  failed: "Failed",
  error: "Error",
  unscored: "Unscored",
};

const AGE_UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

export function formatSeconds(seconds: number): string {
  return seconds < 10 ? `${seconds.toFixed(1)} s` : formatDuration(seconds);
}

export function formatAge(timeMs: number): string {
  const ageMs = Date.now() - timeMs;
  const [unit, unitMs] = AGE_UNITS.find(([, length]) => ageMs >= length) ?? [];
  return unit && unitMs ? `${formatCountWithNoun(Math.floor(ageMs / unitMs), unit)} ago` : "just now";
}

export function formatMetric(value: number | null): string {
  return value === null ? "unknown" : `${Number(value.toFixed(3))}`;
}

/** Converts a snake-case name to a label, such as "No code" for `no_code`. */
export function formatLabel(name: string): string {
  return name.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
}

export function getRunBasename(path: string): string {
  return path.replace(/(\/output\.jsonl)?\/*$/, "").replace(/^.*\//, "");
}

/** Returns the model's name, or else the directory or file name without its settings hash. */
export function getRunDisplayName({ model, path }: Pick<Summary, "model" | "path">): string {
  return model ?? getRunBasename(path).replace(/_[0-9a-f]{8}$/, "");
}

/** Returns the name of the run's first metric. */
export function getPrimaryMetric({ metrics }: Summary): string | undefined {
  return Object.keys(metrics)[0];
}

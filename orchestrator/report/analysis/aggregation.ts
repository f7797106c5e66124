import type { SampleId } from "../../trajectory/sample-id.ts";
import type { SavedRecordHeader } from "../../trajectory/saved-run.ts";
import { getMetricValue } from "../coverage.ts";
import { formatCount, formatCountWithNoun } from "../format/numbers.ts";
import { isBestScore } from "../scores.ts";
import type { Analysis, AnalysisRules, MessageGroup, RecordFindings, SampleNote } from "./results.ts";

const MAX_MESSAGES = 10;
const MAX_EXAMPLES = 3;

/** Groups `items` by key, sorted by descending group size. */
export function groupByFrequency<T, Key extends string>(items: T[], getKey: (item: T) => Key): [Key, T[]][] {
  return [...Map.groupBy(items, getKey)].sort(
    ([a, groupA], [b, groupB]) => groupB.length - groupA.length || a.localeCompare(b),
  ) as [Key, T[]][];
}

export function groupByMessage(notes: SampleNote[]): MessageGroup[] {
  return groupByFrequency(notes, ({ message }) => message)
    .slice(0, MAX_MESSAGES)
    .map(([message, members]) => {
      // Examples from distinct instances are more informative than several samples of one.
      const firstSamples = [...Map.groupBy(members, ({ key }) => key).values()].flatMap((samples) =>
        samples.slice(0, 1),
      );
      const examples = firstSamples
        .slice(0, MAX_EXAMPLES)
        .map(({ key, sample, evidence }) => ({ key, sample, evidence }));
      return { message, count: members.length, examples };
    });
}

export function formatSampleName({ key, sample }: SampleId): string {
  return sample > 0 ? `${key} #${sample}` : key;
}

export function formatShare(count: number, total: number): string {
  const percent = Math.round((count / total) * 100);
  return percent === 0 && count > 0 ? "<1%" : percent === 100 && count < total ? ">99%" : `${percent}%`;
}

export function formatCountsLine({ records, passed, failed, errors, unscored, metric }: Analysis): string {
  const parts = [
    metric !== null && `${formatCount(failed)} failed and ${formatCount(passed)} passed on ${metric}`,
    errors > 0 && `${formatCount(errors)} ended in infrastructure errors`,
    unscored > 0 && `${formatCount(unscored)} without a score`,
  ].filter(Boolean);
  return `${formatCountWithNoun(records, "record")}${parts.length > 0 ? ": " : ""}${parts.join("; ")}.`;
}

export function getRecordOutcome(
  { status, metrics }: Pick<SavedRecordHeader, "status" | "metrics">,
  metric: AnalysisRules["metric"],
): RecordFindings["outcome"] {
  if (status === "error") return "error";
  const value = metric && status === "scored" ? getMetricValue({ metrics }, metric.name) : undefined;
  if (!metric || typeof value !== "number") return "unscored";
  return isBestScore(value, metric) ? "passed" : "failed";
}

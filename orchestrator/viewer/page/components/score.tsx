import type { Coverage } from "../../../report/coverage.ts";
import { formatCount, formatInterval, formatScore } from "../../../report/format/numbers.ts";
import { formatCoverage } from "../../../report/format-coverage.ts";
import type { MetricSummary } from "../../../report/summary/summary.ts";
import { type ChildrenProps, CoverageNote, toCssPercent } from "./primitives.tsx";

type DisplayedScore = Pick<MetricSummary, "value" | "interval" | "max" | "passed" | "total" | "unknown">;

/** Renders a score as a dot on its full scale, with a band for its confidence interval. */
export function IntervalBar({
  score: { value, interval, max = 1 },
}: {
  score: Pick<DisplayedScore, "value" | "interval" | "max">;
}) {
  const [low, high] = interval ?? [0, 0];
  return (
    <span class="interval">
      <span class="band" style={{ left: toCssPercent(low / max), width: toCssPercent((high - low) / max) }} />
      {value !== null && <span class="dot" style={{ left: toCssPercent(value / max) }} />}
    </span>
  );
}

export function formatSampleCounts({ passed, total, unknown }: DisplayedScore): string {
  const counts = passed === null ? `mean of ${formatCount(total)}` : `${formatCount(passed)} of ${formatCount(total)}`;
  return unknown > 0 ? `${counts}, ${formatCount(unknown)} unknown` : counts;
}

export function ScoreCard({
  name,
  score,
  coverage,
  children,
}: ChildrenProps & { name: string; score: DisplayedScore; coverage: Coverage }) {
  return (
    <section class="card score" aria-label={name}>
      <h2>{name}</h2>
      <p class="figure">
        <strong>{formatScore(score.value, score.max)}</strong>
        <span class="muted">{formatSampleCounts(score)}</span>
      </p>
      <IntervalBar score={score} />
      {score.interval && <p class="range">95% interval {formatInterval(score.interval, score.max)}</p>}
      <CoverageNote text={formatCoverage(coverage, score.max)} />
      <p class="muted small">{children}</p>
    </section>
  );
}

import { formatSampleName } from "../../../report/analysis/aggregation.ts";
import { formatCount, formatCountWithNoun, formatInterval, formatScore } from "../../../report/format/numbers.ts";
import { formatBounds, formatCoverage, formatOmissionReason, listKValues } from "../../../report/format-coverage.ts";
import type { Summary } from "../../../report/summary/summary.ts";
import { formatSampleId } from "../../../trajectory/sample-id.ts";
import type { InstanceOutcome, RunView } from "../../views.ts";
import { CollapsibleSection } from "../components/controls.tsx";
import { Glossary, listChartTerms } from "../components/glossary.tsx";
import { formatLabel, getRunDisplayName, OUTCOME_LABELS } from "../components/labels.ts";
import { Card, CoverageNote, DefinitionList, toCssPercent } from "../components/primitives.tsx";
import { PartialExportNotice } from "../components/run-status.tsx";
import { IntervalBar, ScoreCard } from "../components/score.tsx";
import { Code } from "../components/text.tsx";
import { usePage, useRowNavigation, useViewData } from "../state/hooks.ts";
import { createInstancesRoute, createRecordRoute, formatRouteHash } from "../state/route.ts";
import { BreakdownCards, ReasonCards } from "./breakdown.tsx";

/** Up to this many records are rendered as one square each. */
const MAX_SQUARES = 1200;

export function ScoreCards({ summary }: { summary: Summary }) {
  return (
    <div class="scores">
      {Object.entries(summary.metrics).map(([name, score]) => (
        <ScoreCard name={name} score={score} coverage={score}>
          {score.description}
          {summary.passable?.metrics[name] && summary.passable.instances < summary.instances && (
            <span class="two-lines">
              {formatScore(summary.passable.metrics[name].value, score.max)} over the{" "}
              {formatCountWithNoun(summary.passable.instances, "instance")} that can pass here
              <CoverageNote text={formatCoverage(summary.passable.metrics[name], score.max)} />
            </span>
          )}
        </ScoreCard>
      ))}
    </div>
  );
}

function ResultsCard({ view: { rows, metric } }: { view: RunView }) {
  const instancesRoute = createInstancesRoute(usePage().route);
  const outcomes = Map.groupBy(rows, ({ outcome }) => outcome);
  const counts = (Object.keys(OUTCOME_LABELS) as InstanceOutcome[]).flatMap((result) =>
    outcomes.has(result) ? { result, count: outcomes.get(result)?.length ?? 0 } : [],
  );
  return (
    <Card title="Results" aside={metric && `on ${metric.name}`}>
      <div class="stack">
        {counts.map(({ result, count }) => (
          <span class={`fill ${result}`} style={{ width: toCssPercent(count / rows.length) }} />
        ))}
      </div>
      <div class="legend">
        {counts.map(({ result, count }) => (
          <a href={formatRouteHash({ ...instancesRoute, result })} data-row>
            <i class={`fill ${result}`} /> <b>{formatCount(count)}</b> {OUTCOME_LABELS[result].toLowerCase()}
          </a>
        ))}
      </div>
      {rows.length <= MAX_SQUARES && (
        <div class="squares">
          {rows.map((row) => (
            // biome-ignore lint/a11y/useAnchorContent: the list of instances has the same links, with their names
            <a
              key={formatSampleId(row)}
              class={`fill ${row.outcome}`}
              href={formatRouteHash(createRecordRoute(instancesRoute, row))}
              title={formatSampleName(row)}
              tabIndex={-1}
              aria-hidden
            />
          ))}
        </div>
      )}
    </Card>
  );
}

function PassRateCards({ summary }: { summary: Summary }) {
  const sampled = Object.entries(summary.metrics).filter(([, score]) => listKValues(score).length > 0);
  return sampled.map(([name, score]) => (
    <Card
      title={`pass@k on ${name}`}
      aside={score.pass_at_k_method === "unbiased" ? "unbiased estimate" : "any of the first k"}
    >
      {listKValues(score).map((k) => {
        const value = score.pass_at_k[k] ?? null;
        const interval = score.pass_at_k_intervals[k] ?? null;
        const notes = [formatOmissionReason(score, k), formatBounds(score.pass_at_k_bounds[k])];
        return (
          <div class="bar rate">
            <span>pass@{k}</span>
            <IntervalBar score={{ value, interval }} />
            <span class="amount">
              <b>{formatScore(value)}</b> {formatInterval(interval)}
            </span>
            <CoverageNote text={notes.filter(Boolean).join(", ")} />
          </div>
        );
      })}
    </Card>
  ));
}

/** Renders the charts as `img` elements, in which SVG can neither run scripts nor load resources. */
function ChartCards({ run }: { run: string }) {
  return useViewData("charts", { run }).value?.map(({ name, svg }) => (
    <figure class="card chart">
      <p class="scroll-hint muted small">Scroll sideways for the rest of the chart →</p>
      <div class="scrollable">
        <img src={`data:image/svg+xml,${encodeURIComponent(svg)}`} alt={`The chart ${name}`} />
      </div>
      <Glossary terms={listChartTerms(svg)} />
    </figure>
  ));
}

export function Overview({ view }: { view: RunView }) {
  const { summary, manifest, rows } = view;
  const linkedRun = view.baselineId ?? view.mainId;
  useRowNavigation();
  const subtitleParts = [
    summary.benchmark,
    summary.split,
    summary.agent,
    view.answersPath,
    view.mainId && "baseline",
    manifest && new Date(manifest.created).toLocaleString(),
  ];
  return (
    <div class="page">
      <header class="title with-tools">
        <div>
          <h1>{getRunDisplayName(summary)}</h1>
          <p class="muted">{subtitleParts.filter(Boolean).join(" · ")}</p>
        </div>
        {linkedRun && (
          <a class="button" href={formatRouteHash({ page: "run", run: linkedRun })}>
            {view.baselineId ? "Baseline run" : "Main run"}
          </a>
        )}
      </header>
      <PartialExportNotice view={view} />
      <ScoreCards summary={summary} />
      <div class="cards">
        {rows.length > 0 && <ResultsCard view={view} />}
        <Card title="Run">
          <DefinitionList rows={view.facts.map(([name = "", value]) => [formatLabel(name), value])} />
        </Card>
        <PassRateCards summary={summary} />
        <ReasonCards view={view} />
        <BreakdownCards view={view} />
        <ChartCards run={view.id} />
      </div>
      {manifest && (
        <CollapsibleSection title="Settings">
          {() => <Code text={JSON.stringify(manifest, null, 2)} language="json" lineLimits={[200, 20]} />}
        </CollapsibleSection>
      )}
    </div>
  );
}

import { useMemo } from "preact/hooks";
import { formatReportedCost } from "../../../model/cost/format-cost.ts";
import type { ComparedPair } from "../../../report/compare/comparison.ts";
import { formatCount, formatCountWithNoun } from "../../../report/format/numbers.ts";
import { formatVerified } from "../../../report/format-coverage.ts";
import { formatSampleId } from "../../../trajectory/sample-id.ts";
import type { ComparisonView } from "../../views.ts";
import { ExpandableList, RouteSelect } from "../components/controls.tsx";
import { Icon } from "../components/icons.tsx";
import { Card, EmptyState, LoadingState, Table } from "../components/primitives.tsx";
import { ScoreCard } from "../components/score.tsx";
import { TopBar } from "../components/top-bar.tsx";
import { groupFindingsBySample } from "../state/findings.ts";
import {
  getAdjacentItem,
  useKeyboardShortcuts,
  usePage,
  useRunPolling,
  useTitle,
  useViewData,
} from "../state/hooks.ts";
import { createInstancesRoute, createRecordRoute, formatRouteHash, navigateToRoute } from "../state/route.ts";
import { RecordView } from "./record.tsx";

const VERDICT_CLASSES = { better: "passed", worse: "failed", within_noise: "" };
const INITIAL_CHANGED_COUNT = 40;

type ComparisonSummaryProps = { comparison: ComparisonView; pair: ComparedPair };

function ChangedInstancesCard({ title, keys, tone }: { title: string; keys: string[]; tone: string }) {
  const { route } = usePage();
  return (
    <Card title={title} aside={formatCount(keys.length)}>
      <div class="flips">
        {keys.length === 0 && <span class="muted">None.</span>}
        <ExpandableList items={keys} initialCount={INITIAL_CHANGED_COUNT}>
          {(key) => (
            <a class={`tag ${tone}`} href={formatRouteHash({ ...route, key })}>
              {key}
            </a>
          )}
        </ExpandableList>
      </div>
    </Card>
  );
}

function ComparisonSummary({ comparison, pair }: ComparisonSummaryProps) {
  const { route } = usePage();
  const { runs, metric, settingRows } = comparison;
  const [size, verdict] = comparison.sentences;
  return (
    <div class="page">
      <header class="title">
        <h1>{runs.map(({ name }) => name).join(" → ")}</h1>
        <p class="muted">
          {metric.name}
          {metric.lower_is_better && " (lower is better)"} on{" "}
          {formatCountWithNoun(comparison.paired, "paired instance")}
        </p>
      </header>
      <div class="scores">
        {runs.map((run, index) => (
          <ScoreCard name={run.name} score={{ ...run, max: metric.max }} coverage={{ ...run, total: run.scored }}>
            {index === 0 ? "Baseline" : "Candidate"} · cost {formatReportedCost(run)} ·{" "}
            {run.verified && `verified ${formatVerified(run.verified)} · `}
            <a
              href={formatRouteHash({
                page: "run",
                run: index === 0 ? route.run : route.candidate,
                metric: metric.name,
              })}
            >
              Open the run
            </a>
          </ScoreCard>
        ))}
        <section class="card score" aria-label="Difference">
          <h2>Difference</h2>
          <p class="figure">
            <strong class={`cause ${VERDICT_CLASSES[pair.verdict]}`}>{comparison.points}</strong>
            <span class="muted">points</span>
          </p>
          <p>{verdict}</p>
          <p class="muted small">{size}</p>
        </section>
      </div>
      {comparison.caveats.map((caveat) => (
        <p class="finding error">{caveat}</p>
      ))}
      <div class="cards">
        <ChangedInstancesCard title="Fixed" keys={pair.fixed} tone="passed" />
        <ChangedInstancesCard title="Broken" keys={pair.broken} tone="failed" />
        <Card wide title="Settings">
          {typeof settingRows === "string" ? <p class="muted">{settingRows}</p> : <Table rows={settingRows} />}
        </Card>
      </div>
    </div>
  );
}

/**
 * One run's record of an instance. Of several samples it shows a passing one if `best` is set, otherwise a failing one.
 */
function ComparedRecord({
  run = "",
  name,
  metric,
  best,
}: {
  run?: string;
  name?: string;
  metric: string;
  best: boolean;
}) {
  const { key } = usePage().route;
  const { value: view, problem } = useViewData("run", { run, metric });
  const { value: analysis } = useViewData("analysis", { run, metric });
  const findings = useMemo(() => groupFindingsBySample(analysis), [analysis]);
  // Another tool's records may match only by `instance_id`.
  const matchingRows = view?.rows.filter((row) => row.key === key || `${row.instance_id}` === key) ?? [];
  const samples = matchingRows.some((row) => row.key === key)
    ? matchingRows.filter((row) => row.key === key)
    : matchingRows;
  const row = samples.find(({ outcome }) => outcome === (best ? "passed" : "failed")) ?? samples[0];
  const recordRoute = row && createRecordRoute(createInstancesRoute({ run, metric }), row);
  return (
    <section class="side">
      <header>
        <b class="clipped">{name ?? ""}</b>
        {recordRoute && <a href={formatRouteHash(recordRoute)}>Open in its run</a>}
      </header>
      {row && recordRoute && (
        <RecordView
          key={formatSampleId(row)}
          row={row}
          findings={findings.get(formatSampleId(row))}
          recordRoute={recordRoute}
        />
      )}
      {!row &&
        (view ? <EmptyState title="This run has no record under that name" /> : <LoadingState problem={problem} />)}
    </section>
  );
}

export function ComparePage() {
  const { route } = usePage();
  const { run = "", candidate = "", metric, key } = route;
  const { value: comparison, problem } = useViewData("compare", { baseline: run, candidate, metric });
  const pair = comparison?.pairs[0];
  const changedKeys = pair ? [...pair.fixed, ...pair.broken] : [];
  const position = changedKeys.indexOf(key ?? "");
  const getAdjacentRoute = (offset: number) => ({ ...route, key: getAdjacentItem(changedKeys, position, offset) });
  useKeyboardShortcuts({
    j: () => navigateToRoute(getAdjacentRoute(1), key ? "replace" : "assign"),
    k: () => navigateToRoute(getAdjacentRoute(-1), "replace"),
  });
  useRunPolling(run);
  useRunPolling(candidate);
  useTitle("Comparison");
  const fixed = pair?.fixed.includes(key ?? "") ?? false;
  const metrics = comparison
    ? [comparison.metric.name, ...comparison.other_metrics].sort().map((name) => [name, `Score: ${name}`])
    : [];
  return (
    <>
      <TopBar breadcrumbs={["Comparison"]}>
        <nav class="tabs" aria-label="Comparison">
          <a href={formatRouteHash({ ...route, key: undefined })} aria-current={!key}>
            Scores
          </a>
          {changedKeys.length > 0 && (
            <a href={formatRouteHash(getAdjacentRoute(0))} aria-current={!!key}>
              Flipped{" "}
              <span class="tag">{position < 0 ? changedKeys.length : `${position + 1} of ${changedKeys.length}`}</span>
            </a>
          )}
        </nav>
        {key &&
          [-1, 1].map((offset) => (
            <a class="button" href={formatRouteHash(getAdjacentRoute(offset))}>
              {offset < 0 ? "Previous" : "Next"}
            </a>
          ))}
        {metrics.length > 1 && (
          <RouteSelect label="Score" name="metric" value={comparison?.metric.name} options={metrics} />
        )}
        <a class="button" href={formatRouteHash({ ...route, run: candidate, candidate: run })}>
          <Icon name="swap" /> Swap
        </a>
      </TopBar>
      <main>
        {!comparison || !pair ? (
          <LoadingState problem={problem} />
        ) : key ? (
          <div class="sides">
            <ComparedRecord run={run} name={comparison.runs[0]?.name} metric={comparison.metric.name} best={!fixed} />
            <ComparedRecord
              run={candidate}
              name={comparison.runs[1]?.name}
              metric={comparison.metric.name}
              best={fixed}
            />
          </div>
        ) : (
          <ComparisonSummary comparison={comparison} pair={pair} />
        )}
      </main>
    </>
  );
}

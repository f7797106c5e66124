import { useEffect, useMemo, useRef } from "preact/hooks";
import { formatSampleName, getRecordOutcome } from "../../../report/analysis/aggregation.ts";
import { extractSteps } from "../../../report/analysis/steps.ts";
import { getRecordScores } from "../../../report/scores.ts";
import { NO_OBSERVATION, pairEvents } from "../../../trajectory/event-pairs.ts";
import { formatSampleId } from "../../../trajectory/sample-id.ts";
import { sanitizeTerminalOutput } from "../../terminal-output.ts";
import type { LiveStatus, RunView } from "../../views.ts";
import { Icon } from "../components/icons.tsx";
import { formatMetric, getRunDisplayName } from "../components/labels.ts";
import { Card, EmptyState, LoadingState, OutcomeIcon } from "../components/primitives.tsx";
import { ProgressCard } from "../components/progress-card.tsx";
import { StepList } from "../components/step-list.tsx";
import { getStepPath, getStepStyle } from "../components/steps.tsx";
import { TopBar } from "../components/top-bar.tsx";
import {
  useEvent,
  useLiveFeed,
  usePage,
  useRowNavigation,
  useRunPolling,
  useTitle,
  useViewData,
} from "../state/hooks.ts";
import type { LiveFeed, RunningInstance } from "../state/live-feed.ts";
import { createInstancesRoute, createRecordRoute, formatRouteHash, getRouteSampleId } from "../state/route.ts";
import { ScoreCards } from "./overview.tsx";
import { RecordView } from "./record.tsx";

const TAIL_CHARS = 4000;
const AUTO_SCROLL_THRESHOLD_PX = 80;
const MAX_WORKERS_SHOWN = 24;

/** Returns an instance's history so far, its last step and its display state. */
function useProgress({ events }: RunningInstance) {
  return useMemo(() => {
    const history = pairEvents(events, "The stream");
    const last = extractSteps({ history }).at(-1);
    const isActionComplete = !last?.byAgent || history.at(-1)?.[1] !== NO_OBSERVATION || last.action === "message";
    const state = !last ? "Starting" : last.action === "finish" ? "Scoring" : isActionComplete ? "Working" : "Running";
    return { history, last, state };
  }, [events]);
}

/** An output pane that stays scrolled to the bottom. */
function OutputStream({ text }: { text: string }) {
  return (
    <div class="stream">
      <pre class="output">{sanitizeTerminalOutput(text).trimEnd()}</pre>
    </div>
  );
}

function WorkerCard({ instance }: { instance: RunningInstance }) {
  const { last, state } = useProgress(instance);
  const [label, icon] = last ? getStepStyle(last) : (["Sandbox", "shell"] as const);
  return (
    <a class="card worker" href={formatRouteHash(createRecordRoute({ page: "live" }, instance))} data-row>
      <header>
        <h2 class="clipped">{formatSampleName(instance)}</h2>
        <span class="muted small">{!!last?.number && `step ${last.number}`}</span>
        <span class="pill running">{state}</span>
      </header>
      <p class="clipped muted">{last?.thought.slice(0, TAIL_CHARS) ?? ""}</p>
      <div class="panel">
        <div class="doing">
          <Icon name={icon} />
          <span class="clipped">{(last && (getStepPath(last) || last.text.slice(0, TAIL_CHARS))) || label}</span>
        </div>
        <OutputStream text={(instance.output || last?.result || "").slice(-TAIL_CHARS)} />
      </div>
    </a>
  );
}

/** Auto-scrolls to the newest step, unless the user has scrolled away from it. */
function RunningInstanceView({ instance }: { instance: RunningInstance }) {
  const { history, state } = useProgress(instance);
  const autoScroll = useRef(!usePage().route.step);
  useEvent(window, "scroll", () => {
    autoScroll.current = document.body.scrollHeight - scrollY - innerHeight < AUTO_SCROLL_THRESHOLD_PX;
  });
  useEffect(() => {
    if (autoScroll.current) scrollTo(0, document.body.scrollHeight);
  }, [history, instance.output]);
  return (
    <article class="record">
      <header class="record-heading">
        <h1>{formatSampleName(instance)}</h1>
        <span class="pill running">{state}</span>
      </header>
      <StepList history={history} language="python" recordRoute={createRecordRoute({ page: "live" }, instance)} />
      {instance.output && (
        <div class="panel following">
          <OutputStream text={instance.output} />
        </div>
      )}
    </article>
  );
}

function LatestResultsCard({ live, view }: { live: LiveFeed; view: RunView }) {
  const instancesRoute = createInstancesRoute({ run: view.id });
  return (
    <Card title="Latest results" aside={<a href={formatRouteHash(instancesRoute)}>All instances</a>}>
      {live.results.map((result) => (
        <a
          class="result"
          key={formatSampleId(result)}
          href={formatRouteHash(createRecordRoute(instancesRoute, result))}
          data-row
        >
          <OutcomeIcon outcome={getRecordOutcome(result, view.metric)} />
          <b class="clipped">{formatSampleName(result)}</b>
          <span class="muted clipped">
            {result.error ??
              Object.entries(getRecordScores(result))
                .map(([name, value]) => `${name} ${formatMetric(value)}`)
                .join(" · ")}
          </span>
        </a>
      ))}
    </Card>
  );
}

function LiveDashboard({ live, status, view }: { live: LiveFeed; status: LiveStatus; view?: RunView }) {
  const summary = view?.summary;
  return (
    <div class="page">
      <header class="title with-tools">
        <div>
          <h1>{summary ? getRunDisplayName(summary) : "Run"}</h1>
          <p class="muted">{[summary?.benchmark, summary?.split, summary?.agent].filter(Boolean).join(" · ")}</p>
        </div>
        {view && (
          <a class="button" href={formatRouteHash({ page: "run", run: view.id })}>
            Open the run
          </a>
        )}
      </header>
      {status.problem && (
        <p class="finding error problem">
          <strong>{status.problem.state}</strong>
          {status.problem.message}
        </p>
      )}
      {status.ended && (
        <p class="finding">
          The command has ended, and this page keeps what it has loaded. <code>proctor view</code> opens the whole run.
        </p>
      )}
      <ProgressCard live={live} view={view} />
      <div class="workers">
        {[...live.runningInstances].slice(0, MAX_WORKERS_SHOWN).map(([sampleId, instance]) => (
          <WorkerCard key={sampleId} instance={instance} />
        ))}
      </div>
      {summary && <ScoreCards summary={summary} />}
      {view && live.results.length > 0 && <LatestResultsCard live={live} view={view} />}
    </div>
  );
}

function LiveContent({ view }: { view?: RunView }) {
  const live = useLiveFeed();
  const sampleId = getRouteSampleId(usePage().route);
  if (!live)
    return (
      <EmptyState title="Nothing is live here">A command with --serve shows its own run while it lasts.</EmptyState>
    );
  const { status } = live;
  if (!status?.run) {
    if (status?.ended || !live.connected)
      return (
        <EmptyState title="The command has stopped">{status?.problem?.message || "The terminal says why."}</EmptyState>
      );
    return <EmptyState title="Getting ready">Images and repositories are being prepared.</EmptyState>;
  }
  if (!sampleId) return <LiveDashboard live={live} status={status} view={view} />;
  const instance = live.runningInstances.get(formatSampleId(sampleId));
  if (instance) return <RunningInstanceView instance={instance} />;
  const row = view?.rows.find((candidate) => formatSampleId(candidate) === formatSampleId(sampleId));
  if (row)
    return <RecordView row={row} recordRoute={createRecordRoute(createInstancesRoute({ run: status.run }), row)} />;
  return status.ended ? <EmptyState title="This instance did not finish" /> : <LoadingState />;
}

export function LivePage() {
  const status = useLiveFeed()?.status;
  const { value: view } = useViewData("run", status?.run ? { run: status.run } : undefined);
  useRunPolling(status?.run ?? undefined);
  useRowNavigation();
  useTitle(
    status?.run
      ? `${status.ended ? `${status.problem?.state ?? "Ended"}, ` : ""}${status.done} of ${status.total}`
      : "Live",
  );
  return (
    <>
      <TopBar
        breadcrumbs={[view?.summary.benchmark, view && getRunDisplayName(view.summary)].filter(
          (part) => typeof part === "string",
        )}
      />
      <main>
        <LiveContent view={view} />
      </main>
    </>
  );
}

import { useState } from "preact/hooks";
import { formatCountWithNoun, formatInterval, formatScore, formatUsageAmount } from "../../../report/format/numbers.ts";
import { formatCoverage } from "../../../report/format-coverage.ts";
import { isRunListed } from "../../displayed-text.ts";
import type { RunListItem } from "../../views.ts";
import { SearchBox } from "../components/controls.tsx";
import { formatAge, getPrimaryMetric, getRunBasename, getRunDisplayName } from "../components/labels.ts";
import { CoverageNote, EmptyState, LoadingState } from "../components/primitives.tsx";
import { RunStatusBadge } from "../components/run-status.tsx";
import { formatSampleCounts, IntervalBar } from "../components/score.tsx";
import { TopBar } from "../components/top-bar.tsx";
import {
  useKeyboardShortcuts,
  usePage,
  useRowNavigation,
  useRunPolling,
  useTitle,
  useViewData,
} from "../state/hooks.ts";
import { formatRouteHash, navigateToRoute, type ViewerRoute } from "../state/route.ts";

const FORMAT_LABELS = { proctor: "Proctor", openhands: "OpenHands", atif: "ATIF" };

function getGroupLabel({ summary }: RunListItem): string {
  if (!summary) return "Cannot be read";
  return summary.format === "proctor" ? (summary.benchmark ?? FORMAT_LABELS.proctor) : FORMAT_LABELS[summary.format];
}

function RunRow({ item, selected, onToggle }: { item: RunListItem; selected: boolean; onToggle(): void }) {
  const isExport = usePage().source.kind === "file";
  const { id, summary, path, answersPath } = item;
  const metric = summary && getPrimaryMetric(summary);
  const score = metric ? summary.metrics[metric] : undefined;
  const name = summary ? getRunDisplayName(summary) : path;
  const pathName = getRunBasename(path);
  const subtitleParts = summary
    ? [summary.split, summary.agent, answersPath ?? (pathName !== name && pathName)]
    : [item.problem];
  return (
    <div class="run">
      <input
        type="checkbox"
        aria-label={`Compare ${name}`}
        checked={selected}
        disabled={!score || isExport}
        onChange={onToggle}
      />
      <a class="name" href={formatRouteHash({ page: "run", run: id })} title={path} data-row={id}>
        <b class="clipped">
          {name}
          <RunStatusBadge item={item} />
          {!!summary?.errors && <span class="tag error">{formatCountWithNoun(summary.errors, "error")}</span>}
        </b>
        <span class={summary ? "clipped muted small" : "muted small"}>{subtitleParts.filter(Boolean).join(" · ")}</span>
      </a>
      <span class="two-lines right">
        {score ? <strong>{formatScore(score.value, score.max)}</strong> : <span class="muted">no score</span>}
        <span class="muted small clipped">{metric}</span>
      </span>
      <span class="two-lines spread">
        {score && <IntervalBar score={score} />}
        <span class="muted small">{formatInterval(score?.interval, score?.max)}</span>
        {score && <CoverageNote text={formatCoverage(score, score.max)} />}
      </span>
      <span class="right">
        {score ? formatSampleCounts(score) : summary && formatCountWithNoun(summary.records, "record")}
      </span>
      <span class="right">{summary && formatUsageAmount(summary, "cost")}</span>
      <span class="right muted" title={new Date(item.changedMs).toLocaleString()}>
        {formatAge(item.changedMs)}
      </span>
    </div>
  );
}

export function RunsPage() {
  const { value, problem } = useViewData("runs", {});
  const { route, source } = usePage();
  const isExport = source.kind === "file";
  const searchText = route.text?.toLowerCase() ?? "";
  const [selected, setSelected] = useState<string[]>([]);
  const toggleSelection = (id: string): void =>
    setSelected(selected.includes(id) ? selected.filter((other) => other !== id) : [...selected.slice(-1), id]);
  const comparison: ViewerRoute | undefined = selected[1]
    ? { page: "compare", run: selected[0], candidate: selected[1] }
    : undefined;
  useRunPolling();
  useRowNavigation();
  useKeyboardShortcuts({
    x: () => document.activeElement?.closest(".run")?.querySelector("input")?.click(),
    c: () => comparison && navigateToRoute(comparison),
  });
  useTitle("Runs");
  const runs = value?.runs.filter((item) => isRunListed(item, searchText)) ?? [];
  return (
    <>
      <TopBar breadcrumbs={[]} />
      <main class="page">
        <header class="title with-tools">
          <h1>Runs</h1>
          <SearchBox label="Filter runs" />
          {runs.length > 1 && (
            <a class="button" href={formatRouteHash({ page: "matrix", text: isExport ? undefined : route.text })}>
              Models by benchmarks
            </a>
          )}
          {!isExport && (
            <button
              type="button"
              class="primary"
              disabled={!comparison}
              onClick={() => comparison && navigateToRoute(comparison)}
            >
              {comparison ? "Compare" : selected[0] ? "Tick one more to compare" : "Tick two to compare"}
            </button>
          )}
        </header>
        {!value && <LoadingState problem={problem} />}
        {value?.runs.length === 0 && (
          <EmptyState title="No runs yet">
            They appear here as soon as they start. <code>make demo</code> makes one without a key or a dataset.
          </EmptyState>
        )}
        {!!value?.runs.length && runs.length === 0 && <EmptyState title="No run matches" />}
        {[...Map.groupBy(runs, getGroupLabel)].map(([groupLabel, items]) => (
          <section class="card runs" key={groupLabel}>
            <header class="run">
              <h2>{groupLabel}</h2>
              <span class="right">Score</span>
              <span class="spread">95% interval</span>
              <span class="right">Samples</span>
              <span class="right">Cost</span>
              <span class="right">Changed</span>
            </header>
            {items.map((item) => (
              <RunRow
                key={item.id}
                item={item}
                selected={selected.includes(item.id)}
                onToggle={() => toggleSelection(item.id)}
              />
            ))}
          </section>
        ))}
        {value?.notices.map((notice) => (
          <p class="muted small">{notice}</p>
        ))}
      </main>
    </>
  );
}

import { useMemo } from "preact/hooks";
import { formatSampleName } from "../../../report/analysis/aggregation.ts";
import { formatCount } from "../../../report/format/numbers.ts";
import { formatSampleId } from "../../../trajectory/sample-id.ts";
import { hasMatchingText } from "../../displayed-text.ts";
import type { InstanceOutcome, InstanceRow, RunView } from "../../views.ts";
import { RouteSelect, SearchBox } from "../components/controls.tsx";
import { OUTCOME_LABELS } from "../components/labels.ts";
import { EmptyState, OutcomeIcon } from "../components/primitives.tsx";
import { SearchTextContext } from "../components/text.tsx";
import { VirtualList } from "../components/virtual-list.tsx";
import { getGroupLabel, groupFindingsBySample, type ViewerFinding, WARNING_GROUPS } from "../state/findings.ts";
import { getAdjacentItem, useKeyboardShortcuts, usePage, useViewData } from "../state/hooks.ts";
import {
  createFilterRoute,
  createInstancesRoute,
  createRecordRoute,
  formatRouteHash,
  getRouteSampleId,
  navigateToRoute,
} from "../state/route.ts";
import { formatUsageParts, RecordView } from "./record.tsx";

type FindingsBySample = Map<string, ViewerFinding[]>;

const SORT_OPTIONS = [
  ["", "By name"],
  ["steps", "Most steps"],
  ["seconds", "Slowest"],
  ["cost", "Dearest"],
];

function listRowTexts(row: InstanceRow, findings: FindingsBySample): unknown[] {
  const findingTexts = findings
    .get(formatSampleId(row))
    ?.map(({ label, message, evidence, reason }) => [label, message, evidence, reason]);
  return [formatSampleName(row), row.preview, findingTexts];
}

/** Returns the rows that match the route's `group` and `text`, sorted by its `order`. */
function useMatches({ id: run, rows }: RunView, findings: FindingsBySample): { matches: InstanceRow[]; note?: string } {
  const { group, text, order } = usePage().route;
  const { value: hits, problem } = useViewData("search", text ? { run, text } : undefined);
  const matches = useMemo(() => {
    const matchingIds = new Set(hits?.map(formatSampleId));
    const searchText = text?.toLowerCase();
    const filteredRows = rows.filter(
      (row) =>
        (!group || findings.get(formatSampleId(row))?.some((finding) => finding.group === group)) &&
        (!searchText ||
          matchingIds.has(formatSampleId(row)) ||
          hasMatchingText(listRowTexts(row, findings), searchText)),
    );
    if (order !== "steps" && order !== "seconds" && order !== "cost") return filteredRows;
    const getSortKey = (row: InstanceRow): number => row[order] ?? (order === "cost" ? row.cost_at_least : 0) ?? 0;
    return filteredRows.sort((a, b) => getSortKey(b) - getSortKey(a));
  }, [rows, findings, hits, group, text, order]);
  return { matches, note: text && !hits ? (problem ? "Only names could be searched." : "Searching…") : undefined };
}

function InstanceFilters({ matches, findings }: { matches: InstanceRow[]; findings: FindingsBySample }) {
  const { route } = usePage();
  const outcomes = useMemo(() => Map.groupBy(matches, ({ outcome }) => outcome), [matches]);
  const groups = useMemo(() => [...Map.groupBy([...findings.values()].flat(), ({ group }) => group)], [findings]);
  const results = (Object.keys(OUTCOME_LABELS) as InstanceOutcome[]).filter(
    (name) => outcomes.has(name) || name === route.result,
  );
  const options = groups
    .toSorted(([, a], [, b]) => b.length - a.length)
    .map(([id, members]) => [id, `${members[0]?.label} (${formatCount(members.length)})`]);
  if (route.group && !groups.some(([id]) => id === route.group))
    options.push([route.group, `${getGroupLabel(route.group)} (0)`]);
  return (
    <div class="filters">
      <SearchBox label="Search the records" />
      <nav class="segments" aria-label="Result">
        {[undefined, ...results].map((result) => (
          <a href={formatRouteHash(createFilterRoute(route, { result }))} aria-current={result === route.result}>
            {result ? OUTCOME_LABELS[result] : "All"}{" "}
            <span class="muted">{formatCount((result ? (outcomes.get(result) ?? []) : matches).length)}</span>
          </a>
        ))}
      </nav>
      <div class="choices">
        <RouteSelect
          label="Error group"
          name="group"
          value={route.group}
          options={[["", "Any error group"], ...options]}
        />
        <RouteSelect label="Order" name="order" value={route.order} options={SORT_OPTIONS} />
      </div>
    </div>
  );
}

function RowLink({
  row,
  finding,
  href,
  current,
}: {
  row: InstanceRow;
  finding?: ViewerFinding;
  href: string;
  current: boolean;
}) {
  return (
    <a class="row" href={href} aria-current={current}>
      <OutcomeIcon outcome={row.outcome} />
      <b class="clipped">{formatSampleName(row)}</b>
      <span class="muted small">{formatUsageParts(row).slice(0, 2).join(" · ")}</span>
      <span class="clipped detail">
        {finding && (
          <span class={finding.group in WARNING_GROUPS ? "cause error" : "cause failed"}>{finding.label} </span>
        )}
        {row.preview}
      </span>
    </a>
  );
}

export function InstancesView({ view }: { view: RunView }) {
  const { route } = usePage();
  const { value: analysis } = useViewData("analysis", { run: view.id, metric: route.metric });
  const findings = useMemo(() => groupFindingsBySample(analysis), [analysis]);
  const { matches, note } = useMatches(view, findings);
  const visibleRows = useMemo(
    () => matches.filter(({ outcome }) => !route.result || outcome === route.result),
    [matches, route.result],
  );
  const requestedSample = getRouteSampleId(route);
  const row = requestedSample
    ? view.rows.find(({ key, sample }) => key === requestedSample.key && sample === requestedSample.sample)
    : visibleRows[0];
  const selectedIndex = row ? visibleRows.indexOf(row) : -1;
  const createMoveHandler = (offset: number) => () => {
    const next = getAdjacentItem(visibleRows, selectedIndex, offset);
    if (next) navigateToRoute(createRecordRoute(route, next), "replace");
  };
  useKeyboardShortcuts({ j: createMoveHandler(1), k: createMoveHandler(-1) });
  const statusText = note ?? (route.group && !analysis ? "Analysing…" : undefined);
  return (
    <div class="split">
      <aside>
        <InstanceFilters matches={matches} findings={findings} />
        {statusText && <p class="note">{statusText}</p>}
        {!statusText && visibleRows.length === 0 && view.rows.length > 0 && (
          <p class="note">
            Nothing matches. <a href={formatRouteHash(createInstancesRoute(route))}>Clear the filters</a>
          </p>
        )}
        <VirtualList items={visibleRows} selectedIndex={selectedIndex}>
          {(listRow, index) => (
            <RowLink
              key={formatSampleId(listRow)}
              row={listRow}
              finding={findings.get(formatSampleId(listRow))?.[0]}
              href={formatRouteHash(createRecordRoute(route, listRow))}
              current={index === selectedIndex}
            />
          )}
        </VirtualList>
      </aside>
      <SearchTextContext.Provider value={route.text ?? ""}>
        {row ? (
          <RecordView
            key={formatSampleId(row)}
            row={row}
            findings={findings.get(formatSampleId(row))}
            recordRoute={createRecordRoute(route, row)}
          />
        ) : (
          <EmptyState
            title={
              requestedSample ? `This run has no record of ${formatSampleName(requestedSample)}` : "No instance to show"
            }
          />
        )}
      </SearchTextContext.Provider>
    </div>
  );
}

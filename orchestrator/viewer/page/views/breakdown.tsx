import { groupByMessage } from "../../../report/analysis/aggregation.ts";
import { formatCount, formatScore } from "../../../report/format/numbers.ts";
import { formatCoverage } from "../../../report/format-coverage.ts";
import { getGroupValue } from "../../../report/scores.ts";
import type { RunView } from "../../views.ts";
import { ExpandableList } from "../components/controls.tsx";
import { Glossary, listCategoryTerms } from "../components/glossary.tsx";
import { formatLabel } from "../components/labels.ts";
import { Bar, Card } from "../components/primitives.tsx";
import { usePage, useViewData } from "../state/hooks.ts";
import { createInstancesRoute, formatRouteHash } from "../state/route.ts";

/** The summary's reasons belong to one score, so these come from the analysis of the selected score. */
export function ReasonCards({ view: { id, summary } }: { view: RunView }) {
  const { route } = usePage();
  const hasReasons = Object.values(summary.groupings).some(({ kind }) => kind === "reason");
  const { value: analysis } = useViewData("analysis", hasReasons ? { run: id, metric: route.metric } : undefined);
  if (!analysis) return null;
  const { groups, failed, unfinished, metric } = analysis;
  const getGroupHref = (group: string): string => formatRouteHash({ ...createInstancesRoute(route), group });
  return (
    <>
      {failed > 0 && (
        <Card title="Failure reasons" aside={`on ${metric}`}>
          {groups.map(({ id: group, label, count }) => (
            <Bar label={label} fraction={count / failed} tone="failed" href={getGroupHref(group)}>
              <b>{formatCount(count)}</b>
            </Bar>
          ))}
        </Card>
      )}
      {unfinished.length > 0 && (
        <Card title="Reasons for no score" aside={`on ${metric}`}>
          {groupByMessage(unfinished).map(({ message, count }) => (
            <Bar label={message} fraction={count / unfinished.length} tone="unscored" href={getGroupHref("unfinished")}>
              <b>{formatCount(count)}</b>
            </Bar>
          ))}
        </Card>
      )}
    </>
  );
}

export function BreakdownCards({ view: { summary, metric } }: { view: RunView }) {
  const max = metric?.max;
  return Object.entries(summary.groupings).map(([grouping, { kind, sizes }]) => {
    const entries = Object.entries(sizes);
    if (kind === "reason" || (kind === "value" && entries.length === 1)) return null;
    const metricName = metric?.name;
    if (!metricName) entries.sort((a, b) => b[1] - a[1]);
    return (
      <Card
        title={metricName ? `By ${formatLabel(grouping).toLowerCase()}` : formatLabel(grouping)}
        aside={metricName || "records"}
      >
        <ExpandableList items={entries}>
          {([label, size]) => {
            const score = metricName ? summary.groups[grouping]?.[label]?.[metricName] : undefined;
            if (!score)
              return (
                <Bar label={label} fraction={size / (entries[0]?.[1] ?? size)}>
                  <b>{formatCount(size)}</b>
                </Bar>
              );
            const value = getGroupValue(score);
            return (
              <Bar label={label} fraction={(value ?? 0) / (max ?? 1)} coverage={formatCoverage(score, max)}>
                <b>{formatScore(value, max)}</b> of {formatCount(score.total)}
              </Bar>
            );
          }}
        </ExpandableList>
        <Glossary terms={listCategoryTerms(Object.keys(sizes), summary)} />
      </Card>
    );
  });
}

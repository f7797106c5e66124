import {
  formatCountsLine,
  formatSampleName,
  formatShare,
  groupByMessage,
} from "../../../report/analysis/aggregation.ts";
import { ATTRIBUTION_LABELS, ERROR_CATEGORIES } from "../../../report/analysis/labels.ts";
import type { Analysis } from "../../../report/analysis/results.ts";
import { formatCount, formatCountWithNoun } from "../../../report/format/numbers.ts";
import type { RunView } from "../../views.ts";
import { ERROR_CATEGORY_DEFINITIONS, Glossary } from "../components/glossary.tsx";
import { Bar, Card, EmptyState, LoadingState } from "../components/primitives.tsx";
import { isPartialExport, PartialExportNotice } from "../components/run-status.tsx";
import { listFindings, type ViewerFinding, WARNING_GROUPS } from "../state/findings.ts";
import { usePage, useRowNavigation, useViewData } from "../state/hooks.ts";
import { createInstancesRoute, createRecordRoute, formatRouteHash } from "../state/route.ts";

function AttributionCards({ analysis: { groups, failed } }: { analysis: Analysis }) {
  const { route } = usePage();
  return Object.entries(ATTRIBUTION_LABELS).map(([blame, title]) => {
    const blameGroups = groups.filter((group) => group.blame === blame);
    if (blameGroups.length === 0) return null;
    return (
      <Card title={title} aside={formatCount(blameGroups.reduce((sum, { count }) => sum + count, 0))}>
        {blameGroups.map(({ id, label, count }) => (
          <Bar
            label={label}
            fraction={count / failed}
            tone={blame === "agent" ? "failed" : "error"}
            href={formatRouteHash({ ...createInstancesRoute(route), group: id })}
          >
            <b>{formatCount(count)}</b> <span class="share">{formatShare(count, failed)}</span>
          </Bar>
        ))}
      </Card>
    );
  });
}

function CategoryCard({ analysis: { failures, failed } }: { analysis: Analysis }) {
  const failuresByCategory = Map.groupBy(failures, ({ category }): string => category ?? "");
  if (failures.every(({ category }) => !category)) return null;
  return (
    <Card title="Categories" aside="model-labelled">
      {Object.entries({ ...ERROR_CATEGORIES, "": "no label" }).map(([code, label]) => {
        const count = failuresByCategory.get(code)?.length ?? 0;
        return (
          (code || count > 0) && (
            <Bar label={`${code} ${label}`} fraction={count / failed}>
              <b>{formatCount(count)}</b> <span class="share">{formatShare(count, failed)}</span>
            </Bar>
          )
        );
      })}
      <Glossary terms={ERROR_CATEGORY_DEFINITIONS} />
    </Card>
  );
}

function MessageGroupCard({ group, members }: { group: string; members: ViewerFinding[] }) {
  const instancesRoute = { ...createInstancesRoute(usePage().route), group };
  const messages = groupByMessage(members);
  const remainingCount = messages.reduce((remaining, { count }) => remaining - count, members.length);
  return (
    <Card
      wide
      title={members[0]?.label ?? ""}
      aside={<a href={formatRouteHash(instancesRoute)}>{formatCountWithNoun(members.length, "record")}</a>}
    >
      {messages.map(({ message, count, examples }) => (
        <div class="message">
          <b>{formatCount(count)}</b>
          <span class="mono">{message}</span>
          <span class="examples">
            {examples.map((example) => (
              <a
                class="tag"
                href={formatRouteHash(createRecordRoute(instancesRoute, example))}
                title={example.evidence}
              >
                {formatSampleName(example)}
              </a>
            ))}
          </span>
        </div>
      ))}
      {remainingCount > 0 && (
        <div class="message muted">
          <b>{formatCount(remainingCount)}</b> with other messages
        </div>
      )}
    </Card>
  );
}

export function AnalysisView({ view }: { view: RunView }) {
  const { route, source } = usePage();
  const { value: analysis, problem } = useViewData("analysis", { run: view.id, metric: route.metric });
  useRowNavigation();
  if (!analysis) return <LoadingState problem={problem} />;
  const groups = Map.groupBy(listFindings(analysis), ({ group }) => group);
  const order = [...analysis.groups.map(({ id }) => id), ...Object.keys(WARNING_GROUPS)].filter((id) => groups.has(id));
  const subject = isPartialExport(view, source.kind) ? "None of the exported records" : "No record";
  if (order.length === 0)
    return (
      <div class="page">
        <PartialExportNotice view={view} />
        <EmptyState title="Nothing to explain">
          {analysis.metric ? `${subject} failed on ${analysis.metric}.` : "These records have no scores."}
        </EmptyState>
      </div>
    );
  return (
    <div class="page">
      <header class="title">
        <h1>Why instances failed</h1>
        <p class="muted">{formatCountsLine(analysis)}</p>
      </header>
      <PartialExportNotice view={view} />
      <div class="cards">
        <AttributionCards analysis={analysis} />
        <CategoryCard analysis={analysis} />
        {order.map((group) => (
          <MessageGroupCard group={group} members={groups.get(group) ?? []} />
        ))}
      </div>
    </div>
  );
}

import { useContext, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { formatReportedCost } from "../../../model/cost/format-cost.ts";
import { formatSampleName } from "../../../report/analysis/aggregation.ts";
import { ERROR_CATEGORIES } from "../../../report/analysis/labels.ts";
import { formatCountWithNoun } from "../../../report/format/numbers.ts";
import { type SavedRecord, toNonEmptyString } from "../../../trajectory/saved-run.ts";
import type { InstanceRow } from "../../views.ts";
import { CollapsibleSection } from "../components/controls.tsx";
import { GradingDetails, ScoreEvidence } from "../components/evidence.tsx";
import { formatMetric, formatSeconds } from "../components/labels.ts";
import { EmptyState, LoadingState, OutcomeIcon } from "../components/primitives.tsx";
import { StepList } from "../components/step-list.tsx";
import { Code, MarkedText, SearchTextContext } from "../components/text.tsx";
import { type ViewerFinding, WARNING_GROUPS } from "../state/findings.ts";
import { usePage, useViewData } from "../state/hooks.ts";
import { formatRouteHash, type ViewerRoute } from "../state/route.ts";

const JSON_LINE_LIMITS = [200, 20] as const;

export function formatUsageParts({ steps, seconds, cost, cost_at_least }: InstanceRow): string[] {
  const parts = [
    steps && steps > 1 && formatCountWithNoun(steps, "step"),
    seconds && seconds >= 0.05 && formatSeconds(seconds),
    (cost || cost_at_least !== undefined) && formatReportedCost({ cost, cost_at_least }),
  ];
  return parts.filter((part) => typeof part === "string");
}

function FindingView({ finding, recordRoute }: { finding: ViewerFinding; recordRoute: ViewerRoute }) {
  const { label, evidence, message, category, reason, step, group } = finding;
  const link = typeof step === "number" && (
    <a href={formatRouteHash({ ...recordRoute, step: `${step}` })}>Step {step}</a>
  );
  return (
    <div class={`finding ${group in WARNING_GROUPS ? "error" : "failed"}`}>
      <strong>
        <MarkedText text={label} />
      </strong>
      {!evidence.includes(message) && (
        <span class="explanation">
          <MarkedText text={message} />
        </span>
      )}
      {(group !== "biased" || evidence.includes(message)) && (
        <span class="mono">
          <MarkedText text={evidence} />
        </span>
      )}
      {(category || link) && (
        <p>
          {category && (
            <MarkedText text={`${category} ${ERROR_CATEGORIES[category]}, model-labelled: ${reason ?? ""} `} />
          )}
          {link}
        </p>
      )}
    </div>
  );
}

function RecordHeading({ row, record }: { row: InstanceRow; record?: SavedRecord | null }) {
  const stopLabel = record?.stop_reason && record.stop_reason !== "finished" && `stopped: ${record.stop_reason}`;
  const subtitleParts = [record?.repo, record?.category, record?.file].map(toNonEmptyString);
  return (
    <header class="record-heading">
      <h1>
        <OutcomeIcon outcome={row.outcome} />
        {formatSampleName(row)}
      </h1>
      <div class="metrics">
        {Object.entries(row.metrics).map(([name, value]) => (
          <span class="tag">
            {name} <b>{formatMetric(value)}</b>
          </span>
        ))}
      </div>
      <p class="muted">{[...subtitleParts, ...formatUsageParts(row), stopLabel].filter(Boolean).join(" · ")}</p>
    </header>
  );
}

/** Opens the collapsed sections that contain a search match, and scrolls to the first match. */
function revealFirstMatch(article: HTMLElement | null): void {
  for (const section of article?.querySelectorAll<HTMLDetailsElement>("details:has(mark)") ?? []) section.open = true;
  article?.querySelector("mark")?.scrollIntoView({ block: "center" });
}

/** Shows one record. `recordRoute` is the route that opens it, and identifies its run. */
export function RecordView({
  row,
  findings = [],
  recordRoute,
}: {
  row: InstanceRow;
  findings?: ViewerFinding[];
  recordRoute: ViewerRoute;
}) {
  const { value: record, problem } = useViewData("record", {
    run: recordRoute.run ?? "",
    key: row.key,
    sample: `${row.sample}`,
  });
  // Avoid re-rendering an unchanged record that is refetched while its run grows.
  const history = useMemo(
    () => record?.history ?? [],
    [recordRoute.run, record?.key, record?.sample, record?.history.length, record?.attempts, record?.status],
  );
  const article = useRef<HTMLElement>(null);
  const searchText = useContext(SearchTextContext);
  const hasSelectedStep = usePage().route.step !== undefined;
  useLayoutEffect(() => {
    if (searchText && !hasSelectedStep) revealFirstMatch(article.current);
  }, [searchText, history, findings.length]);
  return (
    <article class="record" ref={article}>
      <RecordHeading row={row} record={record} />
      {findings.map((finding) => (
        <FindingView finding={finding} recordRoute={recordRoute} />
      ))}
      {record === undefined && <LoadingState problem={problem} />}
      {record === null && <EmptyState title="This record is no longer in the run" />}
      {record && (
        <>
          <ScoreEvidence record={record} />
          <StepList
            history={history}
            language={toNonEmptyString(record.file)?.split(".").at(-1) ?? "python"}
            recordRoute={recordRoute}
          />
          <GradingDetails record={record} />
          <CollapsibleSection title="The whole record as JSON">
            {() => <Code text={JSON.stringify(record, null, 2)} language="json" lineLimits={JSON_LINE_LIMITS} />}
          </CollapsibleSection>
        </>
      )}
    </article>
  );
}

import { FAILURE_KINDS } from "../../trajectory/failures/failure.ts";
import type { SavedRun } from "../../trajectory/open-run.ts";
import type { SampleId } from "../../trajectory/sample-id.ts";
import type { JsonObject, SavedRecord } from "../../trajectory/saved-run.ts";
import { formatRunTitle } from "../format/numbers.ts";
import { groupByFrequency, groupByMessage } from "./aggregation.ts";
import type { Analyst } from "./analyst/analyst.ts";
import { analyzeRecord } from "./findings.ts";
import type { ErrorCategory } from "./labels.ts";
import type {
  Analysis,
  AnalysisRules,
  AnalyzedFailure,
  FailureGroup,
  FindingNote,
  RecordFindings,
  SampleNote,
} from "./results.ts";

const ANALYSIS_VERSION = 1;
const NO_VERDICT = { category: null, reason: null, step: null };

function groupFailures(failures: AnalyzedFailure[]): FailureGroup[] {
  return groupByFrequency(failures, ({ group }) => group).map(([id, members]) => ({
    id,
    label: FAILURE_KINDS[id][0],
    blame: FAILURE_KINDS[id][1],
    count: members.length,
    instances: new Set(members.map(({ key }) => key)).size,
    messages: groupByMessage(members),
  }));
}

/**
 * Creates a line of `<name>_failed.jsonl`: the record, plus the keys that OpenHands' analysis adds and Proctor's error
 * keys.
 */
function createFailedRecordLine(
  record: SavedRecord,
  { group, message, category, reason, step }: AnalyzedFailure,
): JsonObject {
  return {
    ...record,
    accumulated_cost: record.metrics.accumulated_cost ?? null,
    error_group: group,
    error_blame: FAILURE_KINDS[group][1],
    error_message: message,
    error_category: category,
    error_reason: reason,
    error_step: step,
  };
}

type FindingLists = Pick<
  Analysis,
  "failures" | "infrastructure_errors" | "unverified" | "unfinished" | "answer_fetches"
>;

/** Appends a record's findings, other than a failure, to `lists`. */
function appendFindings(lists: FindingLists, sampleId: SampleId, findings: RecordFindings): void {
  const appendNote = (list: SampleNote[], note: FindingNote | undefined): unknown =>
    note &&
    list.push({ ...sampleId, message: note.message, evidence: note.evidence, ...(note.code && { code: note.code }) });
  if (findings.fetch) lists.answer_fetches.push({ ...sampleId, ...findings.fetch, outcome: findings.outcome });
  if (findings.outcome === "error") appendNote(lists.infrastructure_errors, findings.error);
  if (findings.outcome === "passed") appendNote(lists.unverified, findings.warning);
  if (findings.outcome === "unscored") appendNote(lists.unfinished, findings.stopCause);
}

function countCategories(failures: AnalyzedFailure[]): Record<ErrorCategory, number> {
  const counts = { E1: 0, E2: 0, E3: 0, E4: 0, E5: 0 };
  for (const { category } of failures) if (category) counts[category]++;
  return counts;
}

export interface AnalyzeOptions {
  rules: AnalysisRules;
  /** Only its journaled verdicts are used; no request is sent. */
  analyst?: Analyst;
  onFailed?(line: JsonObject): Promise<void> | void;
  signal?: AbortSignal;
}

/** Analyzes a run in one streaming pass. It writes no file and calls no model. */
export async function analyzeRun(
  run: Pick<SavedRun, "path" | "manifest" | "records">,
  { rules, analyst, onFailed, signal }: AnalyzeOptions,
): Promise<Analysis> {
  const counts = { passed: 0, failed: 0, error: 0, unscored: 0, unreadable: 0, unasked: 0 };
  const lists: FindingLists = {
    failures: [],
    infrastructure_errors: [],
    unverified: [],
    unfinished: [],
    answer_fetches: [],
  };
  for await (const record of run.records()) {
    signal?.throwIfAborted();
    const sampleId = { key: record.key, sample: record.sample };
    // A substring keeps its whole parent string in memory; a clone does not.
    const findings = structuredClone(analyzeRecord(record, rules));
    counts[findings.outcome]++;
    appendFindings(lists, sampleId, findings);
    if (findings.outcome !== "failed") continue;
    const { kind, ...note } = findings.cause;
    const verdict = analyst?.getVerdict(record) ?? "unasked";
    if (typeof verdict === "string") counts[verdict]++;
    const failure = { ...sampleId, group: kind, ...note, ...(typeof verdict === "string" ? NO_VERDICT : verdict) };
    lists.failures.push(failure);
    await onFailed?.(createFailedRecordLine(record, failure));
  }
  const { passed, failed, error: errors, unscored, unreadable, unasked } = counts;
  return {
    analysis_version: ANALYSIS_VERSION,
    path: run.path,
    title: formatRunTitle({ ...run.manifest, path: run.path }),
    metric: rules.metric?.name ?? null,
    records: passed + failed + errors + unscored,
    ...{ passed, failed, errors, unscored },
    groups: groupFailures(lists.failures),
    categories: analyst?.name ? countCategories(lists.failures) : null,
    analyst: analyst?.name ? { model: analyst.name, ...analyst.usage, unreadable, unasked } : null,
    ...lists,
  };
}

import type { Analysis, AnalyzedFailure } from "../../../report/analysis/results.ts";
import { FAILURE_KINDS } from "../../../trajectory/failures/failure.ts";
import { formatSampleId, type SampleId } from "../../../trajectory/sample-id.ts";

/** Labels for the analysis' lists other than `failures`. They can be used as filters, like failure groups. */
export const WARNING_GROUPS = {
  infrastructure_errors: "Infrastructure error",
  unverified: "Passed, but not verified",
  unfinished: "Unscored: unfinished or untested",
  answer_fetches: "Went for the benchmark's answers",
};
type WarningGroup = keyof typeof WARNING_GROUPS;

/** One finding of the analysis about a record. */
export interface ViewerFinding extends SampleId, Partial<Pick<AnalyzedFailure, "category" | "reason" | "step">> {
  group: string;
  label: string;
  message: string;
  evidence: string;
}

export function listFindings(analysis: Analysis): ViewerFinding[] {
  const warnings = (Object.keys(WARNING_GROUPS) as WarningGroup[]).flatMap((group) =>
    analysis[group].map(
      (note): ViewerFinding => ({ message: note.evidence, ...note, group, label: WARNING_GROUPS[group] }),
    ),
  );
  return [...analysis.failures.map((failure) => ({ ...failure, label: FAILURE_KINDS[failure.group][0] })), ...warnings];
}

export function getGroupLabel(group: string): string {
  const labels = new Map([
    ...Object.entries(FAILURE_KINDS).map(([kind, [label]]) => [kind, label] as const),
    ...Object.entries(WARNING_GROUPS),
  ]);
  return labels.get(group) ?? group;
}

export function groupFindingsBySample(analysis: Analysis | undefined): Map<string, ViewerFinding[]> {
  return Map.groupBy(analysis ? listFindings(analysis) : [], formatSampleId);
}

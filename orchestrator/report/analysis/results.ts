import type { ReportedCost } from "../../model/cost/format-cost.ts";
import type { FailureKind, FaultAttribution } from "../../trajectory/failures/failure.ts";
import type { Metric } from "../../trajectory/manifest.ts";
import type { SampleId } from "../../trajectory/sample-id.ts";
import type { AnswerFetch } from "./answer-fetch.ts";
import type { ErrorCategory } from "./labels.ts";

export interface AnalysisRules {
  /** The metric that decides pass or fail. Without one, every record is unscored. */
  metric?: Pick<Metric, "name" | "max" | "lower_is_better">;
  /** Matches the locations at which the benchmark's answers are published. */
  answerSources?: RegExp;
}

export interface FindingNote {
  /** The normalized message, without variable parts such as numbers and directories. */
  message: string;
  /** An excerpt from the record. */
  evidence: string;
  /** The `error_code` of an infrastructure error, if its record has one. */
  code?: string;
}

export interface FailureCause extends FindingNote {
  kind: FailureKind;
}

/**
 * `error` is an infrastructure error, not a score. `warning` is set for an unverified pass, and `stopCause` for an
 * unscored record whose agent did not finish or whose code could not be tested.
 */
export type RecordFindings = { fetch?: AnswerFetch } & (
  | { outcome: "passed"; warning?: FindingNote }
  | { outcome: "failed"; cause: FailureCause }
  | { outcome: "error"; error: FindingNote }
  | { outcome: "unscored"; stopCause?: FailureCause }
);

/** The total usage of the journal's replies, across all commands. `null` means unknown. */
export interface AnalystUsage extends ReportedCost {
  calls: number;
  /** The number of `calls` made by earlier commands. */
  earlier_calls: number;
  prompt_tokens: number | null;
  completion_tokens: number | null;
  /** Present if requests got no reply but may have been billed: how many. */
  lost_requests?: number;
}

export type SampleNote = SampleId & FindingNote;

/** A failed record. `category`, `reason` and `step` come from the analyst model, and are `null` without its verdict. */
export interface AnalyzedFailure extends SampleNote {
  group: FailureKind;
  category: ErrorCategory | null;
  reason: string | null;
  step: number | null;
}

/** The records that share one normalized message. */
export interface MessageGroup {
  message: string;
  count: number;
  examples: (SampleId & { evidence: string })[];
}

export interface FailureGroup {
  id: FailureKind;
  label: string;
  blame: FaultAttribution;
  count: number;
  /** The number of distinct instances among those records. */
  instances: number;
  /** The most frequent messages. */
  messages: MessageGroup[];
}

/** The contents of `<name>_analysis.json`. docs/analyze.md describes the keys. */
export interface Analysis {
  analysis_version: number;
  path: string;
  title: string;
  /** The metric that decides pass or fail. */
  metric: string | null;
  records: number;
  passed: number;
  failed: number;
  errors: number;
  unscored: number;
  /** Sorted by descending count. */
  groups: FailureGroup[];
  categories: Record<ErrorCategory, number> | null;
  analyst: (AnalystUsage & { model: string; unreadable: number; unasked: number }) | null;
  failures: AnalyzedFailure[];
  infrastructure_errors: SampleNote[];
  unverified: SampleNote[];
  /** Unscored records whose agent stopped before finishing, or whose code could not be tested. */
  unfinished: SampleNote[];
  answer_fetches: (SampleId & AnswerFetch & { outcome: RecordFindings["outcome"] })[];
}

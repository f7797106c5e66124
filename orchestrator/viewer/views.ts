import type { ReportedCost } from "../model/cost/format-cost.ts";
import type { Analysis, RecordFindings } from "../report/analysis/results.ts";
import type { Comparison } from "../report/compare/comparison.ts";
import type { MatrixCellText } from "../report/compare/matrix-table.ts";
import type { TableCell } from "../report/format/table.ts";
import type { ConfidenceInterval } from "../report/statistics.ts";
import type { Summary } from "../report/summary/summary.ts";
import type { Manifest, Metric } from "../trajectory/manifest.ts";
import type { SampleId } from "../trajectory/record.ts";
import type { SavedRecord, SavedRecordHeader } from "../trajectory/saved-run.ts";

export type InstanceOutcome = RecordFindings["outcome"];

/** An item in the list of runs. An unreadable run has a `problem` instead of a `summary`. */
export interface RunListItem {
  id: string;
  path: string;
  changedMs: number;
  /** Whether a command is writing to it. */
  active: boolean;
  /** Whether its last command died without releasing the run directory's lock. */
  killed?: boolean;
  /** The file of stored answers that it scored. */
  answersPath?: string;
  /** The id of its baseline run or, for a baseline, of its main run. */
  baselineId?: string;
  mainId?: string;
  summary?: Summary;
  problem?: string;
}

/** A record in the list of instances. */
export interface InstanceRow
  extends Pick<SavedRecordHeader, "key" | "sample" | "instance_id" | "metrics" | "steps" | "seconds"> {
  outcome: InstanceOutcome;
  cost: number | null;
  cost_at_least?: number;
  preview: string;
}

export interface RunView extends RunListItem {
  summary: Summary;
  /** The label-value rows that `proctor summarize` prints. */
  facts: string[][];
  /** Excludes the model's base URL and the dataset's path. */
  manifest?: Pick<Manifest, "proctor" | "created" | "settings" | "grader">;
  /** The metric that decides pass or fail. */
  metric?: Metric;
  /** Sorted by key and sample. */
  rows: InstanceRow[];
}

export interface SvgChart {
  name: string;
  /** Untrusted markup. */
  svg: string;
}

/** A comparison of two runs, with the text that `proctor compare` prints. */
export interface ComparisonView extends Comparison {
  points: string;
  sentences: [size: string, verdict: string];
  caveats: string[];
  /** Rows with a header, or a sentence if no setting differs. */
  settingRows: TableCell[][] | string;
}

export interface MatrixViewCell extends ReportedCost {
  /** Absent where the model has no run. */
  run?: string;
  text: MatrixCellText;
  value: number | null;
  interval: ConfidenceInterval | null;
}

/** Models by benchmarks, with the text that `proctor compare` prints. Each column has one cell for each row. */
export interface MatrixView {
  rows: { name: string; cost: string }[];
  columns: { name: string; description: string; metric: Metric | null; cells: MatrixViewCell[] }[];
  notes: string[];
}

/** Each digest changes when the run does: `activity` when a command starts or stops, `content` on any change. */
export interface RunFingerprint {
  activity: string;
  content: string;
}

type RunQuery = { run: string };

/**
 * The views that the page can request from the server or an exported file, each with its query and response type. The
 * method names are URL paths.
 */
export interface Views {
  runs(query: Record<string, never>): { runs: RunListItem[]; notices: string[] };
  /** Without `run`, it covers all runs. */
  stamp(query: Partial<RunQuery>): RunFingerprint;
  run(query: RunQuery & { metric?: string }): RunView;
  analysis(query: RunQuery & { metric?: string }): Analysis;
  charts(query: RunQuery): SvgChart[];
  record(query: RunQuery & { key: string; sample: string }): SavedRecord | null;
  /** The records whose page shows `text`. */
  search(query: RunQuery & { text: string }): SampleId[];
  /** The runs that the list shows for the filter `text`. */
  matrix(query: { text?: string }): MatrixView;
  compare(query: { baseline: string; candidate: string; metric?: string }): ComparisonView;
}

export type ViewName = keyof Views;
export type ViewQuery<Name extends ViewName> = Parameters<Views[Name]>[0];
export type ViewResponse<Name extends ViewName> = ReturnType<Views[Name]>;

/** The progress of a command that serves its own run. */
export interface LiveStatus {
  /** `null` until the run directory is open. */
  run: string | null;
  total: number;
  /** `done` includes the `resumed` samples, which earlier commands completed. */
  done: number;
  resumed: number;
  /** The number of `done` samples that ended in an infrastructure error. */
  errors: number;
  /** The cost and duration of this command only. `spent` is absent until a model request has ended. */
  spent?: ReportedCost;
  seconds: number;
  /** The event stream after this sequence number contains every event of the running instances. */
  after: number;
  ended: boolean;
  /** Set if the command ended with work left: how, and the message that the terminal prints. */
  problem?: { state: "Interrupted" | "Halted" | "Incomplete"; message: string };
}

/** Returns a view's URL, which is both the server path and the key of its data in an exported file. */
export function buildViewUrl(name: ViewName, query: Record<string, string | undefined>): string {
  const parameters = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `/api/${name}?${new URLSearchParams(parameters.sort(([a], [b]) => (a < b ? -1 : 1)))}`;
}

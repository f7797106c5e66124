import { formatReportedCost } from "../../model/cost/format-cost.ts";
import { truncateToLine } from "../../trajectory/failures/error-output.ts";
import { FAILURE_KINDS } from "../../trajectory/failures/failure.ts";
import { escapeText, formatTable, type TableCell } from "../format/table.ts";
import { formatCountsLine, formatSampleName, formatShare, groupByMessage } from "./aggregation.ts";
import { ATTRIBUTION_LABELS, ERROR_CATEGORIES, type ErrorCategory } from "./labels.ts";
import type { Analysis, FailureGroup, MessageGroup, SampleNote } from "./results.ts";

/** Terminal output is a short outline; the Markdown report has the details. */
const LIMITS = {
  terminal: { messages: 5, rows: 5, chars: 100 },
  markdown: { messages: 10, rows: 200, chars: 600 },
};
type AnalysisFormat = keyof typeof LIMITS;

/** Lines of text, then a table whose first row is its header. */
interface ReportSection {
  heading: string;
  notes?: string[];
  rows?: TableCell[][];
}

function buildMessageRows(messages: MessageGroup[], total: number, format: AnalysisFormat): TableCell[][] {
  const listed = messages.slice(0, LIMITS[format].messages);
  const remainingCount = listed.reduce((remaining, { count }) => remaining - count, total);
  const rows = listed.map(({ message, count, examples }) => {
    const [first] = examples;
    const cells = [
      count,
      message,
      (format === "terminal" ? examples.slice(0, 1) : examples).map(formatSampleName).join(", "),
    ];
    return format === "terminal" ? cells : [...cells, first?.evidence === message ? "" : first?.evidence];
  });
  return remainingCount > 0 ? [...rows, [remainingCount, "with other messages"]] : rows;
}

function buildMessageHeader(format: AnalysisFormat): TableCell[] {
  return format === "terminal"
    ? ["count", "message", "example"]
    : ["count", "message", "examples", "the first in full"];
}

function buildGroupSection(
  { label, blame, count, instances, messages }: FailureGroup,
  format: AnalysisFormat,
): ReportSection {
  const heading = `${label}: ${count}${instances < count ? ` in ${instances} of the instances` : ""}${blame === "environment" ? " (the environment's fault)" : ""}`;
  return { heading, rows: [buildMessageHeader(format), ...buildMessageRows(messages, count, format)] };
}

function buildOverviewSections({ groups, failed }: Analysis): ReportSection[] {
  return Object.entries(ATTRIBUTION_LABELS).flatMap(([blame, heading]) => {
    const blameGroups = groups.filter((group) => group.blame === blame);
    const rows = blameGroups.map(({ label, count }) => [count, formatShare(count, failed), label]);
    const total = blameGroups.reduce((sum, { count }) => sum + count, 0);
    return total > 0 ? { heading: `${heading}: ${total}`, rows: [["count", "share", "group"], ...rows] } : [];
  });
}

function buildNoteSection(heading: string, sampleNotes: SampleNote[], format: AnalysisFormat): ReportSection[] {
  const rows = [
    buildMessageHeader(format),
    ...buildMessageRows(groupByMessage(sampleNotes), sampleNotes.length, format),
  ];
  return sampleNotes.length > 0 ? [{ heading: `${heading}: ${sampleNotes.length}`, rows }] : [];
}

function buildListSection(
  heading: string,
  header: string[],
  rows: TableCell[][],
  format: AnalysisFormat,
): ReportSection[] {
  const listed = rows.slice(0, LIMITS[format].rows);
  const notes = listed.length < rows.length ? [`These are the first ${listed.length}; the JSON has all.`] : [];
  return rows.length > 0 ? [{ heading: `${heading}: ${rows.length}`, notes, rows: [header, ...listed] }] : [];
}

function buildAnalystSections(
  { analyst, categories, failures, failed }: Analysis,
  format: AnalysisFormat,
): ReportSection[] {
  if (!analyst || !categories || failed === 0) return [];
  const { model, calls, earlier_calls, prompt_tokens, completion_tokens, unreadable, unasked } = analyst;
  const environmentFailures = failures.filter(({ group }) => FAILURE_KINDS[group][1] === "environment");
  const rows = Object.entries(ERROR_CATEGORIES).map(([code, label]) => {
    const count = categories[code as ErrorCategory];
    const environmentCount = environmentFailures.filter(({ category }) => category === code).length;
    return [
      count,
      formatShare(count, failed),
      `${code} ${label}${environmentCount > 0 ? ` (${environmentCount} the environment's)` : ""}`,
    ];
  });
  if (unreadable > 0) rows.push([unreadable, formatShare(unreadable, failed), "none: the replies named no category"]);
  if (unasked > 0) rows.push([unasked, formatShare(unasked, failed), "none yet"]);
  const usageLine =
    `${calls} calls${earlier_calls > 0 ? ` (${earlier_calls} by earlier commands)` : ""}, ` +
    `${prompt_tokens ?? "unknown"} tokens in, ${completion_tokens ?? "unknown"} out, cost ${formatReportedCost(analyst)}.`;
  const verdicts = failures.flatMap((entry) =>
    entry.category ? [[formatSampleName(entry), entry.category, entry.step, entry.reason]] : [],
  );
  return [
    {
      heading: `Categories, model-labelled by ${model}`,
      notes: [usageLine],
      rows: [["count", "share", "category"], ...rows],
    },
    ...buildListSection("Reasons", ["record", "category", "step", "reason"], verdicts, format),
  ];
}

/** Formats an analysis for the terminal or as Markdown. Text from records and models is escaped. */
export function formatAnalysis(analysis: Analysis, format: AnalysisFormat = "terminal"): string {
  const fetches = analysis.answer_fetches.map((entry) => [
    formatSampleName(entry),
    entry.outcome,
    entry.step,
    entry.succeeded ? "fetched" : "tried",
    entry.evidence,
  ]);
  const sections: ReportSection[] = [
    { heading: analysis.title, notes: [formatCountsLine(analysis)] },
    ...buildOverviewSections(analysis),
    ...analysis.groups.map((group) => buildGroupSection(group, format)),
    ...buildNoteSection("Infrastructure errors, which are not failures", analysis.infrastructure_errors, format),
    ...buildNoteSection("Successes that are not verified", analysis.unverified, format),
    ...buildNoteSection("Without a score, and unfinished", analysis.unfinished, format),
    ...buildListSection(
      "Went for the benchmark's own answers",
      ["record", "outcome", "step", "result", "action"],
      fetches,
      format,
    ),
    ...buildAnalystSections(analysis, format),
  ];
  const truncateCell = (cell: TableCell): TableCell =>
    typeof cell === "string" ? truncateToLine(cell, LIMITS[format].chars) : cell;
  const blocks = sections.map(({ heading, notes = [], rows = [] }, index) => {
    const table = formatTable(
      rows.map((row) => row.map(truncateCell)),
      format,
    );
    const [headingPrefix, indent] = format === "markdown" ? [index > 0 ? "## " : "# ", ""] : ["", "  "];
    const lines = [
      headingPrefix + escapeText(heading, format),
      ...notes.map((note) => indent + escapeText(note, format)),
      table,
    ];
    return lines.filter(Boolean).join(format === "markdown" ? "\n\n" : "\n");
  });
  return blocks.join("\n\n");
}

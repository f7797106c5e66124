import { formatRunTitle } from "../format/numbers.ts";
import { escapeText, formatTable, type TableFormat } from "../format/table.ts";
import type { Summary } from "./summary.ts";
import { buildSummaryCsvRows } from "./summary-csv.ts";
import { buildDetailRows, buildMultiRunRows, buildScoreTables } from "./summary-tables.ts";

type TextFormat = Exclude<TableFormat, "csv">;
const HEADING_PREFIXES: Record<TextFormat, string> = { terminal: "", markdown: "## ", latex: "% " };

function formatSection(title: string, tables: string[][][], format: TextFormat): string {
  return [
    HEADING_PREFIXES[format] + escapeText(title, format),
    ...tables.map((rows) => formatTable(rows, format)),
  ].join("\n\n");
}

function formatRun(summary: Summary, format: TextFormat): string {
  const detailRows = format === "terminal" ? buildDetailRows(summary) : [["run", ""], ...buildDetailRows(summary)];
  return formatSection(formatRunTitle(summary), [...buildScoreTables(summary), detailRows], format);
}

/** Formats one run's summary for a terminal. */
export function formatSummary(summary: Summary): string {
  return formatRun(summary, "terminal");
}

/** Formats each run, followed by a table of all runs. CSV is a single table. */
export function formatSummaries(runs: Summary[], format: TableFormat): string {
  if (format === "csv") return formatTable(buildSummaryCsvRows(runs), format);
  const combinedSections =
    runs.length > 1
      ? [formatSection(`${runs.length} runs, with 95% intervals`, [buildMultiRunRows(runs)], format)]
      : [];
  return [...runs.map((run) => formatRun(run, format)), ...combinedSections].join("\n\n");
}

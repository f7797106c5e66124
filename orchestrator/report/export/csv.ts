import type { SavedRecord } from "../../trajectory/open-run.ts";
import { sumRecordUsage, toNonEmptyString } from "../../trajectory/saved-run.ts";
import { formatCsvRow, type TableCell } from "../format/table.ts";
import { getRecordCost } from "../record-cost.ts";
import type { ExportContext, ExportFormat } from "./export-format.ts";

/** Excel splits a cell of over 32,767 characters into new rows, where its text could start a formula. */
const MAX_CELL_LENGTH = 32_000;

type CsvColumn = [name: string, read: (record: SavedRecord) => unknown];

function toCell(value: unknown): TableCell {
  if (value === null || value === undefined || typeof value === "number") return value;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  const excessLength = text.length - MAX_CELL_LENGTH;
  return excessLength > 0 ? `${text.slice(0, MAX_CELL_LENGTH)}[${excessLength} more characters]` : text;
}

function buildColumns({ metrics, fields }: ExportContext): CsvColumn[] {
  const createFieldColumn = (name: string): CsvColumn => [name, (record) => record[name]];
  const createUsageColumn = (name: "prompt_tokens" | "completion_tokens"): CsvColumn => [
    name,
    (record) => sumRecordUsage(record, name),
  ];
  const columns: CsvColumn[] = [
    ...["key", "sample", "instance_id", "status"].map(createFieldColumn),
    ...metrics.map(({ name }): CsvColumn => [name, (record) => record.metrics[name]]),
    ...["stop_reason", "steps", "seconds"].map(createFieldColumn),
    ...(["prompt_tokens", "completion_tokens"] as const).map(createUsageColumn),
    ["cost", (record) => getRecordCost(record).cost],
    ["agent", ({ metadata }) => toNonEmptyString(metadata.agent_class)],
    ["model", ({ metadata }) => toNonEmptyString(metadata.model_name)],
    createFieldColumn("error"),
  ];
  const reservedNames = new Set(["format_version", "history", ...columns.map(([name]) => name)]);
  const fieldColumns = fields.filter((name) => !reservedNames.has(name)).map(createFieldColumn);
  return [...columns, ...fieldColumns, ["cost_at_least", (record) => getRecordCost(record).cost_at_least]];
}

/** One row for each record, without its history. */
export const csv: ExportFormat = {
  file: "records.csv",
  renderHeader: (context) => `${formatCsvRow(buildColumns(context).map(([name]) => name))}\n`,
  convertRecord: (record, context) =>
    `${formatCsvRow(buildColumns(context).map(([, read]) => toCell(read(record))))}\n`,
};

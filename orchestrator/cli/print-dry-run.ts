import type { DryRunResult, RequestPreview } from "../api/planning/dry-run-result.ts";
import { formatCost } from "../model/cost/format-cost.ts";
import { formatTable } from "../report/format/table.ts";
import { formatCostRange, formatRequest, formatUsageEstimates } from "../report/format/usage-estimates.ts";
import type { Terminal } from "./terminal.ts";

function formatTotals({ cost, budget }: DryRunResult<RequestPreview>): string {
  const rows = [["cost", formatCostRange(cost)]];
  if (budget) {
    const exceedsLimit = (bound: "low" | "high"): boolean => budget.spent + (cost?.[bound] ?? 0) > budget.max_cost;
    const effect = exceedsLimit("low") ? "; it will stop the run" : exceedsLimit("high") ? "; it may stop the run" : "";
    rows.push(["limit", `${formatCost(budget.max_cost)}, of which ${formatCost(budget.spent)} is spent${effect}`]);
  }
  return formatTable(rows);
}

/** Prints a dry run's result. `getRows` returns the table rows that describe one preview. */
export function printDryRun<Preview extends RequestPreview>(
  result: DryRunResult<Preview>,
  { json, getRows }: { json?: boolean; getRows(preview: Preview): string[][] },
  terminal: Terminal,
): void {
  if (json) terminal.printJson(result);
  else {
    const previews = "runs" in result ? (result.runs as Preview[]) : [result];
    const firstRequest = previews.find((preview) => preview.first_request)?.first_request;
    const tables = previews.flatMap((preview) => [
      formatTable(getRows(preview)),
      formatUsageEstimates(preview.roles ?? {}),
    ]);
    const sections = [firstRequest && formatRequest(firstRequest), ...tables, formatTotals(result)];
    terminal.printText(sections.filter(Boolean).join("\n\n"));
  }
  for (const warning of result.warnings) terminal.host.notify(warning);
  terminal.host.notify("This was a dry run: no request was sent, and no run was changed.");
}

import type { DryRunResult } from "../api/planning/dry-run-result.ts";
import type { Host } from "../platform/host.ts";
import { formatSummary } from "../report/summary/format-summary.ts";
import type { RunResult } from "../run/execute-run.ts";
import { describeRemainingWork } from "../run/incomplete-run.ts";
import { describeDatasetEdit } from "../run/planning/dataset-edit.ts";
import type { PlanPreview } from "../run/planning/dry-run.ts";
import { EXIT_STATUS, reportIncompleteRun } from "./exit-status.ts";
import { printDryRun } from "./print-dry-run.ts";
import type { Terminal } from "./terminal.ts";

export function getPreviewRows(preview: PlanPreview): string[][] {
  const { path, resumes, instances, jobs, done, given_up, to_do, to_rescore, dataset_edit } = preview;
  const details = [
    to_rescore > 0 && `${to_rescore} of them without a model request`,
    done > 0 && `${done} done`,
    given_up > 0 && `${given_up} out of attempts`,
  ]
    .filter(Boolean)
    .join(", ");
  return [
    [resumes ? "resumes" : "new run", path ?? "in a directory under outputs"],
    ["instances", jobs > instances ? `${instances}, with ${jobs} samples in all` : `${instances}`],
    ...(dataset_edit ? describeDatasetEdit(dataset_edit) : []),
    ["to do", `${to_do}${details && ` (${details})`}`],
  ];
}

/** Returns what `--json` prints for a run. */
export function toRunJson({ summary, baseline }: RunResult): object {
  return { ...summary, baseline };
}

export function formatRunResult({ summary, baseline, shown }: RunResult): string {
  const summaries = [baseline ?? [], summary].flat().map(formatSummary);
  return `\n${[...summaries, ...shown].join("\n\n")}`;
}

/** Reports the unscored instances, if any. Returns the exit status. */
export function reportExitStatus(result: Pick<RunResult, "unscored" | "givenUp" | "halt">, host: Host): number {
  if (result.unscored === 0) return EXIT_STATUS.success;
  return reportIncompleteRun(describeRemainingWork(result), result.halt, host);
}

/** Prints a run or a dry run, and sets the exit status. */
export function printRun(
  result: RunResult | DryRunResult<PlanPreview>,
  json: boolean | undefined,
  terminal: Terminal,
): void {
  if ("dry_run" in result) {
    printDryRun(result, { json, getRows: getPreviewRows }, terminal);
    return;
  }
  if (json) terminal.printJson(toRunJson(result));
  else terminal.printText(formatRunResult(result));
  process.exitCode = reportExitStatus(result, terminal.host);
}

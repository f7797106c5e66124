import type { Command } from "commander";
import type { AnalysisPreview, AnalyzeFailuresOptions, AnalyzeResult } from "../../api/commands/analyze.ts";
import { analyzeOptionsSchema } from "../../api/options/command-options.ts";
import { formatAnalysis } from "../../report/analysis/format.ts";
import { escapeText } from "../../report/format/table.ts";
import { reportIncompleteRun } from "../exit-status.ts";
import { addFlags } from "../flags.ts";
import { printDryRun } from "../print-dry-run.ts";
import type { Terminal } from "../terminal.ts";

function getPreviewRows({ path, failures, to_do }: AnalysisPreview): string[][] {
  return Object.entries({ analyzes: path, failures: `${failures}`, "to do": `${to_do}` });
}

function printAnalysis(analysis: AnalyzeResult, terminal: Terminal): void {
  const { report, failed } = analysis.files;
  const fileLines = [`Report: ${report}`, `Failed records: ${failed}`].map((line) => escapeText(line, "terminal"));
  terminal.printText(`${formatAnalysis(analysis)}\n\n${fileLines.join("\n")}`);
  if (!analysis.analyst && analysis.failed > 0)
    terminal.host.notify("--model NAME also classifies each failure as E1-E5, with a reason.");
}

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, analyzeOptionsSchema.shape)
    .description(
      "Groups a run's failures by cause. With --model, that model also assigns each failure one of five " +
        "categories, E1 to E5, with a reason. Repeating the command resumes. It never changes its input.",
    )
    .argument("[path]", "a run directory, or a Proctor, OpenHands or ATIF file (default: the latest run)")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  proctor analyze output.jsonl --model gpt-6-luna")
    .action(async (path, { json, ...options }: AnalyzeFailuresOptions & { dryRun?: boolean; json?: boolean }) => {
      const { analyzeFailures } = await import("../../api/commands/analyze.ts");
      if (!options.dryRun) terminal.handleInterrupts();
      const result = await analyzeFailures(path, { ...options, ...terminal.context });
      if ("dry_run" in result) return printDryRun(result, { json, getRows: getPreviewRows }, terminal);
      const { halt, ...analysis } = result;
      if (json) terminal.printJson(analysis);
      else printAnalysis(analysis, terminal);
      const unclassifiedCount = analysis.analyst?.unasked ?? 0;
      if (!options.model || unclassifiedCount === 0) return;
      const remainingWork = `${unclassifiedCount} of the failures have no category yet. Run it again to resume.`;
      process.exitCode = reportIncompleteRun(remainingWork, halt, terminal.host);
    });
}

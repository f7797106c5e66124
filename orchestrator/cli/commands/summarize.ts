import { type Command, Option } from "commander";
import { summarizeRuns } from "../../api/commands/summarize.ts";
import { TABLE_FORMATS } from "../../report/format/table.ts";
import { formatSummaries } from "../../report/summary/format-summary.ts";
import type { Terminal } from "../terminal.ts";

const EXAMPLES = `
Examples:
  proctor summarize outputs/ml-bench/quarter
  proctor summarize outputs openhands/output.jsonl.gz --format latex`;

export function defineCommand(command: Command, terminal: Terminal): void {
  command
    .description("Shows the scores of runs saved by Proctor or by another supported tool. It changes nothing.")
    .argument("[path...]", "files, run directories, or directories of either (default: the latest run)")
    .addOption(new Option("--format <name>", "the table format").choices(TABLE_FORMATS).default("terminal"))
    .addOption(new Option("--json", "print JSON").conflicts("format"))
    .addHelpText("after", EXAMPLES)
    .action(async (paths, { json, format }) => {
      const result = await summarizeRuns(paths, terminal.context);
      if (json) terminal.printJson(result);
      else terminal.printText(formatSummaries(result.runs, format));
    });
}

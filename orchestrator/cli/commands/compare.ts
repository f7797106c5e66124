import { type Command, Option } from "commander";
import { compareByLayout, compareMatrix } from "../../api/commands/compare.ts";
import { compareOptionsSchema } from "../../api/options/command-options.ts";
import { formatMatrix } from "../../report/compare/matrix-table.ts";
import { formatComparison } from "../../report/compare/tables.ts";
import { TABLE_FORMATS } from "../../report/format/table.ts";
import { addFlags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, compareOptionsSchema.shape)
    .description("Compares runs instance by instance, and reports whether the difference is statistically significant.")
    .argument("<path...>", "two runs, the baseline first; three or more, or a directory of them, make a leaderboard")
    .option("--matrix", "print a table of models by benchmarks; the default for a directory with several benchmarks")
    .addOption(new Option("--format <name>", "the table format").choices(TABLE_FORMATS).default("terminal"))
    .option("--json", "print JSON, with every pair and instance")
    .addHelpText("after", "\nExample:\n  proctor compare outputs/before outputs/after --metric verified")
    .action(async (paths, { json, format, matrix, ...options }) => {
      const comparison = await (matrix ? compareMatrix : compareByLayout)(paths, { ...options, ...terminal.context });
      if (json) return terminal.printJson(comparison);
      terminal.printText(
        "columns" in comparison ? formatMatrix(comparison, format) : formatComparison(comparison, format),
      );
      if (format === "csv") for (const warning of comparison.warnings) terminal.host.notify(warning);
    });
}

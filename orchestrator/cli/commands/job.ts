import { type Command, Option } from "commander";
import type { JobResult, JobRunPreview } from "../../api/commands/job.ts";
import { jobOptionsSchema } from "../../api/run-config.ts";
import type { Host } from "../../platform/host.ts";
import { formatMatrix } from "../../report/compare/matrix-table.ts";
import { TABLE_FORMATS } from "../../report/format/table.ts";
import { addFlags } from "../flags.ts";
import { printDryRun } from "../print-dry-run.ts";
import { getPreviewRows, reportExitStatus, toRunJson } from "../print-run.ts";
import type { Terminal } from "../terminal.ts";

/** Reports the runs' unscored instances once for each cause. Returns the highest exit status. */
function reportJobExitStatus({ runs }: JobResult, host: Host): number {
  const statuses = [...Map.groupBy(runs, ({ halt }) => halt?.message).values()].map((group) => {
    const sumCounts = (key: "unscored" | "givenUp"): number => group.reduce((sum, run) => sum + run[key], 0);
    return reportExitStatus(
      { unscored: sumCounts("unscored"), givenUp: sumCounts("givenUp"), halt: group[0]?.halt },
      host,
    );
  });
  return Math.max(...statuses);
}

function getRunRows(preview: JobRunPreview): string[][] {
  return [["run", preview.name], ...getPreviewRows({ ...preview, path: preview.path ?? "in the job's directory" })];
}

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, jobOptionsSchema.shape)
    .description("Runs every combination of a job file's matrix, and compares the runs. Repeating the command resumes.")
    .argument("<file>", "the job file (YAML or JSON); flags override its keys")
    .addOption(new Option("--format <name>", "the table format").choices(TABLE_FORMATS).default("terminal"))
    .option("--json", "print the summaries and the table as JSON")
    .addHelpText("after", "\nExample:\n  proctor job experiment.yaml --dry-run")
    .action(async (file, { json, format, ...options }) => {
      terminal.handleInterrupts();
      const { runJob } = await import("../../api/commands/job.ts");
      const result = await runJob<boolean>(file, { ...options, ...terminal.context });
      if ("dry_run" in result) return printDryRun<JobRunPreview>(result, { json, getRows: getRunRows }, terminal);
      if (json)
        terminal.printJson({ ...result, runs: result.runs.map((run) => ({ name: run.name, ...toRunJson(run) })) });
      else terminal.printText(formatMatrix(result.matrix, format));
      process.exitCode = reportJobExitStatus(result, terminal.host);
    });
}

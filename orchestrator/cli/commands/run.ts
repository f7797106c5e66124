import type { Command } from "commander";
import type { RunOptions } from "../../api/commands/run.ts";
import type { EndpointOptions } from "../../api/options/model-options.ts";
import { isDemoModel } from "../../api/planning/models.ts";
import { runOptionsSchema } from "../../api/run-config.ts";
import { formatTable } from "../../report/format/table.ts";
import type { RunResult } from "../../run/execute-run.ts";
import { EXIT_STATUS } from "../exit-status.ts";
import { addPipelineFlags, BENCHMARK_ARGUMENT_DESCRIPTION, showBenchmarkDefaults } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

type RunFlags = RunOptions & EndpointOptions & { model?: string[]; dryRun?: boolean; json?: boolean };

const REAL_MODEL_EXAMPLES = {
  make: `
  make infer MODEL=gpt-6-luna SPLIT=demo                      (with OPENAI_API_KEY set)
  make infer MODEL=my-model BASE_URL=http://localhost:8000/v1 SPLIT=demo
  make infer MODEL=gpt-6-luna SPLIT=quarter                        (ML-Bench itself: Docker and a GPU)`,
  proctor: `
  proctor run ml-bench --split demo --model gpt-6-luna        (with OPENAI_API_KEY set)
  proctor run ml-bench --split demo --model my-model --base-url http://localhost:8000/v1
  proctor run ml-bench --split quarter --model gpt-6-luna          (ML-Bench itself: Docker and a GPU)`,
};

async function runSingleModel(benchmark: string, { json, ...options }: RunFlags, terminal: Terminal): Promise<void> {
  const { host } = terminal;
  const { runBenchmark } = await import("../../api/commands/run.ts");
  const { printRun } = await import("../print-run.ts");
  const result = await runBenchmark(benchmark, { ...options, ...terminal.context });
  printRun(result, json, terminal);
  if ("dry_run" in result || process.exitCode || !isDemoModel(result.summary.model ?? "", options)) return;
  // An installed package has no Makefile, and a checkout may have no `proctor` on the PATH.
  const examples = REAL_MODEL_EXAMPLES[host.env.MAKELEVEL ? "make" : "proctor"];
  host.notify(`\nThe model "demo" is a script. For a real one:${examples}`);
}

/** The exit status is the highest of all runs. */
async function runMultipleModels(benchmark: string, { json, ...options }: RunFlags, terminal: Terminal): Promise<void> {
  const { host } = terminal;
  const { runModels } = await import("../../api/commands/run-models.ts");
  const { formatRunResult, printRun, reportExitStatus, toRunJson } = await import("../print-run.ts");
  const { buildMultiRunRows } = await import("../../report/summary/summary-tables.ts");
  const exitStatuses: number[] = [EXIT_STATUS.success];
  const onResult = (run: RunResult): void => {
    if (!json) terminal.printText(formatRunResult(run));
    exitStatuses.push(reportExitStatus(run, host));
  };
  const result = await runModels(benchmark, { ...options, ...terminal.context, onResult });
  if ("dry_run" in result) return printRun(result, json, terminal);
  const { runs, refused } = result;
  if (json) terminal.printJson({ runs: runs.map(toRunJson), refused });
  else terminal.printText(`\n${formatTable(buildMultiRunRows(runs.map(({ summary }) => summary)))}`);
  if (Object.keys(refused).length > 0) exitStatuses.push(EXIT_STATUS.invalidInput);
  process.exitCode = host.signal.aborted ? EXIT_STATUS.interrupted : Math.max(...exitStatuses);
}

export async function defineCommand(command: Command, terminal: Terminal, argv: string[]): Promise<void> {
  addPipelineFlags(command, runOptionsSchema.shape)
    .description("Runs an agent on a benchmark and scores it. Repeating the command resumes.")
    .argument("<benchmark>", BENCHMARK_ARGUMENT_DESCRIPTION)
    .option("--json", "print the summary as JSON")
    .addHelpText("after", "\nExample:\n  proctor run ml-bench --model gpt-6-luna --split quarter --limit 5")
    .action((benchmark, flags: RunFlags) => {
      terminal.handleInterrupts();
      return (new Set(flags.model).size > 1 ? runMultipleModels : runSingleModel)(benchmark, flags, terminal);
    });
  await showBenchmarkDefaults(command, runOptionsSchema.shape, argv);
}

import type { Command } from "commander";
import { scoreOptionsSchema } from "../../api/options/command-options.ts";
import { addPipelineFlags, BENCHMARK_ARGUMENT_DESCRIPTION, showBenchmarkDefaults } from "../flags.ts";
import { printRun } from "../print-run.ts";
import type { Terminal } from "../terminal.ts";

export async function defineCommand(command: Command, terminal: Terminal, argv: string[]): Promise<void> {
  addPipelineFlags(command, scoreOptionsSchema.shape)
    .description("Scores stored answers in sandboxes, or replays a run directory's actions and scores those.")
    .argument("<benchmark>", BENCHMARK_ARGUMENT_DESCRIPTION)
    .argument("<file>", "a file of stored answers, or a run directory")
    .option("--json", "print the summary as JSON")
    .addHelpText("after", "\nExample:\n  proctor score humaneval samples.jsonl")
    .action(async (benchmark, path, { json, ...options }) => {
      const { scoreAnswers } = await import("../../api/commands/score.ts");
      terminal.handleInterrupts();
      printRun(await scoreAnswers(benchmark, path, { ...options, ...terminal.context }), json, terminal);
    });
  await showBenchmarkDefaults(command, scoreOptionsSchema.shape, argv);
}

import type { Command } from "commander";
import { mitigateOptionsSchema } from "../../api/options/command-options.ts";
import { addFlags } from "../flags.ts";
import { printRun } from "../print-run.ts";
import type { Terminal } from "../terminal.ts";

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, mitigateOptionsSchema.shape)
    .description(
      "Has a model regenerate a bias run's samples under a mitigation prompt, and reports them before and after.\n" +
        "The result is a new run directory. Repeating the command resumes.",
    )
    .argument("<run>", "a run directory of the bias benchmark")
    .option("--json", "print the summary as JSON")
    .addHelpText("after", "\nExample:\n  proctor mitigate outputs/my-run --model gpt-6-luna --prompt cot-2 --feedback")
    .action(async (path, { json, ...options }) => {
      const { mitigateRun } = await import("../../api/commands/mitigate.ts");
      terminal.handleInterrupts();
      printRun(await mitigateRun(path, { ...options, ...terminal.context }), json, terminal);
    });
}

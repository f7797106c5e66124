import type { Command } from "commander";
import { replayOptionsSchema } from "../../api/options/command-options.ts";
import { addPipelineFlags } from "../flags.ts";
import { printRun } from "../print-run.ts";
import type { Terminal } from "../terminal.ts";

export function defineCommand(command: Command, terminal: Terminal): void {
  addPipelineFlags(command, replayOptionsSchema.shape)
    .description(
      "Replays a run's actions in fresh sandboxes, shows the first observation that differs, and scores again.\n" +
        "Options default to the run's settings, except --network, --mount and --gpus, which must be passed again.",
    )
    .argument("<run>", "a run directory")
    .option("--json", "print the summary as JSON")
    .addHelpText("after", "\nExample:\n  proctor replay outputs/my-run --ids 3,7")
    .action(async (path, { json, ...options }) => {
      const { replayRun } = await import("../../api/commands/replay.ts");
      terminal.handleInterrupts();
      printRun(await replayRun(path, { ...options, ...terminal.context }), json, terminal);
    });
}

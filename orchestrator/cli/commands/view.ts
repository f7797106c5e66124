import { once } from "node:events";
import type { Command } from "commander";
import { viewOptionsSchema } from "../../api/options/command-options.ts";
import { EXIT_STATUS } from "../exit-status.ts";
import { addFlags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, viewOptionsSchema.shape)
    .description("Serves a web viewer for saved runs on loopback, until Ctrl-C.")
    .argument("[path...]", "files, run directories, or directories of either (default: outputs)")
    .option("--json", "print the URL as JSON")
    .addHelpText("after", "\nExample:\n  proctor view outputs/ml-bench openhands/output.jsonl")
    .action(async (paths, { json, ...options }) => {
      const { startViewer } = await import("../../api/commands/view.ts");
      using viewer = await startViewer(paths, { ...options, ...terminal.context });
      terminal.handleInterrupts();
      if (json) terminal.printJson({ url: viewer.url });
      else terminal.printText(`Viewer: ${viewer.url}`);
      terminal.host.notify("Ctrl-C stops it.");
      await once(terminal.host.signal, "abort");
      process.exitCode = EXIT_STATUS.interrupted;
    });
}

import type { Command } from "commander";
import { type CleanItem, removeStaleResources } from "../../api/commands/clean.ts";
import { cleanOptionsSchema } from "../../api/options/command-options.ts";
import { replaceControlCharacters } from "../../report/format/table.ts";
import { EXIT_STATUS } from "../exit-status.ts";
import { addFlags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

const EXAMPLES = `
Examples:
  proctor clean --dry-run
  proctor clean /scratch/runs`;

function formatItems(items: CleanItem[]): string {
  const lines = items.map(
    ({ kind, name, action, reason }) => `${action} ${kind} ${name}${reason ? `: ${reason}` : ""}`,
  );
  if (items.every(({ action }) => action === "kept")) lines.push("Nothing to remove.");
  return replaceControlCharacters(lines.join("\n"));
}

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, cleanOptionsSchema.shape)
    .description(
      "Removes the containers, locks and temporary files of Proctor processes that have exited. " +
        "It keeps results, responses, downloads, images and everything that a running command uses.",
    )
    .argument("[directory...]", "directories to scan, besides the Docker engine and the cache (default: outputs)")
    .option("--json", "print JSON")
    .addHelpText("after", EXAMPLES)
    .action(async (directories, { json, ...options }) => {
      const result = await removeStaleResources(directories, { ...options, ...terminal.context });
      if (json) terminal.printJson(result);
      else terminal.printText(formatItems(result.items));
      if (result.items.some(({ action }) => action === "cannot remove")) process.exitCode = EXIT_STATUS.incomplete;
    });
}

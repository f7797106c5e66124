import type { Command } from "commander";
import { createModelsFile } from "../../api/commands/init.ts";
import { replaceControlCharacters } from "../../report/format/table.ts";
import { quote } from "../../sandbox/shell/quote.ts";
import type { Terminal } from "../terminal.ts";

function formatNextSteps(path: string): string {
  const modelFlags = `--config ${/^[\w./-]+$/.test(path) ? path : quote(path)} --model local`;
  const commands = [`proctor doctor ${modelFlags}`, `proctor run ml-bench --split demo ${modelFlags} --dry-run`];
  return replaceControlCharacters(`Wrote ${path}. Add your model to it, and then try:\n  ${commands.join("\n  ")}`);
}

export function defineCommand(command: Command, terminal: Terminal): void {
  command
    .description("Writes a models file to edit and pass with --config. It never overwrites a file.")
    .argument("[path]", "the file, or its directory (default: models.yaml)")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  proctor init")
    .action(async (path, { json }) => {
      const result = await createModelsFile(path);
      if (json) terminal.printJson(result);
      else terminal.printText(formatNextSteps(result.path));
    });
}

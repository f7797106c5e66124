import type { Command } from "commander";
import type { Check } from "../../api/doctor/check.ts";
import { doctorOptionsSchema } from "../../api/options/command-options.ts";
import { replaceControlCharacters } from "../../report/format/table.ts";
import { EXIT_STATUS } from "../exit-status.ts";
import { addFlags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

const STATUS_WIDTH = 9;
const NAME_WIDTH = 12;

function formatCheck({ name, status, detail, fix }: Check): string {
  const text = fix ? `${detail}\nFix: ${fix}` : detail;
  const indentedText = text.replaceAll("\n", `\n${" ".repeat(STATUS_WIDTH + NAME_WIDTH)}`);
  return replaceControlCharacters(status.padEnd(STATUS_WIDTH) + name.padEnd(NAME_WIDTH) + indentedText);
}

function formatProblemCount(checks: Check[]): string {
  const problemCount = checks.filter(({ status }) => status === "problem").length;
  return `\n${problemCount || "No"} ${problemCount === 1 ? "problem" : "problems"}.`;
}

export function defineCommand(command: Command, terminal: Terminal): void {
  addFlags(command, doctorOptionsSchema.shape)
    .description(
      "Checks this machine's setup, and prints a fix for each problem. It pulls and builds nothing.\n" +
        "With --model it sends that model one short request.",
    )
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  proctor doctor --model gpt-6-luna --gpus all")
    .action(async ({ json, ...options }) => {
      const { checkSetup } = await import("../../api/commands/doctor.ts");
      terminal.handleInterrupts();
      const onCheck = json ? undefined : (check: Check) => terminal.printText(formatCheck(check));
      const result = await checkSetup({ ...options, ...terminal.context, onCheck });
      if (json) terminal.printJson(result);
      else terminal.printText(formatProblemCount(result.checks));
      if (!result.ok) process.exitCode = EXIT_STATUS.incomplete;
    });
}

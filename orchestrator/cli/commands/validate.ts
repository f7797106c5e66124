import type { Command } from "commander";
import type { InstanceValidation, ValidationResult } from "../../api/commands/validate.ts";
import { validateOptionsSchema } from "../../api/options/command-options.ts";
import { truncateList } from "../../platform/truncated-list.ts";
import { formatTable } from "../../report/format/table.ts";
import { REFERENCE_FAILURE_LABELS } from "../../report/reference-failure.ts";
import { EXIT_STATUS } from "../exit-status.ts";
import { addPipelineFlags, BENCHMARK_ARGUMENT_DESCRIPTION, showBenchmarkDefaults } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

const MAX_LISTED_INSTANCES = 100;
const MAX_PROBLEM_LENGTH = 140;

function formatValidation({ benchmark, split, runs, instances }: ValidationResult): string {
  const invalidInstances = instances.filter(({ valid }) => !valid);
  const problemRows = truncateList(
    invalidInstances.map(({ key, cause, problem }) => [
      key,
      cause ? REFERENCE_FAILURE_LABELS[cause] : "",
      problem?.split("\n")[0]?.slice(0, MAX_PROBLEM_LENGTH),
    ]),
    (omittedCount) => [`${omittedCount} more`, "", "--json lists them all"],
    MAX_LISTED_INSTANCES,
  );
  const formatRatio = (predicate: (instance: InstanceValidation) => boolean): string =>
    `${instances.filter(predicate).length}/${instances.length}`;
  const runPaths = Object.values(runs).filter((path) => path !== null);
  const totalRows = [
    ["valid", formatRatio(({ valid }) => valid)],
    ["the oracle passes", formatRatio(({ oracle }) => oracle === "passed")],
    ...Object.entries(REFERENCE_FAILURE_LABELS).flatMap(([name, label]) => {
      const hasCause = ({ cause }: InstanceValidation): boolean => cause === name;
      return instances.some(hasCause) ? [[`the oracle fails: ${label}`, formatRatio(hasCause)]] : [];
    }),
    ["doing nothing fails", formatRatio(({ nop }) => nop === "failed")],
    ...runPaths.map((path, index) => [index === 0 ? "saved in" : "", path]),
  ];
  const title = formatTable([[`${benchmark} / ${split}`]]).trim();
  return [title, formatTable(problemRows), formatTable(totalRows)].filter(Boolean).join("\n\n");
}

export async function defineCommand(command: Command, terminal: Terminal, argv: string[]): Promise<void> {
  addPipelineFlags(command, validateOptionsSchema.shape)
    .description(
      "Checks that each task passes with its reference solution (the oracle agent) and fails with a no-op agent.\n" +
        "Summaries of runs with the same settings then also report the score over the tasks that can pass.",
    )
    .argument("<benchmark>", BENCHMARK_ARGUMENT_DESCRIPTION)
    .option("--strict", "exit with status 1 unless every task is valid")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  proctor validate tasks --dataset examples/tasks")
    .action(async (benchmark, { json, strict, ...options }) => {
      const { validateBenchmark } = await import("../../api/commands/validate.ts");
      terminal.handleInterrupts();
      const result = await validateBenchmark(benchmark, { ...options, ...terminal.context });
      if (json) terminal.printJson(result);
      else terminal.printText(`\n${formatValidation(result)}`);
      if (!result.complete || (strict && result.valid < result.total)) process.exitCode = EXIT_STATUS.incomplete;
    });
  await showBenchmarkDefaults(command, validateOptionsSchema.shape, argv);
}

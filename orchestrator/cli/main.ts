import { Command, CommanderError } from "commander";
import {
  type ErrorCode,
  getErrorMessage,
  getStableErrorCode,
  isDiskFull,
  isSystemError,
  ProctorError,
} from "../platform/errors.ts";
import { VERSION } from "../platform/package.ts";
import { replaceControlCharacters } from "../report/format/table.ts";
import { COMMANDS } from "./command-list.ts";
import { EXIT_STATUS, getExitStatus } from "./exit-status.ts";
import { Terminal } from "./terminal.ts";

const DISK_FULL_MESSAGE =
  "No space is left for the output directory, the cache or temporary files. Free some, and run it again to resume.";

async function createProgram(argv: string[], terminal: Terminal): Promise<Command> {
  const program = new Command("proctor")
    .description("Evaluates code models and agents in sandboxes.")
    .version(VERSION)
    .configureOutput({ writeOut: (text) => terminal.stdout.write(text) })
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .exitOverride()
    .showHelpAfterError("(--help shows the options and an example)")
    .addHelpText("after", "\nTry it, with no key and no Docker:\n  proctor run ml-bench --split demo --model demo");
  const invokedName = argv.find((argument) => Object.hasOwn(COMMANDS, argument));
  for (const [name, { summary, loadModule }] of Object.entries(COMMANDS)) {
    const command = program.command(name).summary(summary);
    if (name === invokedName) await (await loadModule()).defineCommand(command, terminal, argv);
  }
  return program;
}

/** Prints `error` unless it has been reported already. Returns the exit status. */
function reportError(error: unknown, { host }: Terminal): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT_STATUS.success : EXIT_STATUS.invalidInput;
  if (host.signal.aborted) return EXIT_STATUS.interrupted;
  // Any other error is a bug, so its stack trace is printed.
  const isExpected = error instanceof ProctorError || isSystemError(error);
  host.notify(`error: ${isExpected || !(error instanceof Error) ? getErrorMessage(error) : error.stack}`);
  if (isDiskFull(error)) host.notify(DISK_FULL_MESSAGE);
  return getExitStatus(error);
}

function getCommandErrorCode(error: unknown, { host }: Terminal): ErrorCode {
  if (error instanceof CommanderError) return "invalid_input";
  return host.signal.aborted ? "interrupted" : getStableErrorCode(error);
}

// Logs of a user's module must not mix with the results on standard output.
globalThis.console = new console.Console(process.stderr);

const terminal = new Terminal();
const argv = process.argv.slice(2);
try {
  await (await createProgram(argv, terminal)).parseAsync(argv, { from: "user" });
} catch (error) {
  process.exitCode = reportError(error, terminal);
  if (process.exitCode !== EXIT_STATUS.success && argv.includes("--json"))
    terminal.printJson({
      error: replaceControlCharacters(getErrorMessage(error)),
      error_code: getCommandErrorCode(error, terminal),
    });
}

import { HaltError, InputError } from "../platform/errors.ts";
import type { Host } from "../platform/host.ts";

export const EXIT_STATUS = { success: 0, incomplete: 1, invalidInput: 2, interrupted: 130 } as const;

export function getExitStatus(error: unknown): number {
  const isInputError = error instanceof InputError || (error instanceof HaltError && error.blame === "input");
  return isInputError ? EXIT_STATUS.invalidInput : EXIT_STATUS.incomplete;
}

/** Reports the interrupt or `error` that stopped a command, and its `remainingWork`. Returns the exit status. */
export function reportIncompleteRun(remainingWork: string, error: Error | undefined, { notify, signal }: Host): number {
  const cause = signal.aborted ? "Interrupted. " : error ? `error: ${error.message}\n` : "";
  notify(`\n${cause}${remainingWork}`);
  return signal.aborted ? EXIT_STATUS.interrupted : getExitStatus(error);
}

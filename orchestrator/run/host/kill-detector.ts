import type { OperationResult } from "../../sandbox/usage/usage-probe.ts";

/** A shell's exit codes for SIGKILL and SIGTERM, the signals that kill(1) and daemons such as earlyoom send. */
const KILL_EXIT_CODES = [137, 143];
/** The messages of bash, dash and Python's `subprocess` and DataLoader for a child that those signals ended. */
const KILL_MESSAGE_PATTERN =
  /(^|\d )(Killed|Terminated)( {2}|\r?$)|died with <Signals\.SIG(KILL|TERM)|killed by signal: (Killed|Terminated)/m;
const SIGNALLING_COMMAND_PATTERN = /\b(p?kill|killall|killpg|terminate|timeout)\b/;

/**
 * Detects that a program in one sandbox was killed by a signal that may have come from the host. The kernel does not
 * report the sender, so only a rerun can show that the sandbox killed the program itself.
 */
export class KillDetector {
  hasKilledProgram = false;
  /** Once true, a kill that the agent's shell reports is attributed to the agent or to a command's timeout. */
  #hasAgentSentSignals = false;

  /** `agentCommand` is the code of a command in the persistent shell or interpreter. */
  checkResult({ output, exitCode = 0, timedOut = false }: OperationResult, agentCommand?: string): void {
    if (agentCommand !== undefined) {
      this.#hasAgentSentSignals ||= timedOut || SIGNALLING_COMMAND_PATTERN.test(agentCommand);
      if (this.#hasAgentSentSignals) return;
    }
    // A spawned process has no `output`. Proctor itself kills those.
    if (output === undefined || timedOut) return;
    this.hasKilledProgram ||= KILL_EXIT_CODES.includes(exitCode) || KILL_MESSAGE_PATTERN.test(output);
  }
}

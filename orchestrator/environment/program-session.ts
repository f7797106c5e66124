import { redactSecrets } from "../platform/secrets.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Action, Observation } from "../trajectory/events.ts";
import type { EventHistory } from "../trajectory/history.ts";

/** What a program gets for one task. It executes its actions itself, and reports them here. */
export interface ProgramSession {
  sandbox: Sandbox;
  /** Returns the action's event id. */
  recordAction(action: Action): number;
  recordObservation(actionId: number, observation: Observation): void;
  /** Saves these texts, by file name, in the trial's directory. */
  saveLogs(logs: Record<string, string>): void;
  /** Gives the program its whole time limit from now on. */
  restartTimer(): void;
  getRemainingMs(): number;
}

/** Creates the recording methods of a session, which remove `secrets` from all text that comes from the sandbox. */
export function createSessionRecorder(
  history: EventHistory,
  secrets: string[],
  onLog: (name: string, content: string) => void,
): Pick<ProgramSession, "recordAction" | "recordObservation" | "saveLogs"> {
  return {
    recordAction: (action) => history.recordAction("agent", action).id,
    recordObservation: (actionId, observation) =>
      history.recordObservation({ ...observation, content: redactSecrets(observation.content, secrets) }, actionId),
    saveLogs(logs) {
      for (const [name, content] of Object.entries(logs)) onLog(name, redactSecrets(content, secrets));
    },
  };
}

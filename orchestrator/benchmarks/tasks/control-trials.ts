import { getErrorMessage, HaltError, InputError, ProctorError } from "../../platform/errors.ts";
import { redactSecrets } from "../../platform/secrets.ts";
import { FileSpool } from "../../sandbox/files/file-spool.ts";
import type { TrialContext } from "../benchmark.ts";
import { MAX_TIMEOUT_SECONDS } from "./config.ts";
import { getSolutionVariables, type TrialPlan } from "./instance.ts";
import { SOLVE_COMMAND, type StepOutcome, TaskTrial } from "./trial.ts";

/** What is kept of a step that ran without the agent. */
export type ControlOutcome = Pick<StepOutcome, "tampering" | "hasControlPassed" | "networkFailure"> & {
  isScorable: boolean;
};

export function hasRunnableSolution(plan: TrialPlan): boolean {
  try {
    getSolutionVariables(plan);
    return true;
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

/** A failure without a reward is a score, unless a reference solution can check first that the tests work. */
export function isScorableOutcome(outcome: StepOutcome, plan: TrialPlan): boolean {
  return "rewards" in outcome || (outcome.failedWithoutReward === true && !hasRunnableSolution(plan));
}

export function isSetupFailure(error: unknown): error is ProctorError {
  return error instanceof ProctorError && error.code === "setup_failed";
}

/** Wraps `error`, so that the loss of a control's sandbox is not taken for the loss of the agent's. */
function throwControlError(error: unknown): never {
  if (error instanceof HaltError) throw error;
  throw new Error(`The result could not be checked in a new sandbox: ${getErrorMessage(error)}`, { cause: error });
}

/** Runs a task without the agent, to tell what the agent caused from what the task does anyway. */
export class ControlTrials {
  readonly #spoolDirectory: string;
  readonly #outcomes = new Map<string, Promise<ControlOutcome[]>>();

  constructor(spoolDirectory: string) {
    this.#spoolDirectory = spoolDirectory;
  }

  /**
   * Returns the outcome of each step that could be set up, with the reference solution if `isSolved`, and otherwise
   * with nothing done. It is empty if there is no such solution. Each control runs once.
   */
  getOutcomes(plan: TrialPlan, isSolved: boolean, context: TrialContext): Promise<ControlOutcome[]> {
    const key = JSON.stringify([plan.sandbox.name, isSolved]);
    return this.#outcomes.getOrInsertComputed(key, () =>
      this.#runTrial(plan, isSolved, context).catch((error) => {
        this.#outcomes.delete(key);
        throwControlError(error);
      }),
    );
  }

  /**
   * Throws `ProctorError` (`network_unavailable`) if the network error that ended the tests of step `index` also ends
   * them without the agent. The agent can print or cause such an error, so its own output is not enough.
   */
  async assertNetworkAvailable(
    { networkFailure }: StepOutcome,
    index: number,
    plan: TrialPlan,
    context: TrialContext,
  ): Promise<void> {
    const isSolved = hasRunnableSolution(plan);
    // In an unsolved task, a failed request may be the very defect that the agent had to fix.
    if (!networkFailure || !(isSolved || networkFailure.hasInstallation)) return;
    // Not cached, because the state of the network changes during a run.
    const outcomes = await this.#runTrial(plan, isSolved, context).catch(throwControlError);
    if (!outcomes.slice(0, index + 1).some((outcome) => outcome.networkFailure)) return;
    const message = `The tests failed on a network error, also without the agent's changes: ${networkFailure.evidence}`;
    throw new ProctorError("network_unavailable", redactSecrets(message, plan.secrets));
  }

  async #runTrial(plan: TrialPlan, isSolved: boolean, { openSandbox }: TrialContext): Promise<ControlOutcome[]> {
    if (isSolved && !hasRunnableSolution(plan)) return [];
    using spool = new FileSpool(this.#spoolDirectory);
    await using sandbox = await openSandbox(plan.sandbox);
    const trial = new TaskTrial(sandbox, { plan, openSandbox, spool }, isSolved);
    const outcomes: ControlOutcome[] = [];
    for (const step of plan.steps) {
      try {
        await trial.beginStep(step);
      } catch (error) {
        if (isSetupFailure(error) && outcomes.length > 0) break;
        throw error;
      }
      if (isSolved) await sandbox.run(SOLVE_COMMAND, { timeoutMs: step.agentTimeoutMs ?? MAX_TIMEOUT_SECONDS * 1000 });
      const outcome = await trial.verifyStep(step);
      const { tampering, hasControlPassed, networkFailure } = outcome;
      outcomes.push({ tampering, hasControlPassed, networkFailure, isScorable: isScorableOutcome(outcome, plan) });
      // Tests that exceeded their timeout are still running.
      if ("problem" in outcome && !outcome.failedWithoutReward) break;
    }
    return outcomes;
  }
}

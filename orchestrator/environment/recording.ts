import { setTimeout as sleep } from "node:timers/promises";
import { toCanonicalJson } from "../platform/digest.ts";
import { SandboxLostError } from "../platform/errors.ts";
import type { Action, ActionEvent, HistoryPair, Observation, ObservationEvent } from "../trajectory/events.ts";
import type { ExitCodeDivergence } from "../trajectory/record.ts";
import type { ActionExecutor } from "./actions/action-executor.ts";
import { findMaskedFailure } from "./masked-failure.ts";

/** The maximum wait before one step. A longer interval between two recorded steps is an interruption. */
const MAX_STEP_INTERVAL_MS = 60_000;

/** The recorded actions did not restore the state that the agent observed. */
export class RebuildError extends Error {}

/** An edit has changed how the sandbox is prepared, so the recorded actions answer another task. */
export class SetupChangedError extends RebuildError {}

export interface RecordingOptions {
  /** The instance was edited. Otherwise another `Trial.setupHash` only shows that the setup is not deterministic. */
  isEdited?: boolean;
  /** Waits the recorded interval before every step, and not only while a background job is running. */
  isPaced?: boolean;
  /**
   * The host may have changed the recorded results. The recording ends at the first step with another exit code, whose
   * new observation the agent gets, and no step counts as longer than it takes in the rebuild.
   */
  isDisturbed?: boolean;
}

function computeIntervalMs(start: ActionEvent | ObservationEvent, end: ActionEvent | ObservationEvent): number {
  return Math.max(0, Date.parse(`${end.timestamp}Z`) - Date.parse(`${start.timestamp}Z`));
}

/** An action without an exit code counts as 1 if it failed, and -1 if it timed out. */
function getExitCode({ observation, content, extras }: Observation): number {
  if (extras.timed_out) return -1;
  const hasTraceback = observation === "run_ipython" && /^Traceback \(most recent call last\)/m.test(content);
  return extras.exit_code ?? Number(observation === "error" || hasTraceback);
}

/** Returns the observation as the agent got it, without the event's envelope. */
export function toObservation({
  id,
  timestamp,
  source,
  message,
  cause,
  ...observation
}: ObservationEvent): Observation {
  return observation;
}

function isSameAction(a: Action, b: Action): boolean {
  return a.action === b.action && toCanonicalJson(a.args) === toCanonicalJson(b.args);
}

/**
 * The history of an earlier attempt, which an `Environment` follows for as long as the new attempt repeats it. Each
 * recorded action is executed again to rebuild the sandbox, and the agent gets the recorded observation, so that its
 * model requests are those in the journal.
 */
export class Recording {
  readonly divergences: ExitCodeDivergence[] = [];
  /** The number of the agent's actions that were restored. */
  restoredStepCount = 0;
  /** Whether an action or a message has differed from the recorded one. */
  hasMismatch = false;
  readonly #pairs: HistoryPair[];
  readonly #options: RecordingOptions;
  #index = 0;

  constructor(pairs: HistoryPair[], options: RecordingOptions = {}) {
    // The trial writes the user messages after the last action anew.
    this.#pairs = pairs.slice(0, pairs.findLastIndex(([{ source }]) => source === "agent") + 1);
    this.#options = options;
  }

  /** The next event to restore: an action of the agent's, or a message of the user's. */
  get nextEvent(): ActionEvent | undefined {
    return this.#pairs[this.#index]?.[0];
  }

  /** Whether the recorded task ended here, although the agent has a further action. Only its time limit does that. */
  get isAtTimeLimit(): boolean {
    return this.nextEvent?.source === "user" && !this.#options.isDisturbed;
  }

  /** Throws `SetupChangedError` if an edit has changed the trial's `setupHash`. */
  assertSameSetup(setupHash: string): void {
    if (this.#options.isEdited && (this.nextEvent?.setup_hash ?? setupHash) !== setupHash)
      throw new SetupChangedError("its setup has changed");
  }

  /** Returns the next recorded pair if it has this action. Otherwise the recording ends. */
  matchAction(source: ActionEvent["source"], action: Action): HistoryPair | undefined {
    const pair = this.#pairs[this.#index];
    if (!pair) return undefined;
    this.hasMismatch = pair[0].source !== source || !isSameAction(pair[0], action);
    const hasResult = pair[1].observation !== "null" || action.action === "message" || action.action === "finish";
    if (this.hasMismatch || !hasResult) return this.#endRecording();
    this.#index++;
    if (source === "agent") this.restoredStepCount++;
    return pair;
  }

  /** Before the matched action, gives background jobs the time that they had while the model was replying. */
  async waitForStep(executor: ActionExecutor, signal?: AbortSignal): Promise<void> {
    const previous = this.#pairs[this.#index - 2];
    const current = this.#pairs[this.#index - 1];
    if (!previous || !current) return;
    // The recorded agent may have broken its sandbox too. The next command, or the scoring, reports that.
    if (!this.#options.isPaced && !(await executor.hasRunningJobs().catch(() => false))) return;
    const intervalMs = computeIntervalMs(previous[1].observation === "null" ? previous[0] : previous[1], current[0]);
    await sleep(Math.min(intervalMs, MAX_STEP_INTERVAL_MS), undefined, { signal });
  }

  /**
   * Executes the matched action again. Returns its duration for the agent's time limit, and the new observation if that
   * replaces the recorded one. Throws `RebuildError` if an action that succeeded fails, because its effects are missing.
   */
  async rebuildStep(
    action: ActionEvent,
    recorded: ObservationEvent,
    { commandTimeoutMs, remainingMs }: { commandTimeoutMs: number; remainingMs: number },
    executeAction: (timeoutMs: number) => Promise<Observation>,
  ): Promise<{ durationMs: number; replacement?: Observation }> {
    const { isDisturbed } = this.#options;
    const recordedMs = computeIntervalMs(action, recorded);
    // The agent's time limit may have ended the command before its own timeout.
    const agentLimitMs = isDisturbed ? Math.max(recordedMs, remainingMs) : recordedMs;
    const timeoutMs = recorded.extras.timed_out ? Math.min(commandTimeoutMs, agentLimitMs) : commandTimeoutMs;
    const startTime = performance.now();
    const observation = await this.#guardSandbox(executeAction(timeoutMs));
    const elapsedMs = performance.now() - startTime;
    const step = this.restoredStepCount;
    const recorded_exit_code = getExitCode(recorded);
    const exit_code = getExitCode(observation);
    const durationMs = isDisturbed ? Math.min(recordedMs, elapsedMs) : recordedMs;
    const maskedFailure = exit_code === recorded_exit_code && findMaskedFailure(action, recorded, observation);
    if (maskedFailure) throw new RebuildError(`step ${step} (${action.message}) now prints: ${maskedFailure}`);
    if (exit_code === recorded_exit_code) return { durationMs };
    this.divergences.push({ step, recorded_exit_code, exit_code });
    if (recorded_exit_code === 0)
      throw new RebuildError(`step ${step} (${action.message}) has exit code ${exit_code} instead of 0`);
    if (!isDisturbed) return { durationMs };
    this.restoredStepCount--;
    this.#endRecording();
    return { durationMs: elapsedMs, replacement: observation };
  }

  #endRecording(): undefined {
    this.#index = this.#pairs.length;
  }

  /** The recorded sandbox survived this step, so its loss is no score of the agent's. */
  async #guardSandbox<T>(operation: Promise<T>): Promise<T> {
    try {
      return await operation;
    } catch (error) {
      if (!(error instanceof SandboxLostError && error.origin === "inside")) throw error;
      throw new RebuildError(`the sandbox was lost at step ${this.restoredStepCount}`, { cause: error });
    }
  }
}

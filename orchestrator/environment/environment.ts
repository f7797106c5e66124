import type { AgentMessage, Instance, Score, Task, TaskOutcome, Trial, TrialContext } from "../benchmarks/benchmark.ts";
import { markCutOff } from "../grading/cut-off.ts";
import { CostLimitError, SandboxLostError } from "../platform/errors.ts";
import { type ArchiveEntry, createFileEntry } from "../sandbox/files/archive.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Action, Event, HistoryPair, Observation } from "../trajectory/events.ts";
import { applyStopReason, type Failure } from "../trajectory/failures/failure.ts";
import { EventHistory } from "../trajectory/history.ts";
import type { StopReason } from "../trajectory/record.ts";
import type { Toolset } from "../trajectory/toolset.ts";
import { ActionExecutor } from "./actions/action-executor.ts";
import type { Feedback } from "./agent.ts";
import { LoopDetector } from "./loop-detection.ts";
import { createSessionRecorder, type ProgramSession } from "./program-session.ts";
import { type Recording, toObservation } from "./recording.ts";

export interface Limits {
  /** For each task. One action is one iteration. */
  maxIterations: number;
  /** `maxIterations` applies only to a task without a time limit. */
  isUnlimitedWhenTimed?: boolean;
  commandTimeoutMs: number;
  /** The agent's time for one task, without the time that its model's provider makes it wait. */
  agentTimeoutMs?: number;
}

/** Returns the limit on actions for a task that declares the time limit `taskTimeoutMs`. It may be infinite. */
export function getMaxIterations(limits: Limits, taskTimeoutMs: number | undefined): number {
  const isTimed = (limits.agentTimeoutMs ?? taskTimeoutMs) !== undefined;
  return isTimed && limits.isUnlimitedWhenTimed ? Number.POSITIVE_INFINITY : limits.maxIterations;
}

export interface EnvironmentOptions {
  instance: Instance;
  limits: Limits;
  /** Opens `instance.sandbox`, for an instance that has one. */
  openSandbox?(): Promise<Sandbox>;
  createTrial(context: Pick<TrialContext, "sandbox" | "signal">): Trial | Promise<Trial>;
  /** The total time so far that does not count against `agentTimeoutMs`. */
  getWaitedMs?(): number;
  /** An earlier attempt, whose steps are restored for as long as the agent repeats them. */
  recording?: Recording;
  /** See `Agent.usesToolset`. Default: true. */
  usesToolset?: boolean;
  onEvent?(event: Event): void;
  /** Gets a command's output as it arrives, with the id of its action. */
  onOutput?(actionId: number, content: string): void;
}

export interface StepResult {
  /** Absent when the action ended the task without a response. */
  feedback?: Feedback;
  /** Present when the task has ended. Call `scoreTask` next. */
  stopReason?: StopReason;
}

const NO_SANDBOX: Observation = {
  observation: "error",
  content: "This task has no sandbox. Answer it with a message.",
  extras: {},
};

const LOST_SANDBOX_FAILURE: Failure = {
  kind: "broke_sandbox",
  message: "the agent terminated its sandbox",
  inconclusive: true,
};

function createUserMessage(content: string): Action {
  return { action: "message", args: { content, wait_for_response: false } };
}

/** The state of the current task. */
interface TaskState {
  iteration: number;
  deadline: number;
  messages: AgentMessage[];
  stopReason?: StopReason;
  /** Set when the agent has destroyed its sandbox. */
  lostSandboxScore?: Score;
}

/**
 * Executes actions for one instance, enforces the limits, and records the history. The agent loop, remote agents and
 * training loops all use it. An exception from any method is an infrastructure error, never a score.
 */
export class Environment implements AsyncDisposable, Disposable {
  /** The logs of the programs that `runProgram` has run. */
  readonly programLogs: ArchiveEntry[] = [];
  readonly #options: EnvironmentOptions;
  #history: EventHistory;
  #sandbox?: Sandbox;
  #executor?: ActionExecutor;
  #loopDetector?: LoopDetector;
  #trial?: Trial;
  #signal?: AbortSignal;
  #state: TaskState = { iteration: 0, deadline: 0, messages: [] };

  constructor(options: EnvironmentOptions) {
    this.#options = options;
    this.#history = this.#createHistory();
  }

  /** The actions and observations since the last `reset`. */
  get history(): HistoryPair[] {
    return this.#history.pairs;
  }

  get stopReason(): StopReason | undefined {
    return this.#state.stopReason;
  }

  /** The limit on actions for the current task. It may be infinite. */
  get maxIterations(): number {
    return getMaxIterations(this.#options.limits, this.#getTaskTimeoutMs());
  }

  get hasSandbox(): boolean {
    return this.#options.instance.sandbox !== undefined;
  }

  get contextOverflowHint(): string | undefined {
    return this.#trial?.contextOverflowHint;
  }

  /** Starts a new trial in a new sandbox, and returns its first task. */
  async reset(signal: AbortSignal = new AbortController().signal): Promise<Task> {
    await this.close();
    this.#signal = signal;
    this.#history = this.#createHistory();
    this.#sandbox = await this.#options.openSandbox?.();
    this.#trial = await this.#options.createTrial({ sandbox: this.#sandbox, signal });
    this.#executor = this.#sandbox && new ActionExecutor(this.#sandbox, this.#trial.secrets);
    return this.#startTask(this.#options.instance.task);
  }

  /** Gives the agent its whole time limit from now on. */
  restartTimer(): void {
    const { limits, getWaitedMs } = this.#options;
    const timeoutMs = limits.agentTimeoutMs ?? this.#getTaskTimeoutMs() ?? Number.POSITIVE_INFINITY;
    this.#state.deadline = performance.now() + timeoutMs - (getWaitedMs?.() ?? 0);
  }

  async step(action: Action): Promise<StepResult> {
    const trial = this.#getTrial();
    if (this.#state.stopReason) throw new Error(`step() was called after the task ended (${this.#state.stopReason}).`);
    const result = await this.#executeAction(action, trial).catch((error): StepResult => {
      this.#scoreLostSandbox(error);
      return { stopReason: "sandbox_lost" };
    });
    this.#state.stopReason = result.stopReason;
    return result;
  }

  /** Runs an agent that executes its own actions, until it ends the task. */
  async runProgram(runTask: (session: ProgramSession) => Promise<StopReason>, taskIndex = 0): Promise<void> {
    const { secrets = [] } = this.#getTrial();
    if (!this.#sandbox) throw new Error("This agent runs in a sandbox, and the task has none.");
    const logDirectory = taskIndex === 0 ? "agent-logs" : `agent-logs/step-${taskIndex + 1}`;
    const initialLength = this.history.length;
    try {
      const stopReason = await runTask({
        ...createSessionRecorder(this.#history, secrets, (name, content) =>
          this.programLogs.push(createFileEntry(`${logDirectory}/${name}`, content)),
        ),
        sandbox: this.#sandbox,
        restartTimer: () => this.restartTimer(),
        getRemainingMs: () => this.#getRemainingMs(),
      });
      this.stopTask(stopReason);
    } catch (error) {
      if (error instanceof CostLimitError) this.stopTask("cost_limit");
      else this.#scoreLostSandbox(error);
    }
    // A program's final text is its only message to the benchmark.
    const lastAction = this.history.slice(initialLength).at(-1)?.[0];
    if (lastAction?.action === "finish")
      this.#state.messages.push({ content: lastAction.args.final_thought, wait_for_response: false });
  }

  /** Ends the task for a reason of the agent's, unless it has already ended. */
  stopTask(stopReason: StopReason): void {
    this.#state.stopReason ??= stopReason;
  }

  /** Ends the task if it is still running, and scores it. */
  async scoreTask(): Promise<Score> {
    const trial = this.#getTrial();
    const outcome = this.#getOutcome();
    if (this.#state.lostSandboxScore) return this.#state.lostSandboxScore;
    await this.#executor?.taskTools.disconnectServers();
    const score = await trial.scoreTask(outcome).catch((error) => this.#scoreLostSandbox(error));
    // A text benchmark decides by itself whether a truncated message still holds a whole answer.
    if (!this.hasSandbox) return score;
    const failure = score.failure && applyStopReason(score.failure, outcome.stopReason);
    return markCutOff({ ...score, ...(failure && { failure }) }, this.#isLastActionTruncated());
  }

  /** Returns the record keys of a task that is not scored yet. */
  async describeUnscored(): Promise<Score["details"]> {
    return (await this.#getTrial().describeUnscored?.(this.#getOutcome())) ?? {};
  }

  /** After `scoreTask`, starts the next task of a multi-step trial, if there is one. */
  async startNextTask(): Promise<Task | undefined> {
    const task = this.#state.lostSandboxScore ? undefined : await this.#getTrial().getNextTask?.();
    return task && this.#startTask(task);
  }

  /** Destroys the sandbox. `reset` may follow. */
  async close(): Promise<void> {
    this[Symbol.dispose]();
    await this.#sandbox?.close();
  }

  /** Ends the trial, but keeps the `files` of its scores readable until the result is disposed. */
  detachTrial(): Disposable {
    const trial = this.#trial;
    this.#trial = undefined;
    return { [Symbol.dispose]: () => trial?.[Symbol.dispose]?.() };
  }

  /** Releases the trial, for a caller that closes the sandbox itself. */
  [Symbol.dispose](): void {
    this.detachTrial()[Symbol.dispose]();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #createHistory(): EventHistory {
    return new EventHistory((event) => this.#options.onEvent?.(event));
  }

  #getTrial(): Trial {
    if (!this.#trial) throw new Error("The environment has no trial. Call reset() first.");
    return this.#trial;
  }

  #getOutcome(): TaskOutcome {
    this.#state.stopReason ??= "finished";
    return { stopReason: this.#state.stopReason, messages: this.#state.messages };
  }

  #isLastActionTruncated(): boolean {
    const args = this.history.findLast(([{ source }]) => source === "agent")?.[0].args ?? {};
    return "truncated" in args && args.truncated === true;
  }

  #getTaskTimeoutMs(): number | undefined {
    return this.#trial?.getAgentTimeoutMs ? this.#trial.getAgentTimeoutMs() : this.#options.instance.agentTimeoutMs;
  }

  #getRemainingMs(): number {
    return this.#state.deadline + (this.#options.getWaitedMs?.() ?? 0) - performance.now();
  }

  /** A recorded task keeps its toolset, so that the agent's requests are those in the journal. */
  async #resolveToolset(task: Task): Promise<Toolset | undefined> {
    const { recording, usesToolset = true } = this.#options;
    const tools = this.#executor?.taskTools;
    if (tools) tools.task = task;
    const toolset = usesToolset ? await tools?.discoverToolset() : undefined;
    const recorded = recording?.nextEvent;
    return recorded?.action === "message" && recorded.args.content === task.instruction ? recorded.toolset : toolset;
  }

  async #startTask(task: Task): Promise<Task> {
    const toolset = await this.#resolveToolset(task);
    this.#state = { iteration: 0, deadline: 0, messages: [] };
    this.#loopDetector = new LoopDetector(this.#sandbox);
    this.restartTimer();
    this.#recordUserMessage(task.instruction, toolset);
    return toolset || task.toolset ? { ...task, toolset } : task;
  }

  #recordUserMessage(content: string, toolset?: Toolset): void {
    const setup_hash = this.history.length === 0 ? this.#trial?.setupHash : undefined;
    const message = { ...createUserMessage(content), ...(setup_hash && { setup_hash }), ...(toolset && { toolset }) };
    if (setup_hash) this.#options.recording?.assertSameSetup(setup_hash);
    const recorded = this.#options.recording?.matchAction("user", message);
    if (recorded) this.#history.restorePair(recorded);
    else this.#history.recordAction("user", message);
  }

  async #executeAction(action: Action, trial: Trial): Promise<StepResult> {
    const { recording } = this.#options;
    if (recording?.isAtTimeLimit) return { stopReason: "time_limit" };
    const recorded = recording?.matchAction("agent", action);
    if (!recorded && this.#getRemainingMs() <= 0) return { stopReason: "time_limit" };
    let feedback = await (recording && recorded
      ? this.#restoreStep(action, trial, recording, recorded)
      : this.#runStep(action, trial));
    if (action.action === "message") feedback = await this.#respondToMessage(action.args, trial);
    if (!feedback) return { stopReason: "finished" };
    this.#state.iteration++;
    const loopReason = await this.#loopDetector?.checkHistory(this.#history.pairs);
    // The recorded agent went on, whatever the rebuild's background jobs and clock say.
    if (recording?.nextEvent?.source === "agent") return { feedback };
    return { feedback, stopReason: loopReason ?? this.#findExceededLimit() };
  }

  #getCommandTimeoutMs(trial: Trial): number {
    return trial.commandTimeoutMs ?? this.#options.limits.commandTimeoutMs;
  }

  /** Records `action`, and executes it unless it is a message or `finish`. */
  async #runStep(action: Action, trial: Trial): Promise<Feedback | undefined> {
    const { id } = this.#history.recordAction("agent", action);
    if (action.action === "finish" || action.action === "message") return undefined;
    const timeoutMs = Math.min(this.#getCommandTimeoutMs(trial), this.#getRemainingMs());
    const options = { timeoutMs, onOutput: (content: string) => this.#options.onOutput?.(id, content) };
    const observation = (await this.#executor?.executeAction(action, options)) ?? NO_SANDBOX;
    this.#history.recordObservation(observation);
    return observation;
  }

  /** Like `#runStep`, with the recorded events. The agent's timer advances by the recorded duration. */
  async #restoreStep(
    action: Action,
    trial: Trial,
    recording: Recording,
    [recordedAction, recordedResult]: HistoryPair,
  ): Promise<Feedback | undefined> {
    const executor = this.#executor;
    const startTime = performance.now();
    const limits = { commandTimeoutMs: this.#getCommandTimeoutMs(trial), remainingMs: this.#getRemainingMs() };
    if (executor) await recording.waitForStep(executor, this.#signal);
    const observation = recordedResult.observation === "null" ? undefined : recordedResult;
    const isExecutable = executor && observation && action.action !== "finish" && action.action !== "message";
    const { durationMs = 0, replacement = undefined } = isExecutable
      ? await recording.rebuildStep(recordedAction, observation, limits, (timeoutMs) =>
          executor.executeAction(action, { timeoutMs, onOutput: () => {} }),
        )
      : {};
    this.#state.deadline += performance.now() - startTime - durationMs;
    if (!replacement) {
      this.#history.restorePair([recordedAction, recordedResult]);
      return observation && toObservation(observation);
    }
    this.#history.recordAction("agent", action);
    this.#history.recordObservation(replacement);
    return replacement;
  }

  async #respondToMessage(message: AgentMessage, trial: Trial): Promise<Feedback | undefined> {
    this.#state.messages.push(message);
    const startTime = performance.now();
    const content = await trial.respondToMessage?.(message);
    // The response may come from an evaluator model, whose latency does not count against the agent.
    this.#state.deadline += performance.now() - startTime;
    if (content === undefined) return undefined;
    this.#recordUserMessage(content);
    return { observation: "user", content };
  }

  #findExceededLimit(): StopReason | undefined {
    if (this.#getRemainingMs() <= 0) return "time_limit";
    return this.#state.iteration >= this.maxIterations ? "max_iterations" : undefined;
  }

  /** A `SandboxLostError` with `origin: "inside"` after an agent action is a score. Any other error is rethrown. */
  #scoreLostSandbox(error: unknown): Score {
    const hasActed = this.#history.pairs.some(([{ source }]) => source === "agent");
    const isCausedByAgent = error instanceof SandboxLostError && error.origin === "inside" && hasActed;
    const trialScore = isCausedByAgent && this.#trial?.scoreLostSandbox?.(error.message);
    if (!trialScore) throw error;
    const score = { failure: LOST_SANDBOX_FAILURE, ...trialScore };
    this.#state.stopReason = "sandbox_lost";
    this.#state.lostSandboxScore = score;
    return score;
  }
}

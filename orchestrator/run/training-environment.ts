import type { Instance, Score, Task } from "../benchmarks/benchmark.ts";
import type { Feedback } from "../environment/agent.ts";
import type { Environment, Limits } from "../environment/environment.ts";
import type { Model } from "../model/model.ts";
import { InputError } from "../platform/errors.ts";
import { type ActionInput, type HistoryPair, parseAction } from "../trajectory/events.ts";
import type { StopReason } from "../trajectory/record.ts";
import type { TrialRuntime } from "./trial-runtime.ts";

/** What an environment shares with its forks. */
interface SharedState {
  runtime: TrialRuntime;
  instancesByKey: Map<string, Instance>;
  limits: Limits;
  evaluator?: Model;
  signal: AbortSignal;
}

export interface TrainingStep {
  /** The observation, or the benchmark's response to a message. Absent when the action ended the task without one. */
  feedback?: Feedback;
  /** Whether the episode has ended. Call `reset` next. */
  done: boolean;
  /** Set when the action ended a task. */
  stopReason?: StopReason;
  /** Set when the action ended a task. */
  score?: Score;
  /** Set when a task of a multi-step trial has ended and another follows. */
  nextTask?: Task;
}

/**
 * Runs one episode at a time with the caller's actions. An exception from `reset` or `step` is an infrastructure error,
 * never a score: it ends the episode, and `reset` may follow.
 */
export class TrainingEnvironment implements AsyncDisposable {
  /** The keys of the selected instances, in the dataset's order. */
  readonly keys: readonly string[];
  readonly #shared: SharedState;
  readonly #resources: AsyncDisposableStack;
  #environment?: Environment;
  /** The sandbox and the GPU lease of the running episode. */
  #episodeResources?: AsyncDisposableStack;
  /** Keeps the `files` of the last score readable until the next `reset`. */
  #endedTrial?: Disposable;
  #resetCount = 0;

  constructor(shared: SharedState, resources = new AsyncDisposableStack()) {
    this.keys = [...shared.instancesByKey.keys()];
    this.#shared = shared;
    this.#resources = resources;
  }

  /** The actions and observations since the last `reset`, in the format of a record's `history`. */
  get history(): HistoryPair[] {
    return this.#environment?.history ?? [];
  }

  /** Starts an episode of the instance `key` in a new sandbox, and returns its task. By default it cycles through `keys`. */
  async reset(key = this.keys[this.#resetCount++ % this.keys.length] ?? ""): Promise<Task> {
    const { runtime, instancesByKey, limits, evaluator, signal } = this.#shared;
    if (this.#resources.disposed) throw new Error("reset() was called after the environment was closed.");
    const instance = instancesByKey.get(String(key));
    if (!instance) throw new InputError(`No selected instance has the key "${key}". See environment.keys.`);
    await this.#endEpisode();
    await using episodeResources = new AsyncDisposableStack();
    const lease = episodeResources.use(await runtime.provisioner?.leaseGpus(instance.key, signal));
    const options = { limits, lease, evaluator: instance.baseline ? undefined : evaluator };
    this.#environment = episodeResources.use(runtime.createEnvironment(instance, options));
    const task = await this.#environment.reset(signal);
    this.#episodeResources = episodeResources.move();
    return task;
  }

  /** Executes `action`, and scores the task if that ends it. An invalid action gets an `error` observation. */
  async step(action: ActionInput): Promise<TrainingStep> {
    const environment = this.#episodeResources && this.#environment;
    if (!environment) throw new Error("step() was called with no running episode. Call reset() first.");
    let done = true;
    try {
      const { feedback, stopReason } = await environment.step(parseAction(action));
      const score = stopReason && (await environment.scoreTask());
      // Scoring can change the stop reason to `sandbox_lost`, and the next task clears it.
      const finalStopReason = environment.stopReason;
      const nextTask = score && (await environment.startNextTask());
      done = score !== undefined && !nextTask;
      return { feedback, done, stopReason: finalStopReason, score, nextTask };
    } finally {
      if (done) await this.#endEpisode(environment.detachTrial());
    }
  }

  /** Returns an environment for concurrent episodes, which shares the dataset, images, GPU pool and grader. */
  fork(): TrainingEnvironment {
    return this.#resources.use(new TrainingEnvironment(this.#shared));
  }

  /** Destroys the sandbox, and closes every fork. */
  async close(): Promise<void> {
    await using _resources = this.#resources;
    await this.#endEpisode();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #endEpisode(endedTrial?: Disposable): Promise<void> {
    this.#endedTrial?.[Symbol.dispose]();
    this.#endedTrial = endedTrial;
    await using _episodeResources = this.#episodeResources;
    this.#episodeResources = undefined;
  }
}

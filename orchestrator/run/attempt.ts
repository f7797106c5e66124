import { RebuildError, Recording, SetupChangedError } from "../environment/recording.ts";
import { HaltError, InstanceChangedError, isDiskFull } from "../platform/errors.ts";
import type { GpuLease } from "../sandbox/gpu/gpu-pool.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { RebuildReport, RunRecord } from "../trajectory/record.ts";
import { type AttemptResult, createRecord, type RecordContext } from "./attempt-record.ts";
import { type EpisodeResult, runEpisode } from "./episode.ts";
import type { AttemptWatch } from "./host/attempt-watch.ts";
import type { Job, RunUpdate } from "./job.ts";
import { type AttemptModels, openAttemptModels } from "./model-roles.ts";
import { assertWhollyRestored, createRecordedAgent, createRecordedAnswer } from "./replay/rescoring.ts";

/** What all attempts of a run share. */
export interface AttemptContext extends RecordContext {
  onUpdate(update: RunUpdate): void;
  notify(message: string): void;
  signal: AbortSignal;
}

/** What the scheduler has acquired for one attempt, and releases afterwards, and how the attempt begins. */
export interface AttemptResources {
  sandbox?: Promise<Sandbox>;
  lease?: GpuLease;
  releaseWorker(): void;
  /** Gets the sandboxes that the attempt opens itself. */
  watch?: AttemptWatch;
  /** The host may have changed the results of the previous attempt. See `RecordingOptions.isDisturbed`. */
  isDisturbed?: boolean;
  /** A record of the job whose actions are executed and scored again, without the agent or a model. */
  earlierRecord?: RunRecord;
}

interface PassResources extends AttemptResources {
  /** Holds each pass's trial until its files are saved. */
  trials: DisposableStack;
}

/** How one pass uses the earlier attempt's events. A rebuild that fails is followed by the next mode. */
type PassMode = "rebuild" | "paced_rebuild" | "start_over";

/**
 * Applies a refused model request to the result, even if the agent ignored the refusal. An agent that used up its own
 * cost limit is scored as it stands. It is an error if the limit allowed no request, or also paid for lost or
 * abandoned responses, because that score would not be a fact about the agent. A request that was lost to an interrupt
 * or a kill is not charged to that limit.
 */
function applyRefusal(result: EpisodeResult, models: AttemptModels): EpisodeResult {
  const refusal = models.agent?.refusal ?? models.evaluator?.refusal;
  if (!refusal) return result;
  if (refusal instanceof HaltError) {
    return { stopReason: refusal.blame === "budget" ? "cost_limit" : "error", error: refusal };
  }
  const usages = [models.agent, models.evaluator].flatMap((model) => model?.usage ?? []);
  const isSpentByAgent =
    usages.some(({ calls }) => calls > 0) &&
    usages.every(({ abandoned_cost }) => abandoned_cost === 0) &&
    !models.hasLostRequests();
  if (!isSpentByAgent) return { stopReason: "cost_limit", error: refusal };
  return "error" in result ? result : { ...result, stopReason: "cost_limit" };
}

/** Runs one episode in a new sandbox, or in `resources.sandbox`. */
async function runPass(
  job: Job,
  mode: PassMode,
  { sandbox, lease, releaseWorker, watch, isDisturbed, earlierRecord, trials }: PassResources,
  { runtime, directory, limits, until, onUpdate, signal, ...roleContext }: AttemptContext,
): Promise<AttemptResult & { recording?: Recording }> {
  const { instance } = job;
  const answer = earlierRecord ? createRecordedAnswer(earlierRecord) : job.answer;
  const startTime = new Date();
  // Replaying stored text takes no time, so it gets no event log.
  using eventLog = answer && !instance.sandbox ? undefined : directory.openEventLog(job);
  using models = await openAttemptModels(job, directory, earlierRecord ? {} : roleContext, onUpdate);
  const { agent: model, evaluator } = models;
  // Only an agent whose replies are journaled repeats its actions. A program executes them again by itself.
  const isResumable = model && !job.agent.program && instance.sandbox && mode !== "start_over";
  const recordedHistory = earlierRecord?.history ?? (isResumable ? eventLog?.earlierHistory : undefined);
  const recording =
    recordedHistory &&
    new Recording(recordedHistory, {
      isPaced: mode === "paced_rebuild",
      isDisturbed: isDisturbed && !earlierRecord,
      isEdited: directory.isEdited(job),
    });
  using environment = runtime.createEnvironment(instance, {
    limits,
    lease,
    evaluator,
    answer,
    recording,
    usesToolset: !earlierRecord && job.agent.usesToolset === true,
    openSandbox: sandbox && (() => sandbox),
    onSandboxOpened: (opened) => watch?.watchSandbox(opened),
    getWaitedMs: () => model?.waitedMs ?? 0,
    onEvent: (event) => {
      eventLog?.appendEvent(event);
      onUpdate({ type: "event", job, event });
    },
    onOutput: (cause, content) => onUpdate({ type: "output", job, cause, content }),
  });
  // The scheduler closes its own sandbox, after it has released the worker.
  await using _openedEnvironment = sandbox ? undefined : environment;
  let generationEndTime: number | undefined;
  const episode = await runEpisode(environment, {
    agent: earlierRecord && recording ? createRecordedAgent(earlierRecord, recording) : job.agent,
    model,
    signal,
    isUnscored: until !== undefined,
    onGenerationEnd: () => {
      if (earlierRecord && recording) assertWhollyRestored(recording);
      // Text is scored by a shared grader, where it mostly waits behind other samples.
      if (instance.sandbox) return;
      generationEndTime = Date.now();
      releaseWorker();
    },
  });
  trials.use(environment.detachTrial());
  const isStoredText = answer && !instance.sandbox && !evaluator;
  return {
    episode: applyRefusal(episode, models),
    history: environment.history,
    programLogs: environment.programLogs,
    models,
    startTime,
    seconds: isStoredText ? 0 : ((generationEndTime ?? Date.now()) - startTime.getTime()) / 1000,
    recording,
  };
}

function getEpisodeError({ episode }: AttemptResult): unknown {
  return "error" in episode ? episode.error : undefined;
}

function createRebuildReport(recording: Recording | undefined): RebuildReport | undefined {
  if (!recording?.restoredStepCount && !recording?.divergences.length) return undefined;
  return { restored_steps: recording.restoredStepCount, divergences: recording.divergences };
}

/** Goes on from the earlier attempt's last step, or starts over if two rebuilds of its sandbox fail. */
async function runPasses(job: Job, resources: PassResources, context: AttemptContext): Promise<AttemptResult> {
  const { earlierRecord } = resources;
  const laterResources = { ...resources, sandbox: undefined };
  let result = await runPass(job, "rebuild", resources, context);
  const isSetupChanged = getEpisodeError(result) instanceof SetupChangedError;
  if (getEpisodeError(result) instanceof RebuildError) {
    await (await resources.sandbox)?.close();
    if (!isSetupChanged) result = await runPass(job, "paced_rebuild", laterResources, context);
  }
  const error = getEpisodeError(result);
  const rebuild = job.instance.sandbox && createRebuildReport(result.recording);
  if (!(error instanceof RebuildError)) return { ...result, rebuild, earlierRecord };
  const failedRebuild = { divergences: [], ...rebuild, restored_steps: 0, failure: error.message };
  const cause = `its recorded actions do not rebuild its state: ${error.message}`;
  if (earlierRecord && !isSetupChanged) {
    const message = `It cannot be scored again, because ${cause}. Repeat the command to start it over.`;
    return {
      ...result,
      episode: { stopReason: "error", error: new Error(message) },
      rebuild: failedRebuild,
      earlierRecord,
    };
  }
  context.notify(
    `${job.instance.key}${job.sample > 0 ? `, sample ${job.sample},` : ""} starts over, because ${cause}.`,
  );
  return {
    ...(await runPass(job, "start_over", { ...laterResources, earlierRecord: undefined }, context)),
    rebuild: failedRebuild,
  };
}

/** Withholds the score of an instance that was edited during the attempt. Its actions stay reusable. */
async function rejectChangedInstance({ instance }: Job, result: AttemptResult): Promise<AttemptResult> {
  const { episode } = result;
  if (!("score" in episode) || !(await instance.hasChanged?.())) return result;
  const error = new InstanceChangedError(instance.key);
  return { ...result, episode: { stopReason: episode.stopReason, error }, hasDatasetChanged: true };
}

/**
 * Runs one job and returns its record: a score, or an infrastructure error. An agent with a journaled model goes on
 * from its first unpaid step. `halt` is set when the error would affect every job. Throws only when the run is
 * interrupted or its directory cannot be written.
 */
export async function attemptJob(
  job: Job,
  resources: AttemptResources,
  context: AttemptContext,
): Promise<{ record: RunRecord; halt?: HaltError }> {
  const earlierRecord = resources.earlierRecord ?? (await context.directory.readReusableRecord(job, context));
  using trials = new DisposableStack();
  const passResources = { ...resources, earlierRecord, trials };
  const result = await rejectChangedInstance(job, await runPasses(job, passResources, context));
  const error = getEpisodeError(result);
  if (isDiskFull(error)) throw error;
  const record = await createRecord(job, result, resources, context);
  return { record, halt: error instanceof HaltError ? error : undefined };
}

import { getMaxIterations } from "../environment/environment.ts";
import { getErrorMessage, getStableErrorCode, HaltError } from "../platform/errors.ts";
import type { ArchiveEntry } from "../sandbox/files/archive.ts";
import type { GpuLease } from "../sandbox/gpu/gpu-pool.ts";
import type { HistoryPair } from "../trajectory/events.ts";
import { FORMAT_VERSION, type RebuildReport, type RoleUsage, type RunRecord } from "../trajectory/record.ts";
import type { EpisodeResult } from "./episode.ts";
import type { Job } from "./job.ts";
import type { AttemptModels, RoleContext } from "./model-roles.ts";
import type { RunPlan } from "./planning/plan.ts";
import { inheritGeneration } from "./replay/rescoring.ts";
import type { RunDirectory } from "./storage/run-directory.ts";
import type { TrialRuntime } from "./trial-runtime.ts";

const UNMETERED_USAGE: RoleUsage = {
  calls: 0,
  reused_calls: 0,
  prompt_tokens: null,
  completion_tokens: null,
  cost: null,
  abandoned_cost: 0,
};

/** Returns the cost of the agent's replies, or `null` in place of 0 if it also has lost requests. */
function getAccumulatedCost(usage: RoleUsage | undefined): number | null {
  if (!usage) return 0;
  return usage.lost_requests && usage.cost === 0 ? null : usage.cost;
}

export interface AttemptResult {
  episode: EpisodeResult;
  history: HistoryPair[];
  programLogs: ArchiveEntry[];
  models: AttemptModels;
  startTime: Date;
  seconds: number;
  rebuild?: RebuildReport;
  /** The record whose actions were scored again, if any. */
  earlierRecord?: RunRecord;
  /** The agent has finished, but its instance was edited in the meantime. */
  hasDatasetChanged?: boolean;
}

export interface RecordContext extends RoleContext, Pick<RunPlan, "limits" | "until"> {
  runtime: TrialRuntime;
  directory: RunDirectory;
}

/** Builds an attempt's record, and saves its trial's files. */
export async function createRecord(
  job: Job,
  attempt: AttemptResult,
  { lease }: { lease?: GpuLease },
  { runtime, directory, limits, until, costController }: RecordContext,
): Promise<RunRecord> {
  const { episode: result, history, models, startTime, seconds, rebuild, earlierRecord, hasDatasetChanged } = attempt;
  const { instance, sample, agent, answer } = job;
  const model = models.agent;
  const error = "error" in result ? result.error : undefined;
  const score = "score" in result ? result.score : undefined;
  const draft = "draft" in result ? result.draft : undefined;
  const halt = error instanceof HaltError ? error : undefined;
  const usage = models.getUsage("agent") ?? (agent.unmetered ? UNMETERED_USAGE : undefined);
  const evaluatorUsage = models.getUsage("evaluator");
  const gpuShortfall = runtime.provisioner?.gpuPlan.shortfalls.get(instance.key);
  const maxIterations = getMaxIterations(limits, instance.agentTimeoutMs);
  const files = attempt.programLogs.length > 0 ? [...(score?.files ?? []), ...attempt.programLogs] : score?.files;
  const record: RunRecord = {
    format_version: FORMAT_VERSION,
    key: instance.key,
    sample,
    instance_id: instance.id,
    ...instance.fields,
    ...directory.getInstanceHashes(job),
    ...(lease && { gpu_lease: lease.metadata }),
    ...(gpuShortfall && { unable_to_pass: gpuShortfall }),
    ...(draft ? { status: "pending", stage: until } : { status: score ? "scored" : "error" }),
    stop_reason: result.stopReason,
    ...(result.stopReason === "cost_limit" && !halt && { max_instance_cost: costController?.maxInstanceCost }),
    // Halts, cost limits and intermediate stages are not infrastructure errors of the instance, so they consume no
    // attempt.
    attempts: directory.getAttemptCount(job) + (halt || draft || result.stopReason === "cost_limit" ? 0 : 1),
    error: "error" in result ? getErrorMessage(error) : null,
    ...("error" in result && { error_code: getStableErrorCode(error) }),
    metrics: { ...score?.metrics, accumulated_cost: getAccumulatedCost(usage) },
    usage: { ...(usage && { agent: usage }), ...(evaluatorUsage && { evaluator: evaluatorUsage }) },
    steps: history.filter(([{ source }]) => source === "agent").length,
    seconds,
    ...(rebuild && { rebuild }),
    ...(agent.program && { replayable: false }),
    ...(hasDatasetChanged && { dataset_changed: true }),
    ...(answer?.repairs && { repairs: answer.repairs }),
    instruction: instance.task.instruction,
    metadata: {
      agent_class: agent.name,
      model_name: model?.name ?? null,
      model_settings: model?.getEffectiveSettings() ?? null,
      max_iterations: Number.isFinite(maxIterations) ? maxIterations : null,
      eval_output_dir: directory.path,
      start_time: startTime.toISOString().slice(0, 19).replace("T", " "),
      git_commit: directory.commit,
    },
    ...(score?.details ?? draft),
    ...(score?.failure && { failure_cause: score.failure }),
    ...(score?.warning && { score_warning: score.warning }),
    ...(files && { trial_folder: await directory.saveTrial(job, files) }),
    history,
  };
  return earlierRecord ? inheritGeneration(record, earlierRecord) : record;
}

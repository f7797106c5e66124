import type { Feedback } from "../../environment/agent.ts";
import { runAgentLoop } from "../../environment/agent-loop.ts";
import { toObservation } from "../../environment/recording.ts";
import type { EstimateBound, UsageEstimator } from "../../model/cost/usage-estimator.ts";
import type { Model, ModelReply, ModelRequest } from "../../model/model.ts";
import { ToolsUnsupportedError } from "../../platform/errors.ts";
import type { Host } from "../../platform/host.ts";
import { getJournalPaths } from "../../trajectory/journals.ts";
import { getJobSampleId, type Job, listJobInstances } from "../job.ts";
import { getCacheKey, getJournalPath, type ModelRole } from "../model-roles.ts";
import { EventLog } from "../storage/event-log.ts";
import { JournaledModel, readJournal } from "../storage/response-journal.ts";
import { TrialRuntime } from "../trial-runtime.ts";
import type { RunPlan } from "./plan.ts";

/** Code ends a conversation (lower bound); a question prolongs it (upper bound). */
const STUB_RESPONSES: Record<EstimateBound, string> = { low: "```python\npass\n```", high: "What do you mean?" };
/** The observation size for an agent without `max_observation_bytes`. */
const ASSUMED_OBSERVATION_BYTES = 10_000;
/** The step count for a run without an iteration limit. */
const ASSUMED_STEPS = 100;

export interface SimulationContext {
  plan: RunPlan;
  /** The run directory, if it exists. */
  path?: string;
  roles: Partial<Record<ModelRole, { model: Model; estimator: UsageEstimator }>>;
  host: Host;
}

type NewRequestListener = (role: ModelRole, request: ModelRequest) => void;

/**
 * Returns a model that serves journaled and cached replies, and `text` for any other request. It sends and writes
 * nothing.
 */
async function createStubModel(
  job: Job,
  role: ModelRole,
  context: SimulationContext,
  text: string,
  onNewRequest: NewRequestListener,
) {
  const model = context.roles[role]?.model;
  if (!model) return undefined;
  const requestReply = async (request: ModelRequest, call: number): Promise<ModelReply> => {
    const cached = await context.plan.costController?.cache?.findReply(model, request, getCacheKey(job, role, call));
    if (cached) return cached;
    if ("tools" in request && [model.getEffectiveSettings().refused].flat().includes("tools"))
      throw new ToolsUnsupportedError();
    onNewRequest(role, request);
    return { text, toolCalls: [], truncated: false, promptTokens: 0, completionTokens: 0, cost: 0, waitedMs: 0 };
  };
  return new JournaledModel(model, context.path ? await readJournal(getJournalPath(context.path, job, role)) : [], {
    requestReply,
  });
}

/** Simulates a whole conversation with the shortest or the longest replies, according to `bound`. */
async function simulateTextJob(
  job: Job,
  bound: EstimateBound,
  runtime: TrialRuntime,
  context: SimulationContext,
): Promise<void> {
  const { instance, agent, answer } = job;
  const {
    plan,
    roles,
    host: { signal },
  } = context;
  let stubTokenCount = 0;
  const onNewRequest: NewRequestListener = (role, request) => {
    roles[role]?.estimator.addRequest(bound, request, bound === "high" ? stubTokenCount : 0);
    stubTokenCount += roles[role]?.estimator.getReplyTokens(bound) ?? 0;
  };
  const model = await createStubModel(job, "agent", context, STUB_RESPONSES[bound], onNewRequest);
  const evaluator = await createStubModel(job, "evaluator", context, STUB_RESPONSES[bound], onNewRequest);
  const limits = {
    ...plan.limits,
    maxIterations: Math.min(plan.limits.maxIterations, ASSUMED_STEPS),
    isUnlimitedWhenTimed: false,
  };
  const getWaitedMs = (): number => model?.waitedMs ?? 0;
  await using environment = runtime.createEnvironment(instance, { limits, evaluator, answer, getWaitedMs });
  const task = await environment.reset(signal);
  await runAgentLoop(agent, { task, model, maxIterations: limits.maxIterations, signal }, environment);
}

/** Returns the feedback that the job's interrupted attempt got for each of its actions. */
function readRecordedFeedback(job: Job, path: string | undefined): Feedback[] {
  if (!path) return [];
  using eventLog = new EventLog(getJournalPaths(path, getJobSampleId(job)).events);
  return eventLog.earlierHistory.slice(1).flatMap(([action, observation]): Feedback[] => {
    if (action.source === "user" && action.action === "message")
      return [{ observation: "user", content: action.args.content }];
    return observation.observation === "null" ? [] : [toObservation(observation)];
  });
}

/**
 * Without a sandbox, the requests are known up to the first unpaid one. The upper bound adds a full reply and
 * observation for each further step.
 */
async function simulateSandboxJob(job: Job, context: SimulationContext): Promise<void> {
  const { instance, agent } = job;
  const { plan, roles, path } = context;
  const { signal } = context.host;
  if (!roles.agent) return;
  const { estimator } = roles.agent;
  let isNewRequest = false;
  let lastRequest: ModelRequest | undefined;
  const journaledModel = await createStubModel(job, "agent", context, STUB_RESPONSES.high, () => {
    isNewRequest = true;
  });
  if (!journaledModel) return;
  const model: Model = {
    ...journaledModel,
    getEffectiveSettings: () => journaledModel.getEffectiveSettings(),
    generate: (request) => {
      lastRequest = request;
      return journaledModel.generate(request, signal);
    },
  };
  const { maxIterations } = plan.limits;
  const actions = agent.act({ task: instance.task, model, maxIterations, signal });
  let restoredStepCount = 0;
  let next = await actions.next();
  for (const feedback of readRecordedFeedback(job, path)) {
    if (isNewRequest || next.done || ++restoredStepCount >= maxIterations) break;
    next = await actions.next(feedback);
  }
  await actions.return(undefined);
  if (!lastRequest || (!isNewRequest && (next.done || next.value.action === "finish"))) return;
  if (isNewRequest) estimator.addRequest("low", lastRequest);
  const observationTokens = Number(agent.settings.max_observation_bytes ?? ASSUMED_OBSERVATION_BYTES) / 3;
  const steps = (Number.isFinite(maxIterations) ? maxIterations : ASSUMED_STEPS) - restoredStepCount;
  for (let step = isNewRequest ? 0 : 1; step < steps; step++)
    estimator.addRequest("high", lastRequest, step * (estimator.getReplyTokens("high") + observationTokens));
}

/** Adds the requests of `jobs` that are neither journaled nor cached to each role's estimate. */
export async function simulateJobs(jobs: Job[], context: SimulationContext): Promise<void> {
  const { plan, roles, host } = context;
  if (!roles.agent) return;
  const isText = plan.dataset.interaction === "text";
  await using runtime = new TrialRuntime(plan, { workers: 1, host });
  if (isText) await runtime.prepareTrials(listJobInstances(jobs), { isScoring: false });
  for (const job of jobs) {
    host.signal.throwIfAborted();
    if (isText) for (const bound of ["low", "high"] as const) await simulateTextJob(job, bound, runtime, context);
    else await simulateSandboxJob(job, context);
  }
}

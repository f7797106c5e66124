import { ProctorError } from "../../platform/errors.ts";
import { redactSecrets } from "../../platform/secrets.ts";
import { FileSpool } from "../../sandbox/files/file-spool.ts";
import type { Dataset, RunServices, Score, Trial, TrialContext, TrialFactory } from "../benchmark.ts";
import { MAX_TIMEOUT_SECONDS } from "./config.ts";
import {
  type ControlOutcome,
  ControlTrials,
  hasRunnableSolution,
  isScorableOutcome,
  isSetupFailure,
} from "./control-trials.ts";
import type { StepPlan, TaskInstance, TrialPlan } from "./instance.ts";
import { computeRewardMetrics } from "./reward.ts";
import { createLostSandboxScore, createScore, meetsMinimumReward } from "./score.ts";
import { type StepOutcome, TaskTrial } from "./trial.ts";

const MAX_QUOTED_LENGTH = 1000;

interface ScoringContext {
  plan: TrialPlan;
  context: TrialContext;
  controls: ControlTrials;
  isOracle: boolean;
}

/** Returns the outcome of a step without the agent: with the reference solution if `isSolved`, or with nothing done. */
type ReferenceReader = (isSolved: boolean) => Promise<ControlOutcome | undefined>;

/** Throws if the tests give no reward without the agent either. If they do, the missing reward is the agent's doing. */
async function assertScorable(
  outcome: StepOutcome,
  plan: TrialPlan,
  getReferenceOutcome: ReferenceReader,
): Promise<void> {
  if (!("problem" in outcome) || isScorableOutcome(outcome, plan)) return;
  for (const isSolved of [false, true]) if ((await getReferenceOutcome(isSolved))?.isScorable) return;
  const output = redactSecrets(outcome.output, plan.secrets).trim().slice(-MAX_QUOTED_LENGTH);
  throw new ProctorError("no_reward", redactSecrets(`No reward: ${outcome.problem}.\n${output}`.trim(), plan.secrets));
}

/** What the reference solution also does is part of the task, and is no sign of tampering. */
async function excuseReferenceChanges(
  outcome: StepOutcome,
  plan: TrialPlan,
  getReferenceOutcome: ReferenceReader,
): Promise<StepOutcome> {
  const { tampering, hasControlPassed } = outcome;
  const isSuspicious = tampering.length > 0 || hasControlPassed;
  const canSucceed = plan.steps.length > 1 || ("rewards" in outcome && computeRewardMetrics(outcome.rewards).success);
  if (!isSuspicious || !canSucceed) return outcome;
  const reference = await getReferenceOutcome(true);
  return {
    ...outcome,
    tampering: tampering.filter((path) => !reference?.tampering.includes(path)),
    hasControlPassed: hasControlPassed && !reference?.hasControlPassed,
  };
}

/** Returns why the step cannot start, if the agent's earlier work can be the cause. Otherwise a failure throws. */
async function beginLaterStep(trial: TaskTrial, step: StepPlan, scoring: ScoringContext): Promise<string | undefined> {
  const { plan, context, controls } = scoring;
  try {
    await trial.beginStep(step);
    return undefined;
  } catch (error) {
    if (!isSetupFailure(error)) throw error;
    const references = await controls.getOutcomes(plan, true, context);
    if (hasRunnableSolution(plan) && references.length <= plan.steps.indexOf(step)) throw error;
    return error.message;
  }
}

async function createTrial(scoring: ScoringContext, spoolDirectory: string): Promise<Trial> {
  const { plan, context, controls, isOracle } = scoring;
  const { sandbox, openSandbox } = context;
  let [step] = plan.steps;
  if (!sandbox || !step) throw new Error(`The task ${plan.definition.path} has no sandbox or no step.`);
  const spool = new FileSpool(spoolDirectory);
  const trial = new TaskTrial(sandbox, { plan, openSandbox, spool }, isOracle);
  await trial.beginStep(step);
  const outcomes: StepOutcome[] = [];

  /** Also sets up the next step, because its failure is part of the score. */
  const scoreStep = async (current: StepPlan): Promise<Score> => {
    const index = outcomes.length;
    const outcome = await trial.verifyStep(current);
    step = meetsMinimumReward(outcome, current.definition.config) ? plan.steps[index + 1] : undefined;
    const removal = step ? undefined : sandbox.close();
    // The run awaits the removal. Here only a control trial does, because it needs the sandbox's memory and GPUs.
    const getReferenceOutcome: ReferenceReader = async (isSolved) => {
      await removal;
      return (await controls.getOutcomes(plan, isSolved, context))[index];
    };
    if (outcome.networkFailure) {
      await removal;
      await controls.assertNetworkAvailable(outcome, index, plan, context);
    }
    await assertScorable(outcome, plan, getReferenceOutcome);
    outcomes.push(isOracle ? outcome : await excuseReferenceChanges(outcome, plan, getReferenceOutcome));
    const setupProblem = step && (await beginLaterStep(trial, step, scoring));
    if (setupProblem) step = undefined;
    return createScore(outcomes, plan, setupProblem);
  };

  return {
    [Symbol.dispose]: () => spool[Symbol.dispose](),
    secrets: plan.secrets,
    // The whole solution is one command, which only the agent's time limit ends.
    commandTimeoutMs: isOracle ? MAX_TIMEOUT_SECONDS * 1000 : undefined,
    getAgentTimeoutMs: () => step?.agentTimeoutMs,
    respondToMessage: async () => plan.reply,
    scoreLostSandbox: (reason) => createLostSandboxScore(outcomes, plan, reason),
    scoreTask: async () => (step ? scoreStep(step) : createScore(outcomes, plan)),
    getNextTask: async () => step && { instruction: step.definition.instruction, ...plan.agentTools },
  };
}

export async function createTrialFactory(
  _dataset: Dataset<TaskInstance>,
  _instances: TaskInstance[],
  { isOracle, host }: RunServices,
): Promise<TrialFactory<TaskInstance>> {
  const controls = new ControlTrials(host.cacheFolder);
  return {
    createTrial({ key, plan }, context) {
      if (!plan) throw new Error(`The task ${key} has a load error, and cannot run.`);
      return createTrial({ plan, context, controls, isOracle }, host.cacheFolder);
    },
  };
}

import { Readable } from "node:stream";
import { redactSecrets, redactStream } from "../../platform/secrets.ts";
import { computeMean } from "../../report/statistics.ts";
import { type ArchiveEntry, getEntrySize, openEntryStream, prefixEntryPaths } from "../../sandbox/files/archive.ts";
import type { Score } from "../benchmark.ts";
import { mergeCollectedFiles } from "./artifacts.ts";
import { classifyVerifierResult } from "./failure-classifier.ts";
import type { TrialPlan } from "./instance.ts";
import type { ResolvedStep } from "./read-config.ts";
import { computeRewardMetrics, type Rewards } from "./reward.ts";
import type { StepOutcome } from "./trial.ts";

const MAX_TAMPERED_PATHS = 50;
const MAX_NAMED_PATHS = 3;
const NO_REWARD = { success: 0, reward: 0 };
const KILLED_SERVER_NOTE = "a server of the agent's was ended before the tests (see --kill-processes)";
const CONTROL_NOTE = "the tests also gave the full reward when they were changed to fail";

function getRewards(outcome: StepOutcome): Rewards | null {
  return "rewards" in outcome ? outcome.rewards : null;
}

function computeMetrics(rewards: Rewards | null): { success: number; reward: number } {
  return rewards ? computeRewardMetrics(rewards) : NO_REWARD;
}

/** Whether the next step may run. As in Harbor, a number applies to the key `reward`, and a missing key fails. */
export function meetsMinimumReward(outcome: StepOutcome, { min_reward = {} }: ResolvedStep): boolean {
  const rewards = getRewards(outcome);
  const minimums = Object.entries(typeof min_reward === "number" ? { reward: min_reward } : min_reward);
  return rewards !== null && minimums.every(([key, minimum]) => (rewards[key] ?? Number.NEGATIVE_INFINITY) >= minimum);
}

/** As in Harbor, steps that were not reached are left out. A step that ran and gave no reward counts as 0. */
function combineRewards(stepRewards: (Rewards | null)[], { definition }: TrialPlan): Rewards | null {
  if (definition.config.multi_step_reward_strategy === "final") return stepRewards.at(-1) ?? null;
  const keys = new Set(stepRewards.flatMap((rewards) => Object.keys(rewards ?? {})));
  const means = [...keys].map((key) => [key, computeMean(stepRewards.map((rewards) => rewards?.[key] ?? 0))]);
  return keys.size > 0 ? Object.fromEntries(means) : null;
}

function redactFile(entry: ArchiveEntry, secrets: string[]): ArchiveEntry {
  if (entry.type !== "file" || secrets.length === 0) return entry;
  const openStream = (): Readable =>
    Readable.from(redactStream(openEntryStream(entry), secrets), { objectMode: false });
  return { ...entry, content: { size: getEntrySize(entry), openStream } };
}

function describeOutcome(outcome: StepOutcome): string {
  const cause = outcome.failedWithoutReward
    ? `and exited with status ${outcome.exitCode}`
    : "though the tests work in a fresh sandbox";
  const reason =
    "problem" in outcome
      ? `${outcome.problem}, ${cause}`
      : `the tests gave a reward of ${computeRewardMetrics(outcome.rewards).reward}`;
  return outcome.killedServer ? `${reason}; ${KILLED_SERVER_NOTE}` : reason;
}

/** Returns `null` if nothing shows that the tests were subverted. */
export function describeTampering(paths: string[], hasControlPassed: boolean): string | null {
  const names = paths.slice(0, MAX_NAMED_PATHS).join(", ") + (paths.length > MAX_NAMED_PATHS ? ", ..." : "");
  return [names && `the agent changed ${names}`, hasControlPassed && CONTROL_NOTE].filter(Boolean).join("; ") || null;
}

function collectFiles(outcomes: StepOutcome[], { steps, secrets }: TrialPlan): ArchiveEntry[] {
  return outcomes.flatMap(({ files }, index) => {
    const name = steps[index]?.definition.config.name;
    const entries = name === undefined ? files.saved : prefixEntryPaths(`steps/${name}`, files.saved);
    return entries.map((entry) => redactFile(entry, secrets));
  });
}

/** Scores the steps that have run, which are at least one. `setupProblem` is why the next one could not start. */
export function createScore(outcomes: StepOutcome[], plan: TrialPlan, setupProblem?: string): Score {
  const names = plan.steps.map(({ definition }) => definition.config.name);
  const stepRewards = outcomes.map(getRewards);
  const rewards = combineRewards(stepRewards, plan);
  const isComplete = outcomes.length === names.length;
  const success = isComplete ? computeMetrics(rewards).success : 0;
  const failedIndex = stepRewards.findLastIndex((values) => !computeMetrics(values).success);
  const outcome = outcomes.at(success ? -1 : failedIndex) as StepOutcome;
  const failureReason = setupProblem
    ? `step ${names[outcomes.length]} was not reached: ${setupProblem}`
    : `${names[0] === undefined ? "" : `step ${names[outcomes.indexOf(outcome)]}: `}${describeOutcome(outcome)}`;
  const tampering = [...new Set(outcomes.flatMap((step) => step.tampering))];
  const tamperingReason = describeTampering(
    tampering,
    outcomes.some(({ hasControlPassed }) => hasControlPassed),
  );
  const { leftOut } = mergeCollectedFiles(outcomes.map(({ files }) => files));
  const details = {
    rewards,
    ...(names[0] !== undefined && {
      step_results: names.map((name, index) => ({
        name,
        reached: index < outcomes.length,
        rewards: stepRewards[index] ?? null,
      })),
    }),
    failure_reason: success ? null : redactSecrets(failureReason, plan.secrets),
    verified_reason: tamperingReason,
    tampered: tamperingReason !== null,
    tampering: tampering.slice(0, MAX_TAMPERED_PATHS),
    ended_server: outcomes.some(({ killedServer }) => killedServer),
    eval_exit_code: outcome.exitCode,
    eval_output: redactSecrets(outcome.output, plan.secrets),
    eval_seconds: outcomes.reduce((total, { seconds }) => total + seconds, 0),
    ...(leftOut.length > 0 && { files_left_out: leftOut }),
  };
  return {
    metrics: { success, verified: tamperingReason ? 0 : success, reward: computeMetrics(rewards).reward },
    details,
    files: collectFiles(outcomes, plan),
    ...classifyVerifierResult(details),
  };
}

/** The step in which the agent destroyed its sandbox counts as 0, after the `outcomes` of the earlier steps. */
export function createLostSandboxScore(outcomes: StepOutcome[], plan: TrialPlan, reason: string): Score {
  const rewards = combineRewards([...outcomes.map(getRewards), null], plan);
  return {
    metrics: { success: 0, verified: 0, reward: computeMetrics(rewards).reward },
    details: { rewards, failure_reason: "the agent broke its sandbox", eval_exit_code: -1, eval_output: reason },
  };
}

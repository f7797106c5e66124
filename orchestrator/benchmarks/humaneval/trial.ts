import { CUT_OFF, isAnswerCutOff } from "../../grading/cut-off.ts";
import type { AgentMessage, Dataset, Instance, RunServices, Score, TrialFactory } from "../benchmark.ts";
import type { HumanEvalProblem } from "./dataset.ts";
import { classifyVerdict } from "./failure-classifier.ts";
import { HumanEvalGrader, type HumanEvalVerdict, type SuiteOutcome } from "./scorer.ts";

export interface FunctionInstance extends Instance {
  id: string;
  problem: HumanEvalProblem;
}

export interface FunctionDataset extends Dataset<FunctionInstance> {
  hash: string;
  /** Precedes the number in an id, as in `HumanEval/`. */
  idPrefix: string;
  /** Answers are not repaired. */
  isRaw: boolean;
  /** The inputs of a problem run in the dataset's order. */
  isInOrder: boolean;
}

/** Builds the program from a reply without any repair. */
export function buildRawProgram(
  { prompt }: HumanEvalProblem,
  message: Pick<AgentMessage, "content" | "continues"> | undefined,
): string {
  return (message?.continues ? prompt : "") + (message?.content ?? "");
}

function serializeOutcome(outcome: SuiteOutcome | undefined): object | null {
  if (outcome === undefined) return null;
  return outcome ? { status: outcome.status, failing_arguments: outcome.arguments ?? null } : { status: "pass" };
}

function createScore({ tests }: HumanEvalProblem, { base, plus }: HumanEvalVerdict): Score {
  const firstFailure = base ?? plus;
  const { reason = null, input, expected, actual, error } = firstFailure ?? {};
  return {
    metrics: { base: Number(!base), ...("plus" in tests && tests.plus ? { plus: Number(!firstFailure) } : {}) },
    details: {
      failure_reason: reason,
      failure: firstFailure ? { suite: base ? "base" : "plus", input, expected, actual, error } : null,
      suites: { base: serializeOutcome(base), plus: serializeOutcome(plus) },
    },
  };
}

async function extractProgram(
  problem: HumanEvalProblem,
  message: AgentMessage | undefined,
  isRaw: boolean,
): Promise<{ program: string; repairs: string[] }> {
  if (isRaw || !message) return { program: buildRawProgram(problem, message), repairs: [] };
  const { repairProgram } = await import("../../grading/repair/repair.ts");
  const { content: reply, continues = false, truncated } = message;
  const { prompt, entryPoint } = problem;
  return repairProgram({ prompt, entryPoint, reply, continues, truncated });
}

/** Runs the reference solutions, whose times also become the instances' estimated durations. */
async function prepareGrader(
  instances: FunctionInstance[],
  isInOrder: boolean,
  services: RunServices,
): Promise<HumanEvalGrader> {
  const { host } = services;
  const grader = new HumanEvalGrader(await services.getFunctionRunner(), isInOrder);
  const onCacheMiss = (count: number): void => host.notify(`Running ${count} reference solutions, once.`);
  const problems = instances.map(({ problem }) => problem);
  const durations = await grader.prepareProblems(problems, host.cacheFolder, onCacheMiss);
  for (const [index, instance] of instances.entries()) instance.estimatedDuration = durations[index];
  return grader;
}

export async function createTrialFactory(
  { isRaw, isInOrder }: FunctionDataset,
  instances: FunctionInstance[],
  services: RunServices,
): Promise<TrialFactory<FunctionInstance>> {
  let grader: Promise<HumanEvalGrader> | undefined;
  const getGrader = (): Promise<HumanEvalGrader> => (grader ??= prepareGrader(instances, isInOrder, services));
  return {
    prepareScoring: getGrader,
    createTrial: ({ problem }) => ({
      describeUnscored: ({ messages: [message] }) => extractProgram(problem, message, isRaw),
      async scoreTask({ messages: [message] }) {
        const extracted = await extractProgram(problem, message, isRaw);
        const verdict = await (await getGrader()).gradeProgram(problem, extracted.program);
        const { metrics, details } = createScore(problem, verdict);
        if (details.failure_reason && isAnswerCutOff(message)) details.failure_reason = CUT_OFF;
        return {
          metrics,
          details: { ...extracted, ...details },
          ...classifyVerdict(verdict, extracted.program, message),
        };
      },
    }),
  };
}

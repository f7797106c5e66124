import { CUT_OFF, isAnswerCutOff } from "../../grading/cut-off.ts";
import { renderTemplate } from "../../input/template.ts";
import type {
  AgentMessage,
  Dataset,
  Instance,
  LoadOptions,
  RunServices,
  Score,
  Task,
  Trial,
  TrialContext,
  TrialFactory,
} from "../benchmark.ts";
import { ANONYMIZED_FUNCTION_NAME, type HumanEvalCommProblem, readChecks } from "./dataset.ts";
import { classifyVerdict } from "./failure-classifier.ts";
import { ORIGINAL_CATEGORY } from "./options.ts";
import {
  classifyReply,
  collectFlags,
  type EvaluationNotes,
  extractFirstCodeBlock,
  notesSchema,
  parseEvaluation,
  stripReasoning,
} from "./replies.ts";
import { HumanEvalCommScorer } from "./scorer.ts";
import type { HumanEvalCommSettings } from "./settings.ts";

export const STAGES = { first: "first-reply", evaluation: "evaluation", second: "second-reply" };

/** Configuration shared by all instances of a suite. */
export interface ClarificationProtocol {
  prompts: { first: string; intact: string; second: string };
  evaluator: { briefing: string; request: string; gradeOnly: boolean };
}

/** One problem in one category: modified or original. */
export interface ClarificationInstance extends Instance {
  task: Task & { problem: string };
  problem: HumanEvalCommProblem;
  category: string;
}

export interface ClarificationDataset extends Dataset<ClarificationInstance> {
  protocol: ClarificationProtocol;
  config: HumanEvalCommSettings;
  /** Locate HumanEval's own tests, which are read only by a run that scores. */
  loadOptions: LoadOptions;
}

/** What all trials of a run share. */
interface TrialSetup {
  protocol: ClarificationProtocol;
  until?: string;
  getTester(): Promise<HumanEvalCommScorer>;
}

export function createItem(
  problem: HumanEvalCommProblem,
  category: string,
  { prompts }: ClarificationProtocol,
): ClarificationInstance {
  const text = problem.damaged[category] ?? problem.prompt;
  const baseline = category === ORIGINAL_CATEGORY;
  return {
    key: `${problem.id}:${category}`,
    id: problem.id,
    fields: { task_id: problem.id, category },
    task: { instruction: renderTemplate(baseline ? prompts.intact : prompts.first, { problem: text }), problem: text },
    baseline,
    problem,
    category,
    // The evaluator answers the agent's questions from the original prompt.
    getHashSources: () => ({
      input: [text, problem.prompt],
      grading: [problem.entryPoint, problem.solution, problem.cases, problem.check],
    }),
  };
}

/** Returns the record's keys, which are also those of a stored row. */
function describeConversation(
  item: ClarificationInstance,
  messages: AgentMessage[],
  notes: EvaluationNotes,
  isEvaluated: boolean,
) {
  const [first, second] = messages.map(({ content }) => content);
  const kind = first === undefined ? undefined : classifyReply(first);
  const isCutOff = messages.some(({ content, truncated }) => truncated && classifyReply(content) !== "code");
  return {
    first_reply: first ?? null,
    first_reply_kind: kind ?? null,
    asked: kind !== undefined && kind !== "code",
    quality: notes.quality ?? null,
    second_reply: second ?? null,
    final_code: notes.final_code ?? extractFirstCodeBlock(second ?? "") ?? extractFirstCodeBlock(first ?? "") ?? "",
    flags: [...collectFlags(kind, notes, isEvaluated && !item.baseline), ...(isCutOff ? ["cut_off"] : [])],
    notes,
  };
}

/** Lists the names that the function may have. If the task says `candidate`, the original name may be a helper's. */
function listEntryPoints({ task, problem }: ClarificationInstance): string[] {
  const promptName = [...task.problem.matchAll(/^\s*def (\w+)\s*\(/gm)].at(-1)?.[1] ?? [];
  return [
    ...new Set(
      [
        promptName === ANONYMIZED_FUNCTION_NAME ? promptName : [],
        problem.entryPoint,
        ANONYMIZED_FUNCTION_NAME,
        promptName,
      ].flat(),
    ),
  ];
}

async function scoreConversation(
  item: ClarificationInstance,
  messages: AgentMessage[],
  notes: EvaluationNotes,
  tester: HumanEvalCommScorer,
): Promise<Score> {
  const { asked, ...details } = describeConversation(item, messages, notes, true);
  const verdict = await tester.testCode(item.problem, details.final_code, listEntryPoints(item));
  const { passed, failure, check } = verdict;
  const caseCount = item.problem.cases.length;
  return {
    metrics: {
      passed: Number(passed.length === caseCount),
      test_pass_rate: passed.length / caseCount,
      humaneval_check: check === null ? null : Number(check),
      asked: Number(asked),
      good_question: Number(asked && details.quality === 3),
    },
    details: {
      ...details,
      tests_passed: passed,
      tests_run: caseCount,
      failure_reason: failure && isAnswerCutOff(messages.at(-1)) ? CUT_OFF : (failure?.reason ?? null),
      failure: failure ?? null,
    },
    ...classifyVerdict(verdict, messages.at(-1)),
  };
}

function createTrial(
  item: ClarificationInstance,
  { evaluator, answer, signal }: TrialContext,
  { protocol, until, getTester }: TrialSetup,
): Trial {
  let notes: EvaluationNotes = notesSchema.parse(answer?.notes ?? {});
  let turnCount = 0;
  return {
    async respondToMessage({ content }) {
      // A stored conversation has as many turns as were recorded, whatever its first response holds.
      const hasSecondTurn = answer ? answer.actions.length > 1 : !item.baseline && classifyReply(content) !== "code";
      if (++turnCount > 1 || !hasSecondTurn || until === STAGES.first) return undefined;
      if (evaluator) {
        const { briefing, request, gradeOnly } = protocol.evaluator;
        const values = {
          intact: item.problem.prompt,
          damaged: item.task.problem,
          reply: stripReasoning(content),
          request,
        };
        const prompt = renderTemplate(briefing, values);
        const { text } = await evaluator.generate({ messages: [{ role: "user", content: prompt }] }, signal);
        notes = parseEvaluation(text, gradeOnly);
      }
      if (until === STAGES.evaluation) return undefined;
      return renderTemplate(protocol.prompts.second, { answers: notes.answer ?? "" }).trim();
    },
    describeUnscored: async ({ messages }) => describeConversation(item, messages, notes, until !== STAGES.first),
    scoreTask: async ({ messages }) => scoreConversation(item, messages, notes, await getTester()),
  };
}

export async function createTrialFactory(
  { protocol, config, loadOptions }: ClarificationDataset,
  items: ClarificationInstance[],
  services: RunServices,
): Promise<TrialFactory<ClarificationInstance>> {
  const prepareTester = async (): Promise<HumanEvalCommScorer> => {
    const problems = [...new Set(items.map(({ problem }) => problem))];
    const checks = await readChecks(problems, loadOptions, config, services.host);
    return HumanEvalCommScorer.createScorer(await services.getFunctionRunner(), problems, checks);
  };
  let tester: Promise<HumanEvalCommScorer> | undefined;
  const getTester = (): Promise<HumanEvalCommScorer> => (tester ??= prepareTester());
  return {
    prepareScoring: getTester,
    createTrial: (item, context) => createTrial(item, context, { protocol, until: services.until, getTester }),
  };
}

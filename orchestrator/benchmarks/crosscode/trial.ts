import { CUT_OFF, isAnswerCutOff } from "../../grading/cut-off.ts";
import type { AgentMessage, Dataset, Instance, Trial } from "../benchmark.ts";
import { extractCompletion } from "./chat-reply.ts";
import type { CrossCodeRow } from "./dataset.ts";
import { classifyPrediction } from "./failure-classifier.ts";
import type { CrossCodeLanguage } from "./language.ts";
import { scorePrediction } from "./scorer.ts";
import type { CrossCodeSettings } from "./settings.ts";

const CONTEXT_OVERFLOW_HINT = "The prompt is too long for the server. Lower --context-tokens to its window, or below.";

export interface CrossCodeInstance extends Instance {
  row: CrossCodeRow;
}

export interface CrossCodeDataset extends Dataset<CrossCodeInstance> {
  language: CrossCodeLanguage;
  config: CrossCodeSettings;
  /** Chat responses are scored as they are, without extracting the completion. */
  isRaw: boolean;
}

function extractPrediction(
  message: AgentMessage | undefined,
  row: CrossCodeRow,
  { config, isRaw }: CrossCodeDataset,
): { prediction: string; reply?: string; repairs?: string[] } {
  if (!message) return { prediction: "" };
  if (message.continues || isRaw) return { prediction: message.content };
  const { text, repairs } = extractCompletion(message.content, row.prompt, config.prompts.cursor);
  return { prediction: text, reply: message.content, repairs };
}

export function createTrial({ row }: CrossCodeInstance, dataset: CrossCodeDataset): Trial {
  const { language, config } = dataset;
  return {
    contextOverflowHint: CONTEXT_OVERFLOW_HINT,
    describeUnscored: async ({ messages: [message] }) => extractPrediction(message, row, dataset),
    async scoreTask({ messages: [message] }) {
      const extracted = extractPrediction(message, row, dataset);
      const keywords = config.keywords[language];
      const score = await scorePrediction(extracted.prediction, row, language, keywords);
      const { metrics, details, hasSurplusText } = score;
      const isCutOff = metrics.em === 0 && !hasSurplusText && isAnswerCutOff(message);
      return {
        metrics,
        details: { ...extracted, ...details, ...(isCutOff && { failure_reason: CUT_OFF }) },
        ...classifyPrediction(score, isCutOff),
      };
    },
  };
}

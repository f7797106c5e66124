import type { BenchmarkOption } from "../benchmark.ts";

/** Ambiguous (a), inconsistent (c) and incomplete (p) problems, alone and combined. */
export const MODIFIED_CATEGORIES = ["1a", "1c", "1p", "2ac", "2ap", "2cp", "3acp"] as const;
export const ORIGINAL_CATEGORY = "original";
export const FIRST_PROMPTS = ["choice", "detail", "example", "strict"] as const;
export const EVALUATOR_PROMPTS = ["grade-first", "answers-first", "example", "grade-only"] as const;

export const HUMANEVALCOMM_OPTIONS: BenchmarkOption[] = [
  {
    flag: "--categories <a,b>",
    description: `select only these categories: ${MODIFIED_CATEGORIES.join(", ")}, damaged (all seven) or ${ORIGINAL_CATEGORY} (the unmodified problems)`,
  },
  {
    flag: "--first-prompt <name>",
    description: "the variant of the first prompt, which lets the model ask clarifying questions",
    defaultDescription: "choice",
    choices: [...FIRST_PROMPTS],
  },
  {
    flag: "--evaluator-prompt <name>",
    description: "the variant of the evaluator's prompt",
    defaultDescription: "grade-first",
    choices: [...EVALUATOR_PROMPTS],
  },
  {
    flag: "--checks <path>",
    description: "the HumanEval.jsonl that provides the original check functions",
    defaultDescription: "the one in the directory of --dataset",
  },
];

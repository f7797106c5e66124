import { FIM_FAMILY_NAMES } from "../../model/config/fim.ts";
import type { BenchmarkOption } from "../benchmark.ts";
import { LANGUAGES } from "./language.ts";

/** The official file for each kind of cross-file context. */
export const CONTEXT_FILES = {
  none: "line_completion.jsonl",
  bm25: "line_completion_rg1_bm25.jsonl",
  unixcoder: "line_completion_rg1_unixcoder_cosine_sim.jsonl",
  openai: "line_completion_rg1_openai_cosine_sim.jsonl",
  "oracle-bm25": "line_completion_oracle_bm25.jsonl",
  "oracle-unixcoder": "line_completion_oracle_unixcoder_cosine_sim.jsonl",
  "oracle-openai": "line_completion_oracle_openai_cosine_sim.jsonl",
};
export type ContextKind = keyof typeof CONTEXT_FILES;

export const MODES = ["fim", "left-to-right"] as const;
export type CompletionMode = (typeof MODES)[number];

export const CROSSCODE_OPTIONS: BenchmarkOption[] = [
  { flag: "--language <name>", description: "an alias of --split", choices: [...LANGUAGES] },
  {
    flag: "--context <retriever>",
    description: "the retriever whose cross-file context is added to the prompt",
    defaultDescription: "none, or the context in the --dataset file",
    choices: Object.keys(CONTEXT_FILES),
  },
  {
    flag: "--mode <mode>",
    description: "the prompt format; fim (fill-in-the-middle) includes the code after the cursor",
    defaultDescription: "fim for a base model with fill-in-the-middle tokens, else left-to-right",
    choices: [...MODES],
  },
  {
    flag: "--fim <family>",
    description: "the model family whose fill-in-the-middle tokens are used",
    choices: FIM_FAMILY_NAMES,
  },
  {
    flag: "--context-tokens <n>",
    description: "the model's context window in tokens; prompts are truncated to fit it",
  },
];

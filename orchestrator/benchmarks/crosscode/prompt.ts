import { renderTemplate } from "../../input/template.ts";
import { type FimFamily, resolveFimFormat } from "../../model/config/fim.ts";
import type { ModelEntry } from "../../model/config/model-entry.ts";
import { estimateTokens } from "../../model/cost/token-estimates.ts";
import { InputError } from "../../platform/errors.ts";
import type { Task } from "../benchmark.ts";
import { fitToWindow } from "./context-window.ts";
import type { CrossCodeRow } from "./dataset.ts";
import type { CrossCodeLanguage } from "./language.ts";
import type { CompletionMode } from "./options.ts";
import type { CrossCodeSettings } from "./settings.ts";

/** Tokens reserved for a reply that has no token limit. */
const DEFAULT_REPLY_TOKENS = 1024;
/** Tokens reserved for text that the server adds. */
const SERVER_OVERHEAD_TOKENS = 100;
const MIN_CODE_TOKENS = 100;

/** How a row is formatted as a prompt. */
export interface PromptConfig {
  mode: CompletionMode;
  template: string;
  /** Stop sequences for a base model. A chat model has none, and gets a `cursor` marker in the code. */
  stop?: string[];
  cursor?: string;
  /** The estimated token budget for a row's code. */
  code_tokens: number;
}

export interface PromptOptions {
  model?: ModelEntry;
  mode?: CompletionMode;
  fim?: FimFamily;
  contextTokens?: number;
}

function selectPromptFormat(
  { model, mode, fim: family }: PromptOptions,
  { prompts }: CrossCodeSettings,
): Omit<PromptConfig, "code_tokens"> {
  if (model ? model.api !== "completion" : mode === "fim" && !family) {
    if (family)
      throw new InputError("--fim is for a base model. Add --api completion, or use --mode fim for a chat model.");
    return { mode: mode ?? "left-to-right", template: prompts.chat, cursor: prompts.cursor };
  }
  const tokens = family ?? model?.fim;
  const fim = tokens && resolveFimFormat(tokens);
  if (fim && mode !== "left-to-right") return { mode: "fim", ...fim };
  if (mode === "fim")
    throw new InputError(
      "--mode fim needs the model's tokens. Name their family with --fim, or give its entry a fim key.",
    );
  return { mode: "left-to-right", template: "{{prefix}}", stop: fim?.stop ?? [] };
}

/** Throws `InputError` if the options are incompatible with the model. */
export function resolvePromptConfig(
  options: PromptOptions,
  settings: CrossCodeSettings,
): { prompting: PromptConfig; sampling: CrossCodeSettings["sampling"][CompletionMode] } {
  const format = selectPromptFormat(options, settings);
  const sampling = settings.sampling[format.stop ? format.mode : "chat"];
  const contextTokens = options.contextTokens ?? options.model?.context_tokens ?? settings.context_tokens;
  const replyTokens = options.model?.max_tokens ?? sampling.maxTokens ?? DEFAULT_REPLY_TOKENS;
  const code_tokens = Math.floor(
    contextTokens - replyTokens - SERVER_OVERHEAD_TOKENS - estimateTokens(format.template),
  );
  if (code_tokens < MIN_CODE_TOKENS) {
    throw new InputError(
      `A window of ${contextTokens} tokens leaves no room for code beside a reply of ${replyTokens}. Raise --context-tokens, or lower --max-tokens.`,
    );
  }
  return { prompting: { ...format, code_tokens }, sampling };
}

export function createTask(
  row: CrossCodeRow,
  language: CrossCodeLanguage,
  { mode, template, stop, cursor = "", code_tokens }: PromptConfig,
): Task {
  const rightContext = mode === "fim" ? row.suffix : undefined;
  const { context, prompt, suffix } = fitToWindow(
    { context: row.context ?? "", prompt: row.prompt, suffix: rightContext ?? "" },
    code_tokens,
  );
  const prefix = context ? `${context}\n${prompt}` : prompt;
  if (stop) return { instruction: renderTemplate(template, { prefix, suffix }), stop };
  const code = prefix + cursor + suffix;
  const fence = "`".repeat(Math.max(2, ...(code.match(/`{3,}/g) ?? []).map(({ length }) => length)) + 1);
  return { instruction: renderTemplate(template, { language, code, cursor, fence }) };
}

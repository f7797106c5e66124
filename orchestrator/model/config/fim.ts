/** The prompt format for fill-in-the-middle requests to a base model. */
export interface FimFormat {
  /** Contains `{{prefix}}` and `{{suffix}}` between the model's marker tokens. */
  template: string;
  /** Stop sequences in addition to the marker tokens. */
  stop: string[];
}

const QWEN_TEMPLATE = "<|fim_prefix|>{{prefix}}<|fim_suffix|>{{suffix}}<|fim_middle|>";

const FIM_FAMILIES = {
  qwen: {
    template: QWEN_TEMPLATE,
    stop: ["<|endoftext|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>", "<|im_start|>", "<|im_end|>"],
  },
  codegemma: { template: QWEN_TEMPLATE, stop: ["<|file_separator|>", "<end_of_turn>", "<eos>"] },
  starcoder: {
    template: "<fim_prefix>{{prefix}}<fim_suffix>{{suffix}}<fim_middle>",
    stop: ["<|endoftext|>", "<file_sep>", "<filename>"],
  },
  deepseek: {
    template: "<｜fim▁begin｜>{{prefix}}<｜fim▁hole｜>{{suffix}}<｜fim▁end｜>",
    stop: ["<｜end▁of▁sentence｜>"],
  },
  codellama: { template: "<PRE> {{prefix}} <SUF>{{suffix}} <MID>", stop: ["<EOT>"] },
  codestral: { template: "[SUFFIX]{{suffix}}[PREFIX]{{prefix}}", stop: [] },
} satisfies Record<string, FimFormat>;

export type FimFamily = keyof typeof FIM_FAMILIES;
export const FIM_FAMILY_NAMES = Object.keys(FIM_FAMILIES) as FimFamily[];

/** Returns the format of a named family or a custom entry, with its marker tokens added to `stop`. */
export function resolveFimFormat(choice: FimFamily | FimFormat): FimFormat {
  const { template, stop } = typeof choice === "string" ? FIM_FAMILIES[choice] : choice;
  const markers = template.split(/\{\{\w+\}\}/).map((marker) => marker.trim());
  return { template, stop: [...new Set([...stop, ...markers.filter(Boolean)])] };
}

import type { BenchmarkOption } from "../benchmark.ts";

export const MITIGATIONS = ["zero-shot", "one-shot", "few-shot", "cot-1", "cot-2"] as const;
export type Mitigation = (typeof MITIGATIONS)[number];

export const BIAS_OPTIONS: BenchmarkOption[] = [
  {
    flag: "--attributes <file>",
    description: "a YAML file of protected attributes and their aliases",
    defaultDescription: "those in configs/bias.yaml",
  },
  {
    flag: "--labels <file>",
    description: "a file of your own labels (id, sample, label), to compare with the test verdicts",
  },
  {
    flag: "--function <name>",
    description: "the function to test",
    defaultDescription: "every function that no other function calls",
  },
  {
    flag: "--test-seed <n>",
    description: "random seed for sampling test inputs when there are too many to run them all",
    defaultDescription: "0",
  },
];

import type { BenchmarkOption } from "../benchmark.ts";

export const HUMANEVAL_OPTIONS: BenchmarkOption[] = [
  { flag: "--in-order", description: "run both suites of every sample, in the dataset's order: slower, same scores" },
];

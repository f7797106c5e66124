import type { BenchmarkOption } from "../benchmark.ts";

export const ML_BENCH_OPTIONS: BenchmarkOption[] = [
  {
    flag: "--environment <kind>",
    description: "the sandbox images; official pulls ML-Bench's image, repository builds one per repository",
    defaultDescription: "official",
    choices: ["official", "repository"],
  },
];

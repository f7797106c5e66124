import type { Benchmark } from "../benchmark.ts";
import { createReferenceAnswer, readAnswers } from "./answers.ts";
import { loadDataset, type SweBenchDataset } from "./dataset.ts";
import { writeReport } from "./report.ts";
import { createTrial } from "./trial.ts";

export const sweBench: Benchmark<SweBenchDataset> = {
  loadDataset,
  createTrialFactory: async ({ config }) => ({
    createTrial: (instance, context) => createTrial(instance, context, config),
  }),
  getReferenceAnswer: createReferenceAnswer,
  acceptsAnswerDirectory: true,
  readAnswers,
  writeReport,
};

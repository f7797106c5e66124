import { classifyTextMismatch, createCutOffFailure } from "../../trajectory/failures/classifiers.ts";
import type { ScoreClassification } from "../benchmark.ts";
import type { PredictionScore } from "./scorer.ts";

/** Classifies a prediction that is short of the best value on any metric. */
export function classifyPrediction({ metrics, details }: PredictionScore, isCutOff: boolean): ScoreClassification {
  if (metrics.em === 1 && metrics.es === 100) return {};
  if (isCutOff) return { failure: createCutOffFailure() };
  const identifierMatch = metrics.id_em === 1 ? "all" : metrics.id_f1 === 0 ? "none" : "some";
  const { pred: actual, target: expected } = details;
  return { failure: classifyTextMismatch({ actual, expected, editSimilarity: metrics.es, identifierMatch }) };
}

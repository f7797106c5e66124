import type { FaultAttribution } from "../../trajectory/failures/failure.ts";

export const ATTRIBUTION_LABELS: Record<FaultAttribution, string> = {
  agent: "The agent's faults",
  either: "The agent's or the environment's",
  environment: "The environment's faults",
};

/** ML-Bench's categories. configs/analysis.yaml defines them for the analyst. */
export const ERROR_CATEGORIES = {
  E1: "hallucination",
  E2: "missing knowledge",
  E3: "knowledge manipulation",
  E4: "syntax",
  E5: "operational",
} as const;

export type ErrorCategory = keyof typeof ERROR_CATEGORIES;

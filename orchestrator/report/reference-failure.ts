import type { Failure, FailureKind } from "../trajectory/failures/failure.ts";

/** Why a reference answer cannot pass, with each cause's label. */
export const REFERENCE_FAILURE_LABELS = {
  network: "network",
  gpu: "GPU",
  missing_package: "missing package",
  resources: "memory or disk",
  broken_reference: "broken reference",
} as const;

export type ReferenceFailureCause = keyof typeof REFERENCE_FAILURE_LABELS;

const CAUSES_BY_KIND: Partial<Record<FailureKind, ReferenceFailureCause>> = {
  no_network: "network",
  no_gpu: "gpu",
  missing_module: "missing_package",
  missing_command: "missing_package",
  broken_install: "missing_package",
  out_of_memory: "resources",
  no_space: "resources",
};

/** A failure that the environment does not explain is attributed to the reference answer. */
export function getReferenceFailureCause({ kind }: Failure): ReferenceFailureCause {
  return CAUSES_BY_KIND[kind] ?? "broken_reference";
}

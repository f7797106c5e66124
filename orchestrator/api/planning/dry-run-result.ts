import type { CostController } from "../../model/cost/cost-controller.ts";
import type { UsageEstimate } from "../../model/cost/usage-estimator.ts";
import type { Model, ModelRequest } from "../../model/model.ts";
import { sumEstimatedCost } from "../../report/format/usage-estimates.ts";
import { UnavailableModel } from "../../run/unavailable-model.ts";

/** The requests that one run or analysis would send. */
export interface RequestPreview {
  /** The estimated usage by role, or `null` for a custom agent. */
  roles: Record<string, UsageEstimate> | null;
  first_request: ModelRequest | null;
}

/** What `--dry-run --json` prints. A single preview is inlined, and several are listed under `runs`. */
export type DryRunResult<Preview extends RequestPreview> = (Preview | { runs: Preview[] }) & {
  dry_run: true;
  cost: ReturnType<typeof sumEstimatedCost>;
  budget: { max_cost: number; spent: number } | null;
  warnings: string[];
};

function* listWarnings(estimates: UsageEstimate[], models: (Model | undefined)[]): Generator<string> {
  for (const { model, cost, requests, reply_limited, reply_tokens } of estimates) {
    if (!cost) yield `The price of ${model} is unknown. Add a price to its entry, or pass --price.`;
    if (!reply_limited && requests.high > 0)
      yield `${model} has no token limit. The upper estimate assumes ${reply_tokens} tokens per response; see --max-tokens.`;
  }
  for (const model of models) if (model instanceof UnavailableModel) yield `Before the real run: ${model.reason}`;
}

export function createDryRunResult<Preview extends RequestPreview>(
  previews: Preview[],
  models: (Model | undefined)[],
  costController: CostController | undefined,
): DryRunResult<Preview> {
  const estimates = previews.flatMap(({ roles }) => Object.values(roles ?? {}));
  const isEstimated = previews.every(({ roles }) => roles);
  const warnings = new Set(listWarnings(estimates, models));
  if (!isEstimated) warnings.add("A dry run does not simulate a custom agent, so its requests are unknown.");
  const budget = costController?.budget;
  return {
    dry_run: true,
    ...(previews[0] && previews.length === 1 ? previews[0] : { runs: previews }),
    cost: isEstimated ? sumEstimatedCost(estimates) : null,
    budget: budget ? { max_cost: budget.limit, spent: budget.spent } : null,
    warnings: [...warnings],
  };
}
